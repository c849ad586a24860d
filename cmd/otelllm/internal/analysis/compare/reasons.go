package compare

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/spans"
)

// This file has what may explain a change: who asked for what, and how fast the engine was.

// A Tenant is what one tenant asked of both sides. Its name is empty for the requests
// that have none. A figure that is not known is NaN.
type Tenant struct {
	Name                                   string
	RequestsPerSecond, MeanPrompt, HitRate [2]float64
}

// tenants returns them with the largest change in computed prompt tokens first.
func tenants(sides ...*side) []Tenant {
	unknown := [2]float64{math.NaN(), math.NaN()}
	byName := map[string]*Tenant{}
	for i, s := range sides {
		for _, group := range s.all.By(func(r *spans.Request) string { return r.Tenant }) {
			t := cmp.Or(byName[group.Key], &Tenant{Name: group.Key, MeanPrompt: unknown, HitRate: unknown})
			byName[t.Name] = t
			t.RequestsPerSecond[i] = group.Requests.Value / s.all.Period().Seconds()
			if group.PromptSize.Count() > 0 {
				t.MeanPrompt[i] = group.PromptSize.Mean()
			}
			t.HitRate[i], _ = group.HitRate()
		}
	}
	var all []Tenant
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, *byName[name])
	}
	change := func(t Tenant) float64 { return math.Abs(t.prefill(1) - t.prefill(0)) }
	slices.SortStableFunc(all, func(a, b Tenant) int { return cmp.Compare(change(b), change(a)) })
	return all
}

// prefill is the prompt tokens a second that a side had to compute, as far as is known.
func (t Tenant) prefill(side int) float64 {
	tokens := t.RequestsPerSecond[side] * t.MeanPrompt[side]
	if math.IsNaN(tokens) {
		return 0
	}
	if math.IsNaN(t.HitRate[side]) {
		return tokens
	}
	return tokens * (1 - t.HitRate[side])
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

// usualSteps returns an even sample of the steps that neither stalled nor were profiled.
func (s *side) usualSteps() (steps []stepmodel.Step) {
	const enough = 4000
	for _, run := range s.all.Runs {
		stride := 1 + len(run.Steps)*len(s.all.Runs)/enough
		for i := 0; i < len(run.Steps); i += stride {
			if step := run.Steps[i]; step.Stall == 0 && !step.Profiled && step.Busy > 0 {
				steps = append(steps, stepmodel.Step{Load: step.Load(), Took: step.Busy})
			}
		}
	}
	return steps
}
