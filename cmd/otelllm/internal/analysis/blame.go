package analysis

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// Blame returns the delay that the request's summary names another request for,
// if it names one. So a view's culprit never contradicts its headline.
func (r *Run) Blame(request *spans.Request) (spans.Delay, bool) {
	// Only the summary knows what is worth its mention. It names whoever it would
	// read differently without.
	summary, without := request.Summary(), *request
	if without.WorstGap.By = ""; request.WorstGap.Cause != "" && without.Summary() != summary {
		return WorstGap.Causes(request)[0], true
	}
	without.Causes = slices.Clone(request.Causes)
	for i, delay := range request.Causes {
		if without.Causes[i].By = ""; delay.By != "" && without.Summary() != summary {
			return delay, true
		}
	}
	return spans.Delay{}, false
}

// A Culprit is a request that others are blamed on.
type Culprit struct {
	ID, Tenant string
	// Victims counts the requests in the source that name it.
	Victims int
	// Total and Longest are of their delays. Worst is the victim of the longest,
	// and Cause is its cause.
	Total, Longest time.Duration
	Worst          *spans.Request
	Cause          spans.Cause
}

// Culprits returns the n culprits behind the most delay.
func (r *Run) Culprits(n int) []Culprit {
	byID := map[string]Culprit{}
	for _, request := range r.All() {
		blame, ok := r.Blame(request)
		if !ok {
			continue
		}
		c := byID[blame.By]
		if blame.Time >= c.Longest {
			c.ID, c.Tenant, c.Longest, c.Worst, c.Cause = blame.By, blame.ByTenant, blame.Time, request, blame.Cause
		}
		c.Victims++
		c.Total += blame.Time
		byID[blame.By] = c
	}
	culprits := slices.SortedFunc(maps.Values(byID), func(a, b Culprit) int {
		return cmp.Or(cmp.Compare(b.Total, a.Total), cmp.Compare(a.ID, b.ID))
	})
	return culprits[:min(n, len(culprits))]
}
