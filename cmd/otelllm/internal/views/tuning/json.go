package tuning

import (
	"io"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/advice"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

func estimateJSON(e whatif.Estimate) any {
	return human.Known(human.Object{{"value", e.Value}, {"low", e.Low}, {"high", e.High}}, e.Declined == "")
}

// figuresJSON takes a value for each [whatif.Figure].
func figuresJSON(values []any) human.Object {
	pair := func(mean whatif.Figure) human.Object {
		return human.Object{{"mean", values[mean]}, {"p99", values[mean+1]}}
	}
	return human.Object{{"ttft_s", pair(whatif.FirstTokenMean)}, {"itl_s", pair(whatif.GapMean)}, {"e2e_s", pair(whatif.EndToEndMean)}}
}

func predictionJSON(p *whatif.Prediction) human.Object {
	routing := "recorded"
	if p.Settings.RoundRobin {
		routing = "round_robin"
	}
	return append(figuresJSON(human.Each(p.Figures[:], estimateJSON)),
		human.Object{{"cache_hit_rate", estimateJSON(p.HitRate)}, {"replicas", p.Settings.Replicas}, {"routing", routing}}...)
}

// groundsJSON has what both commands say of the run, and of the cache's sizes. more goes among what was measured.
func groundsJSON(p *whatif.Predictor, sizes []whatif.Size, more human.Object) human.Object {
	measured := figuresJSON(human.Each(p.Measured.Seconds[:], func(s float64) float64 { return s }))
	size := func(s whatif.Size) human.Object {
		return human.Object{{"times", s.Times}, {"cache_hit_rate", s.HitRate}, {"ttft_mean_s", s.FirstToken}, {"enough", s.Enough}}
	}
	return human.Object{
		{"declined", human.IfSet(p.Declined)},
		{"requests", p.Requests}, {"steps", p.Steps}, {"holes", p.Holes},
		{"measured", slices.Concat(measured, human.Object{{"cache_hit_rate", p.Measured.HitRate}}, more)},
		{"replayed", figuresJSON(human.Each(p.Unchanged.Figures[:], estimateJSON))},
		{"cache_sizes", human.Each(sizes, size)},
	}
}

// WriteJSON writes what [WritePrediction] does as one object, with null for a figure that is declined.
func WriteJSON(w io.Writer, predictor *whatif.Predictor, prediction whatif.Prediction, sizes []whatif.Size) error {
	return slices.Concat(predictionJSON(&prediction), groundsJSON(predictor, sizes, nil), human.Object{{"notes", notes(predictor, &prediction)}}).WriteLine(w)
}

// WriteAdviceJSON writes what [WriteAdvice] does, as one object.
func WriteAdviceJSON(w io.Writer, predictor *whatif.Predictor, a *advice.Advice, ranks int) error {
	if a == nil {
		return append(groundsJSON(predictor, nil, nil), [2]any{"changes", []any{}}).WriteLine(w)
	}
	withSLO := func(value any) any { return human.Only(predictor.HasSLO(), value) }
	option := func(o *advice.Option) human.Object {
		return append(predictionJSON(&o.Prediction), human.Object{
			{"slo_met", withSLO(estimateJSON(o.Met))},
			{"slo_holds", withSLO(o.Holds)},
			{"highest_load", withSLO(estimateJSON(o.Capacity.Estimate))},
			{"highest_load_is_lower_bound", withSLO(o.Capacity.AtLeast)},
		}...)
	}
	change := func(s whatif.Setting) human.Object {
		how, _ := spell(predictor.Engine, ranks, s, a.Before.Settings, a.After.Settings)
		return human.Object{{"setting", s}, {"from", a.Before.Settings.Get(s)}, {"to", a.After.Settings.Get(s)}, {"how", how}}
	}
	grounds := groundsJSON(predictor, a.Sizes, human.Object{{"slo_met", withSLO(a.Record.Met)}, {"failed", withSLO(a.Record.Failed)}})
	return append(grounds, human.Object{
		{"changes", human.Each(changed(a), change)},
		{"before", option(&a.Before)},
		{"after", option(&a.After)},
		{"worse", human.Each(a.Worse, whatif.Figure.String)},
		{"obstacle", human.IfSet(a.Record.Obstacle)},
		{"replicas_needed", human.IfSet(a.Replicas)},
		{"notes", notes(predictor, &a.After.Prediction)},
	}...).WriteLine(w)
}
