package compare

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
)

// This file has what may explain a change: who asked for what, and how fast the engine was.

// A Tenant is what one tenant asked of both sides. Its name is empty for the requests
// that have none. A figure that is not known is NaN.
type Tenant struct {
	Name                                   string
	RequestsPerSecond, MeanPrompt, HitRate [2]float64
	// morePrefill is the change in the prompt tokens a second that had to be computed.
	morePrefill float64
}

// tenants returns them with the largest change in computed prompt tokens first.
func tenants(sides ...*side) []Tenant {
	unknown := [2]float64{math.NaN(), math.NaN()}
	byName := map[string]Tenant{}
	for i, s := range sides {
		seconds := s.all.Period().Seconds()
		for _, g := range s.all.ByTenant() {
			t, seen := byName[g.Key]
			if !seen {
				t = Tenant{Name: g.Key, MeanPrompt: unknown, HitRate: unknown}
			}
			t.RequestsPerSecond[i], t.MeanPrompt[i] = g.Requests.Value/seconds, mean(&g.PromptSize)
			t.HitRate[i], _ = g.HitRate()
			t.morePrefill += float64(2*i-1) * (g.PromptTokens.Value - g.CachedTokens.Value) / seconds
			byName[g.Key] = t
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Tenant) int {
		return cmp.Or(cmp.Compare(math.Abs(b.morePrefill), math.Abs(a.morePrefill)), cmp.Compare(a.Name, b.Name))
	})
}

// speed is that of the steps after against those of the same size before, or NaN.
func speed(before, after *side) float64 { return ratio(1, after.paces().Against(before.paces(), nil)) }

func (s *side) paces() analysis.Paces {
	paces := analysis.Paces{}
	for _, run := range s.all.Runs {
		for _, step := range run.Steps {
			paces.Add(step)
		}
	}
	return paces
}
