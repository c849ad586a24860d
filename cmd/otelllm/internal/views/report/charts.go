package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	bins = 120
	// colours is how many engines the style sheet can tell apart. Only those are charted.
	colours = 8
)

func engineClass(i int) string { return fmt.Sprintf("engine%d", min(i, colours)) }

type chart struct {
	Title string `json:"title"`
	Lines []line `json:"lines"`
}

// A line has a value for each bin, or nil. Its class gives its colour.
type line struct {
	Label  string     `json:"label"`
	Class  string     `json:"class"`
	Values []*float32 `json:"values"`
}

// plot adds a line, unless all its values are NaN or outside the time of a flow.
func (c *chart) plot(label, class string, periods []*analysis.Stats, within *analysis.Flow, of func(*analysis.Stats) float64) {
	l, known := line{label, class, make([]*float32, bins)}, false
	for i, s := range periods {
		if value := of(s); !math.IsNaN(value) && !math.IsInf(value, 0) && !s.To.Before(within.From) && !s.From.After(within.To) {
			l.Values[i], known = new(float32(value)), true
		}
	}
	if known {
		c.Lines = append(c.Lines, l)
	}
}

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

// charts returns that of the causes that held requests up, and those of the gauges.
func (f *fleet) charts() (delayed chart, engines []chart) {
	engines = make([]chart, len(gauges))
	var held []*analysis.Stats
	var causes analysis.Totals[spans.Cause]
	causes.Merge(f.Spent.Causes)
	causes.Merge(f.Open.Causes)
	for i, run := range f.slowestFirst {
		periods := run.Split(f.start, f.end, bins)
		for g, gauge := range gauges {
			engines[g].Title = gauge.title
			if i < colours && (!gauge.counted || run.Stats.Sampling.Complete() && run.Stats.Emitted.Margin() == 0) {
				engines[g].plot(run.Label, engineClass(i), periods, &run.Stats.Flow, gauge.of)
			}
		}
		for bin := range held {
			held[bin].Held.Merge(periods[bin].Held)
		}
		if held == nil {
			held = periods
		}
	}
	for _, cause := range slices.SortedStableFunc(slices.Values(causes.Largest()), func(a, b spans.Cause) int { return a.Index() - b.Index() }) {
		if cause != spans.CauseOwn {
			delayed.plot(human.Text(string(cause)), causeClass(cause), held, &f.Flow, func(s *analysis.Stats) float64 { return s.Held[cause].Value / s.Period().Seconds() })
		}
	}
	return delayed, slices.DeleteFunc(engines, func(c chart) bool { return len(c.Lines) == 0 })
}
