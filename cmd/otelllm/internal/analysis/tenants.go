package analysis

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelllm/otelllm-go/spans"
)

// A Tenant sums up one tenant's requests, as the otelllm_tenant series do. Times
// are in seconds.
type Tenant struct {
	Name                                 string
	Requests, PromptTokens, OutputTokens Total
	// EngineTime is 0 if it is unknown, as it is without steps.
	EngineTime, Suffered, Caused Total
	// These are its requests whose server did not say how many tokens they had.
	UncountedPrompts, UncountedOutputs int
}

// An Interference is the time that one tenant's requests lost to another's, or to
// its own, by one cause.
type Interference struct {
	By, Of  string
	Cause   spans.Cause
	Seconds Total
}

// tenants leaves out the requests that have none.
func (s *Summary) tenants(requests []*spans.Request) ([]*Tenant, []*Interference) {
	tenants, pairs := map[string]*Tenant{}, map[Interference]*Interference{}
	named := func(name string) *Tenant {
		if tenants[name] == nil {
			tenants[name] = &Tenant{Name: name}
		}
		return tenants[name]
	}
	for _, r := range requests {
		from, t, suffered := s.Sampling.draw(r), named(r.Tenant), 0.0
		for _, delay := range r.Causes {
			if delay.Cause != spans.CauseOwn {
				suffered += delay.Time.Seconds()
			}
			if delay.ByTenant == "" {
				continue
			}
			named(delay.ByTenant).Caused.add(delay.Time.Seconds(), from)
			pair := Interference{By: delay.ByTenant, Of: r.Tenant, Cause: delay.Cause}
			if pairs[pair] == nil {
				pairs[pair] = new(pair)
			}
			pairs[pair].Seconds.add(delay.Time.Seconds(), from)
		}
		t.Requests.add(1, from)
		t.PromptTokens.add(float64(promptTokens(r)), from)
		t.OutputTokens.add(float64(r.OutputTokens.Value), from)
		if r.Served() && !r.PromptTokens.Known {
			t.UncountedPrompts++
		}
		if r.Served() && !r.OutputTokens.Known {
			t.UncountedOutputs++
		}
		t.EngineTime.add(r.EngineTime.Seconds(), from)
		t.Suffered.add(suffered, from)
	}
	delete(tenants, "")
	return slices.SortedFunc(maps.Values(tenants), func(a, b *Tenant) int {
			return cmp.Or(cmp.Compare(b.Caused.Value, a.Caused.Value), cmp.Compare(b.Requests.Value, a.Requests.Value), cmp.Compare(a.Name, b.Name))
		}), slices.SortedFunc(maps.Values(pairs), func(a, b *Interference) int {
			return cmp.Or(cmp.Compare(b.Seconds.Value, a.Seconds.Value), cmp.Compare(a.By, b.By), cmp.Compare(a.Of, b.Of), cmp.Compare(a.Cause, b.Cause))
		})
}
