package compare

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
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

// speed fits the step model to the side before, and returns the median speed of the side
// after against it. A slower engine has larger batches, so those up to twice the largest
// before count too. It is NaN unless such steps are half of all.
func speed(before, after *side) float64 {
	known := before.usualSteps()
	if len(known) < stepmodel.FirstSteps {
		return math.NaN()
	}
	fit, _ := stepmodel.Bootstrap(known, 0)
	median := func(steps []stepmodel.Step) float64 {
		var speeds []float64
		for _, step := range steps {
			if tokens, decode := fit.Beyond(&step.Load); max(tokens, decode) <= 2 {
				speeds = append(speeds, float64(fit.Time(step.Load))/float64(step.Took))
			}
		}
		if len(speeds) < max(stepmodel.FirstSteps, len(steps)/2) {
			return math.NaN()
		}
		slices.Sort(speeds)
		return speeds[len(speeds)/2]
	}
	return median(after.usualSteps()) / median(known)
}

// usualSteps returns an even sample of the steps that computed something, and neither stalled nor were profiled.
func (s *side) usualSteps() (steps []stepmodel.Step) {
	const enough = 4000
	for _, run := range s.all.Runs {
		stride := 1 + len(run.Steps)*len(s.all.Runs)/enough
		for i := 0; i < len(run.Steps); i += stride {
			if step := run.Steps[i]; step.Stall == 0 && !step.Profiled && step.Busy > 0 && step.DecodeTokens+step.PrefillTokens > 0 {
				steps = append(steps, stepmodel.Step{Load: step.Load(), Took: step.Busy})
			}
		}
	}
	return steps
}
