package findings

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// A replica is slow if its steps take so many times as long as its peers' steps of the
// same size, of which there must be enough.
const (
	slowRatio                    = 1.25
	fewestMatches, fewestOfASize = 30, 3
)

// A size is a step's load, on a log scale that is fine enough for like steps to take
// about as long.
type size struct{ decode, prefill, context int }

// A pace is the time of some steps.
type pace struct{ steps, seconds float64 }

// paces are the steps of a replica, or of several, by size.
type paces map[size]pace

func (p paces) add(key size, more pace) {
	p[key] = pace{p[key].steps + more.steps, p[key].seconds + more.seconds}
}

func (p paces) merge(other paces) {
	for key, more := range other {
		p.add(key, more)
	}
}

// pacesOf leaves out what the engine's own findings explain.
func pacesOf(run *analysis.Run) paces {
	p := paces{}
	scale := func(n, perOctave float64) int { return int(perOctave * math.Log2(1+n)) }
	for _, s := range run.Steps {
		if s.Stall+s.Slowdown == 0 && !s.Profiled && !run.Engine.Lockstep {
			key := size{scale(float64(s.DecodeTokens), 3), scale(float64(s.PrefillTokens), 3), scale(float64(s.Context)/1000, 2)}
			p.add(key, pace{1, s.Busy.Seconds()})
		}
	}
	return p
}

// against returns how many times as long the steps take as a group's, less some of
// the group's, or 0 if too few are of the same size.
func (p paces) against(group, less paces) float64 {
	var steps, took, usual float64
	for key, mine := range p {
		if others := group[key].steps - less[key].steps; others >= fewestOfASize {
			steps += mine.steps
			took += mine.seconds
			usual += mine.steps * (group[key].seconds - less[key].seconds) / others
		}
	}
	if steps < fewestMatches || usual <= 0 {
		return 0
	}
	return took / usual
}

// slownesses sets each replica against the others, and one that lags the median
// against only those that do not, since slow replicas would excuse each other.
func slownesses(replicas []*analysis.Run) []float64 {
	each, fleet, sound := make([]paces, len(replicas)), paces{}, paces{}
	for i, run := range replicas {
		each[i] = pacesOf(run)
		fleet.merge(each[i])
	}
	ratios := make([]float64, len(replicas))
	for i, p := range each {
		ratios[i] = p.against(fleet, p)
	}
	known := slices.DeleteFunc(slices.Sorted(slices.Values(ratios)), func(ratio float64) bool { return ratio == 0 })
	if len(known) == 0 {
		return ratios
	}
	lagging := slowRatio * known[(len(known)-1)/2]
	for i, p := range each {
		if ratios[i] < lagging {
			sound.merge(p)
		}
	}
	for i, p := range each {
		if ratios[i] >= lagging {
			ratios[i] = cmp.Or(p.against(sound, nil), ratios[i])
		}
	}
	return ratios
}

// slowReplica finds a replica that has been slow for its load all along. One that became
// slow has a slowdown. Ranks in lockstep all go at the pace of the slowest.
func slowReplica(d Diagnosis, replicas []*analysis.Run) {
	for i, ratio := range slownesses(replicas) {
		run := replicas[i]
		if ratio == 0 {
			d[run].cannotCheck(SlowReplica, "steps of one size on several replicas")
			continue
		}
		d[run].checked(SlowReplica)
		if ratio >= slowRatio {
			d[run].addRoot(run, Finding{
				Kind: SlowReplica, Lost: analysis.Seconds(run.Stats.Spent.Time.Value * (1 - 1/ratio)),
				Requests: run.Stats.Requests.Value, Examples: analysis.NewGroup(run).Worst(analysis.Whole),
				Summary: fmt.Sprintf("This replica's steps take %s times as long as steps of the same size on the others.", human.Number(ratio)),
				Remedy:  "Compare its device, clocks, CPU limit and flags with theirs, or replace it.",
			}, isCrowding)
		}
	}
}
