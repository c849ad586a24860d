package findings

import (
	"cmp"
	"math"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// A replica is slow if its steps take so many times as long as its peers' steps of the same size.
const slowRatio = 1.25

// paces are the steps of a replica, or of several, by size.
type paces map[size]pace

// A size is a step's load, on a log scale that is fine enough for like steps to take
// about as long.
type size struct{ decode, prefill, context int }

type pace struct{ steps, seconds float64 }

// Steps are compared only with so many of their size, and only if so many can be.
const fewestOfASize, fewestMatches = 3, 30

// pacesOf leaves out what the engine's own findings explain. Ranks in lockstep all go at the pace of the slowest.
func pacesOf(e *engine) paces {
	p := paces{}
	scale := func(n, perOctave float64) int { return int(perOctave * math.Log2(1+n)) }
	for _, s := range e.Steps {
		if s.Stall+s.Slowdown == 0 && !s.Profiled && !e.Engine.Lockstep {
			p.add(size{scale(float64(s.DecodeTokens), 3), scale(float64(s.PrefillTokens), 3), scale(float64(s.Context)/1000, 2)}, pace{1, s.Busy.Seconds()})
		}
	}
	return p
}

func (p paces) add(key size, more pace) {
	p[key] = pace{p[key].steps + more.steps, p[key].seconds + more.seconds}
}

func (p paces) merge(other paces) {
	for key, more := range other {
		p.add(key, more)
	}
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

// slownesses sets each replica against the others, and one that lags the fastest 30%
// against only those that do not, since slow replicas would excuse each other.
func slownesses(replicas []*engine) []float64 {
	each, fleet, sound := make([]paces, len(replicas)), paces{}, paces{}
	for i, e := range replicas {
		each[i] = pacesOf(e)
		fleet.merge(each[i])
	}
	ratios := make([]float64, len(replicas))
	for i, p := range each {
		ratios[i] = p.against(fleet, p)
	}
	lagging := slowRatio * fastRatio(replicas, ratios)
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

// fastRatio returns the 30th percentile of the known ratios, weighted by steps. The very
// fastest may be nearly idle, or only the luckiest of many.
func fastRatio(replicas []*engine, ratios []float64) float64 {
	var known analysis.DistributionOf[float64]
	for i, ratio := range ratios {
		if ratio > 0 {
			known.Add(ratio, replicas[i].Stats.Steps.Count.Value)
		}
	}
	return known.Quantile(0.3)
}

// slowReplica finds a replica that has been slow for its load all along.
func slowReplica(replicas []*engine) {
	for i, ratio := range slownesses(replicas) {
		e := replicas[i]
		if ratio == 0 {
			e.check(SlowReplica, "steps of one size on several replicas")
			continue
		}
		e.check(SlowReplica, "")
		if ratio >= slowRatio {
			e.addCrowded(Finding{
				Kind:    SlowReplica,
				Summary: "This replica's steps take " + human.Number(ratio) + " times as long as steps of the same size on the faster ones.",
				Remedy:  "Compare its device, clocks, CPU limit and flags with theirs, or replace it.",
			}, e.Stats.Spent.Time.Value*(1-1/ratio))
		}
	}
}
