package findings

import (
	"fmt"
	"math"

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

// addPaces leaves out what the engine's own findings explain.
func addPaces(paces map[size]pace, run *analysis.Run) {
	scale := func(n, perOctave float64) int { return int(perOctave * math.Log2(1+n)) }
	for _, s := range run.Steps {
		if s.Stall+s.Slowdown == 0 && !s.Profiled && !run.Engine.Lockstep {
			key := size{scale(float64(s.DecodeTokens), 3), scale(float64(s.PrefillTokens), 3), scale(float64(s.Context)/1000, 2)}
			paces[key] = pace{paces[key].steps + 1, paces[key].seconds + s.Busy.Seconds()}
		}
	}
}

// slowReplica finds a replica that has been slow for its load all along. One that became
// slow has a slowdown. Ranks in lockstep all go at the pace of the slowest.
func slowReplica(d Diagnosis, replicas []*analysis.Run) {
	fleet := map[size]pace{}
	for _, run := range replicas {
		addPaces(fleet, run)
	}
	for _, run := range replicas {
		var steps, took, usual float64
		paces := map[size]pace{}
		addPaces(paces, run)
		for key, mine := range paces {
			if others := fleet[key].steps - mine.steps; others >= fewestOfASize {
				steps += mine.steps
				took += mine.seconds
				usual += mine.steps * (fleet[key].seconds - mine.seconds) / others
			}
		}
		if steps < fewestMatches {
			d[run].cannotCheck(SlowReplica, "steps of one size on several replicas")
			continue
		}
		d[run].checked(SlowReplica)
		if usual > 0 && took >= slowRatio*usual {
			d[run].addRoot(run, Finding{
				Kind: SlowReplica, Lost: analysis.Seconds(run.Stats.Spent.Time.Value * (1 - usual/took)),
				Requests: run.Stats.Requests.Value, Examples: analysis.NewGroup(run).Worst(analysis.Whole),
				Summary: fmt.Sprintf("This replica's steps take %s times as long as steps of the same size on the others.", human.Number(took/usual)),
				Remedy:  "Compare its device, clocks, CPU limit and flags with theirs, or replace it.",
			}, isCrowding)
		}
	}
}
