package analysis

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// Worst returns the requests that measure anything, the worst first.
func (r *Run) Worst(measure func(*spans.Request) time.Duration) []*spans.Request {
	worst := slices.DeleteFunc(slices.Clone(r.Requests), func(r *spans.Request) bool { return measure(r) <= 0 })
	slices.SortStableFunc(worst, func(a, b *spans.Request) int { return cmp.Compare(measure(b), measure(a)) })
	return worst
}

// A Culprit is a request whose prefill ended the worst gaps of others.
type Culprit struct {
	ID string
	// Victims counts the requests in the file that name it.
	Victims int
	// Total and Longest are of those requests' worst gaps.
	Total, Longest time.Duration
	// Tokens is the most that it prefilled in one of those steps.
	Tokens int
	// blame is Total, with each gap scaled by its share of that step's prefill.
	blame float64
}

// Culprits returns the n culprits behind the most time in worst gaps. It
// leaves out the gaps that their prefills do not account for.
func (r *Run) Culprits(n int) []Culprit {
	byID := map[string]Culprit{}
	for _, request := range r.Requests {
		_, stalled := r.Outlier(request.WorstGap.Step)
		if share, ok := request.WorstGap.Culprit(); ok && share.ID != "" && !stalled && !OutsideStep(&request.WorstGap) {
			c, gap := byID[share.ID], request.WorstGap.Duration
			byID[share.ID] = Culprit{
				ID: share.ID, Victims: c.Victims + 1, Total: c.Total + gap,
				Longest: max(c.Longest, gap), Tokens: max(c.Tokens, share.Tokens),
				blame: c.blame + gap.Seconds()*float64(share.Tokens)/float64(max(request.WorstGap.Step.PrefillTokens, 1)),
			}
		}
	}
	culprits := slices.SortedFunc(maps.Values(byID), func(a, b Culprit) int {
		return cmp.Or(cmp.Compare(b.blame, a.blame), cmp.Compare(a.ID, b.ID))
	})
	return culprits[:min(n, len(culprits))]
}
