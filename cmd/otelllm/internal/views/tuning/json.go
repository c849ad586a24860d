package tuning

import (
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/advice"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// JSON returns what [Answer.Text] does, with null for a figure that is declined.
func (a *Answer) JSON() human.Object {
	measured := append(timesJSON(a.Measured[:], func(seconds float64) any { return seconds }), [2]any{"cache_hit_rate", a.Measured[whatif.HitRate]})
	if a.HasSLO() {
		measured = append(measured, human.Object{{"slo_met", a.Advice.Met}, {"failed", a.Advice.Failed}}...)
	}
	size := func(s whatif.Size) human.Object {
		return human.Object{{"times", s.Times}, {"cache_hit_rate", s.HitRate}, {"ttft_mean_s", s.FirstToken}, {"enough", s.Enough}}
	}
	grounds := human.Object{
		{"declined", human.IfSet(a.Declined)}, {"requests", a.Requests}, {"steps", len(a.Steps)}, {"holes", a.Holes},
		{"measured", measured}, {"replayed", timesJSON(a.Unchanged.Figures[:], estimateJSON)},
		{"cache_sizes", human.Each(a.Sizes, size)}, {"notes", a.notes()},
	}
	if a.Advice == nil {
		return append(predictionJSON(&a.Prediction), grounds...)
	}
	change := func(s whatif.Setting) human.Object {
		how, _ := spell(a.Engine, a.Ranks, s, a.Recorded, a.Prediction.Settings)
		return human.Object{{"setting", s}, {"from", a.Recorded.Get(s)}, {"to", a.Prediction.Settings.Get(s)}, {"how", how}}
	}
	withSLO := func(value any) any { return human.Only(a.HasSLO() && a.Declined == "", value) }
	option := func(o *advice.Option) human.Object {
		return append(predictionJSON(&o.Prediction), human.Object{
			{"slo_met", withSLO(estimateJSON(o.Figures[whatif.Met]))}, {"slo_holds", withSLO(o.Holds)},
			{"highest_load", withSLO(estimateJSON(o.Capacity.Estimate))}, {"highest_load_is_lower_bound", withSLO(o.Capacity.AtLeast)},
		}...)
	}
	return slices.Concat(grounds, human.Object{
		{"changes", human.Each(a.changed(), change)},
		{"before", option(&a.Advice.Before)}, {"after", option(&a.Advice.After)},
		{"worse", human.Each(a.Advice.Worse, whatif.Figure.String)},
		{"obstacle", human.IfSet(a.Advice.Obstacle)}, {"replicas_needed", human.IfSet(a.Advice.Replicas)},
	})
}

func estimateJSON(e whatif.Estimate) any {
	return human.Known(human.Object{{"value", e.Value}, {"low", e.Low}, {"high", e.High}}, e.Declined == "")
}

func timesJSON[T any](figures []T, of func(T) any) human.Object {
	pair := func(mean whatif.Figure) human.Object {
		return human.Object{{"mean", of(figures[mean])}, {"p99", of(figures[mean+1])}}
	}
	return human.Object{{"ttft_s", pair(whatif.FirstTokenMean)}, {"itl_s", pair(whatif.GapMean)}, {"e2e_s", pair(whatif.EndToEndMean)}}
}

func predictionJSON(p *whatif.Prediction) human.Object {
	routing := "recorded"
	if p.Settings.RoundRobin {
		routing = "round_robin"
	}
	return append(timesJSON(p.Figures[:], estimateJSON),
		human.Object{{"cache_hit_rate", estimateJSON(p.Figures[whatif.HitRate])}, {"replicas", p.Settings.Replicas}, {"routing", routing}}...)
}
