package analysis

import (
	"math/bits"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// Files of the first release have no causes. This file tells their stalls from
// their culprits as that release did, and serves nothing else.

const (
	// A step is an outlier if it took this many times as long as nine in ten of
	// its size, of which there must be enough to tell.
	outlierFactor = 3
	enoughSteps   = 10
)

// A size groups steps whose batches, and prefills, are within a factor of two.
type size struct{ batch, prefill int }

func sizeOf(batch, prefillTokens int) size {
	return size{bits.Len(uint(batch)), bits.Len(uint(prefillTokens))}
}

type pace struct{ median, p90 time.Duration }

func paces(steps []*Step) map[size]pace {
	durations := map[size][]time.Duration{}
	for _, step := range steps {
		s := sizeOf(int(step.BatchSize), int(step.PrefillTokens))
		durations[s] = append(durations[s], step.Duration)
	}
	paces := map[size]pace{}
	for s, all := range durations {
		if len(all) >= enoughSteps {
			slices.Sort(all)
			paces[s] = pace{median: all[len(all)/2], p90: all[(len(all)-1)*9/10]}
		}
	}
	return paces
}

// Outlier reports whether a step took far longer than its work accounts for, as
// when the engine stalls, and what steps of its size usually take. It is false
// if the input has too few of those.
func (r *Run) Outlier(step spans.KeyStep) (usual time.Duration, ok bool) {
	pace, known := r.paces[sizeOf(step.BatchSize, step.PrefillTokens)]
	return pace.median, known && step.Duration > outlierFactor*pace.p90
}

// OutsideStep reports whether most of a gap passed before the step that ended it.
func OutsideStep(gap *spans.WorstGap) bool { return gap.Duration > 2*gap.Step.Duration }

// legacyCulprit leaves out the gaps that a prefill does not account for, and
// weighs the others by the culprit's share of the step's prefill.
func (r *Run) legacyCulprit(request *spans.Request) (Blame, bool) {
	gap := &request.WorstGap
	_, stalled := r.Outlier(gap.Step)
	share, ok := gap.Culprit()
	if !ok || share.ID == "" || stalled || OutsideStep(gap) {
		return Blame{}, false
	}
	return Blame{
		Delay:  spans.Delay{Cause: spans.CausePrefill, Time: gap.Duration, By: share.ID},
		tokens: share.Tokens, weight: float64(share.Tokens) / float64(max(gap.Step.PrefillTokens, 1)),
	}, true
}
