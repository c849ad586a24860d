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
func Blame(r *spans.Request) (spans.Delay, bool) {
	named, _ := r.Headline()
	// A worst gap does not say what it owes to its culprit.
	if whole := r.DelayOf(named.Cause); whole.By == named.By {
		named.ByTime = min(whole.ByTime, named.Time)
	}
	return named, named.By != "" && named.Cause.Info().ByPhrase != ""
}

// A Culprit is a request that others are blamed on.
type Culprit struct {
	ID, Tenant string
	// Victims counts the requests in the source that name it.
	Victims int
	// Total is what it is known to have cost them. Cause is that of the longest delay.
	Total, longest time.Duration
	Cause          spans.Cause
}

// Culprits returns the n culprits behind the most delay.
func (r *Run) Culprits(n int) []Culprit {
	byID := map[string]Culprit{}
	for _, request := range r.All() {
		blame, ok := Blame(request)
		if !ok {
			continue
		}
		c := byID[blame.By]
		if blame.Time >= c.longest {
			c.ID, c.Tenant, c.longest, c.Cause = blame.By, blame.ByTenant, blame.Time, blame.Cause
		}
		c.Victims++
		c.Total += blame.ByTime
		byID[blame.By] = c
	}
	culprits := slices.SortedFunc(maps.Values(byID), func(a, b Culprit) int {
		return cmp.Or(cmp.Compare(b.Total, a.Total), b.Victims-a.Victims, cmp.Compare(a.ID, b.ID))
	})
	return culprits[:min(n, len(culprits))]
}
