package tuning

import (
	"encoding/json"
	"io"
	"math"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/advice"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/spans"
)

type estimateJSON struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

func estimateOf(e whatif.Estimate) *estimateJSON {
	if e.Declined != "" {
		return nil
	}
	return &estimateJSON{e.Value, e.Low, e.High}
}

type pairJSON[T any] struct {
	Mean *T `json:"mean"`
	P99  *T `json:"p99"`
}

type figuresJSON[T any] struct {
	FirstToken pairJSON[T] `json:"ttft_s"`
	Gap        pairJSON[T] `json:"itl_s"`
	EndToEnd   pairJSON[T] `json:"e2e_s"`
}

func figuresOf[T any](of func(whatif.Figure) *T) figuresJSON[T] {
	return figuresJSON[T]{
		pairJSON[T]{of(whatif.FirstTokenMean), of(whatif.FirstTokenP99)},
		pairJSON[T]{of(whatif.GapMean), of(whatif.GapP99)},
		pairJSON[T]{of(whatif.EndToEndMean), of(whatif.EndToEndP99)},
	}
}

type predictionJSON struct {
	figuresJSON[estimateJSON]
	HitRate  *estimateJSON `json:"cache_hit_rate"`
	Replicas int           `json:"replicas"`
	Routing  string        `json:"routing"`
}

func predictionOf(p whatif.Prediction) predictionJSON {
	routing := "recorded"
	if p.Settings.RoundRobin {
		routing = "round_robin"
	}
	figures := figuresOf(func(f whatif.Figure) *estimateJSON { return estimateOf(p.Figures[f]) })
	return predictionJSON{figures, estimateOf(p.HitRate), p.Settings.Replicas, routing}
}

// WriteJSON writes a prediction as one object, with null for a figure that is declined.
func WriteJSON(w io.Writer, prediction whatif.Prediction) error {
	return json.NewEncoder(w).Encode(predictionOf(prediction))
}

type optionJSON struct {
	predictionJSON
	Met         *estimateJSON `json:"slo_met,omitempty"`
	Holds       *bool         `json:"slo_holds,omitempty"`
	HighestLoad *estimateJSON `json:"highest_load,omitempty"`
	AtLeast     bool          `json:"highest_load_is_lower_bound,omitempty"`
}

func optionOf(o *advice.Option, hasSLO bool) *optionJSON {
	option := &optionJSON{predictionJSON: predictionOf(o.Prediction)}
	if hasSLO {
		option.Met, option.Holds, option.HighestLoad, option.AtLeast = estimateOf(o.Met), &o.Holds, estimateOf(o.Capacity.Estimate), o.Capacity.AtLeast
	}
	return option
}

type changeJSON struct {
	Setting whatif.Setting `json:"setting"`
	From    float64        `json:"from"`
	To      float64        `json:"to"`
	How     string         `json:"how"`
}

type sizeJSON struct {
	Times      float64 `json:"times"`
	HitRate    float64 `json:"cache_hit_rate"`
	FirstToken float64 `json:"ttft_mean_s"`
	Enough     bool    `json:"enough"`
}

// WriteAdviceJSON writes what [WriteAdvice] does, as one object.
func WriteAdviceJSON(w io.Writer, predictor *whatif.Predictor, a *advice.Advice, ranks int) error {
	var out struct {
		Declined string `json:"declined,omitempty"`
		Measured struct {
			figuresJSON[float64]
			Met    *float64 `json:"slo_met,omitempty"`
			Failed *float64 `json:"failed,omitempty"`
		} `json:"measured"`
		Changes  []changeJSON `json:"changes"`
		Before   *optionJSON  `json:"before"`
		After    *optionJSON  `json:"after"`
		Worse    []string     `json:"worse,omitempty"`
		Obstacle spans.Cause  `json:"obstacle,omitempty"`
		Replicas int          `json:"replicas_needed,omitempty"`
		Sizes    []sizeJSON   `json:"cache_sizes,omitempty"`
	}
	out.Declined, out.Changes = predictor.Declined, []changeJSON{}
	out.Measured.figuresJSON = figuresOf(func(f whatif.Figure) *float64 {
		if math.IsNaN(predictor.Measured.Seconds[f]) {
			return nil
		}
		return &predictor.Measured.Seconds[f]
	})
	if a == nil {
		return json.NewEncoder(w).Encode(out)
	}
	if predictor.HasSLO() {
		out.Measured.Met, out.Measured.Failed = &a.Record.Met, &a.Record.Failed
	}
	out.Before, out.After = optionOf(&a.Before, predictor.HasSLO()), optionOf(&a.After, predictor.HasSLO())
	out.Obstacle, out.Replicas = a.Record.Obstacle, a.Replicas
	for _, setting := range changed(a) {
		how, _ := spell(predictor.Engine, ranks, setting, a.Before.Settings, a.After.Settings)
		out.Changes = append(out.Changes, changeJSON{setting, a.Before.Settings.Get(setting), a.After.Settings.Get(setting), how})
	}
	for _, size := range a.Sizes {
		out.Sizes = append(out.Sizes, sizeJSON(size))
	}
	for _, figure := range a.Worse {
		out.Worse = append(out.Worse, [...]string{"ttft_s", "itl_s", "e2e_s"}[figure/2]+[...]string{".mean", ".p99"}[figure%2])
	}
	return json.NewEncoder(w).Encode(out)
}
