package report

import (
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

const bins = 120

// engineColours can be told apart. Only so many engines are charted.
var engineColours = []string{"#2f7de1", "#ee7d2c", "#1fa183", "#d6459a", "#8562e0", "#b99a12", "#21b3d1", "#9a6240"}

// gauges are charted for each engine. Scaled up from a sample, a short period's
// count would be mostly noise.
var gauges = []struct {
	title   string
	counted bool
	of      func(*analysis.Stats) float64
}{
	{"Output tokens a second", true, func(s *analysis.Stats) float64 { return s.Emitted.Value / s.Period().Seconds() }},
	{"Requests running", false, func(s *analysis.Stats) float64 { return s.Running.Mean() }},
	{"Requests waiting", false, func(s *analysis.Stats) float64 { return s.Waiting.Mean() }},
	{"KV cache in use, %", false, func(s *analysis.Stats) float64 { return 100 * s.KVUsage.Mean() }},
	{"Prefix cache hits, %", true, func(s *analysis.Stats) float64 { return 100 * s.CachedTokens.Value / s.SoughtTokens.Value }},
}

// plot adds a line to a chart, unless all its values are NaN or outside the time of a flow.
func plot(lines []object, label, colour string, periods []*analysis.Stats, within *analysis.Flow, of func(*analysis.Stats) float64) []object {
	numbers := human.Each(periods, func(s *analysis.Stats) any {
		return human.Known(float32(of(s)), human.Finite(of(s)) && !s.To.Before(within.From) && !s.From.After(within.To))
	})
	if !slices.ContainsFunc(numbers, func(n any) bool { return n != nil }) {
		return lines
	}
	return append(lines, object{"label": label, "colour": colour, "numbers": numbers})
}

// charts returns the lines of the causes that held requests up, and those of each gauge.
func (f *fleet) charts() object {
	var held []*analysis.Stats
	var delayed, charted []object
	lines := make([][]object, len(gauges))
	for i, run := range f.slowestFirst {
		periods, exact := run.Split(f.start, f.end, bins), run.Stats.Sampling.Complete() && !run.StepsThinned() && run.Stats.Emitted.Margin() == 0
		for g, gauge := range gauges {
			if i < len(engineColours) && (exact || !gauge.counted) {
				lines[g] = plot(lines[g], run.Label, engineColours[i], periods, &run.Stats.Flow, gauge.of)
			}
		}
		for bin := range held {
			held[bin].Held.Merge(periods[bin].Held)
		}
		if held == nil {
			held = periods
		}
	}
	for g, gauge := range gauges {
		if lines[g] != nil {
			charted = append(charted, object{"title": gauge.title, "lines": lines[g]})
		}
	}
	var causes analysis.Totals[spans.Cause]
	for _, period := range held {
		causes.Merge(period.Held)
	}
	for _, cause := range slices.SortedStableFunc(slices.Values(causes.Largest()), func(a, b spans.Cause) int { return a.Index() - b.Index() }) {
		if cause != spans.CauseOwn {
			delayed = plot(delayed, human.Text(string(cause)), cause.Info().Colour, held, &f.Flow, func(s *analysis.Stats) float64 { return s.Held[cause].Value / s.Period().Seconds() })
		}
	}
	return object{"delayed": delayed, "gauges": charted}
}
