package report

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

const bins = 120

// A line is one series of a chart. Its class gives its colour.
type line struct {
	Label  string `json:"label"`
	Class  string `json:"class"`
	Values points `json:"values"`
	// Bound is true for an edge of the range in which an estimate lies.
	Bound bool `json:"bound,omitempty"`
}

// points are NaN where nothing is known, and null there in JSON.
type points []float64

func (p points) MarshalJSON() ([]byte, error) {
	text := []byte{'['}
	for i, value := range p {
		if i > 0 {
			text = append(text, ',')
		}
		if math.IsNaN(value) || math.IsInf(value, 0) {
			text = append(text, "null"...)
		} else {
			text = strconv.AppendFloat(text, value, 'g', 4, 64)
		}
	}
	return append(text, ']'), nil
}

func (p points) known() bool {
	return slices.ContainsFunc(p, func(value float64) bool { return !math.IsNaN(value) })
}

// overTime holds a run's charts against the clock.
type overTime struct {
	// Bin is in microseconds.
	Bin     float64  `json:"bin"`
	Worst   []points `json:"worst"`
	Delayed []line   `json:"delayed"`
	Engine  []line   `json:"engine"`
}

func (r *run) overTime() overTime {
	periods := r.Run.Split(r.Run.Start, r.Run.End, bins)
	charts := overTime{Bin: periods[0].Period().Seconds() * 1e6, Delayed: []line{}, Engine: []line{}}
	plot := func(into *[]line, label, class string, of func(*analysis.Stats) float64) {
		values := make(points, bins)
		for i, s := range periods {
			values[i] = of(s)
			if s.To.Before(r.From) || s.From.After(r.To) {
				values[i] = math.NaN()
			}
		}
		if values.known() {
			*into = append(*into, line{Label: label, Class: class, Values: values})
		}
	}
	for _, m := range analysis.Measures {
		charts.Worst = append(charts.Worst, r.worstOverTime(m, periods[0].Period()))
	}
	for _, cause := range slices.SortedStableFunc(slices.Values(r.Held.Largest()), func(a, b spans.Cause) int { return a.Index() - b.Index() }) {
		if cause != spans.CauseOwn {
			plot(&charts.Delayed, human.Text(string(cause)), causeClass(cause), func(s *analysis.Stats) float64 { return s.Held[cause].Value / s.Period().Seconds() })
		}
	}
	// Scaled up from a sample, so short a period's throughput would be mostly noise.
	if r.Emitted.Margin() == 0 && !r.Sampling.OnlyKept() {
		plot(&charts.Engine, "Output tokens a second", r.Class(), func(s *analysis.Stats) float64 { return s.Emitted.Value / s.Period().Seconds() })
	}
	batch := "Batch size"
	if len(r.Run.Steps) == 0 {
		batch = "Requests under way"
	}
	plot(&charts.Engine, batch, r.Class(), func(s *analysis.Stats) float64 { return s.Running.Mean() })
	plot(&charts.Engine, "Requests waiting", r.Class(), func(s *analysis.Stats) float64 { return s.Waiting.Mean() })
	plot(&charts.Engine, "KV cache in use, %", r.Class(), func(s *analysis.Stats) float64 { return 100 * s.KVUsage.Mean() })
	return charts
}

// worstOverTime has, for each bin, the most seconds of any request whose wait began in it.
func (r *run) worstOverTime(m analysis.Measure, bin time.Duration) points {
	worst := slices.Repeat(points{math.NaN()}, bins)
	for _, request := range r.Run.Requests {
		start, length, known := m.Of(request)
		if i := start.Sub(r.Run.Start) / max(bin, 1); known && i >= 0 && i < bins && !(worst[i] > length.Seconds()) {
			worst[i] = length.Seconds()
		}
	}
	return worst
}

// A latency compares the runs' percentiles of one time, in seconds.
type latency struct {
	Title       string `json:"-"`
	Rows        []row  `json:"-"`
	Percentiles points `json:"percentiles"`
	Lines       []line `json:"lines"`
}

type row struct {
	Run       *run
	Quantiles []cell
	Max       string
}

func latencies(runs []*run) (all []latency) {
	for i, named := range runs[0].Latencies() {
		l := latency{Title: named.Name}
		for half := 1; half < 200; half++ {
			l.Percentiles = append(l.Percentiles, float64(half)/2)
		}
		for _, r := range runs {
			if d := r.Latencies()[i].Distribution; !d.Empty() && !r.Sampling.OnlyKept() {
				l.add(r, d)
			}
		}
		if len(l.Rows) > 0 {
			all = append(all, l)
		}
	}
	return all
}

func (l *latency) add(r *run, d *analysis.Distribution) {
	l.Rows = append(l.Rows, row{r, []cell{quantile(d, 0.5), quantile(d, 0.9), quantile(d, 0.99)}, human.Duration(d.Max)})
	var values, lows, highs points
	for _, percentile := range l.Percentiles {
		low, high, ok := d.Bounds(percentile / 100)
		known := 1.0
		if !ok {
			known = math.NaN()
		}
		values = append(values, known*d.Quantile(percentile/100).Seconds())
		lows, highs = append(lows, known*low.Seconds()), append(highs, known*high.Seconds())
	}
	l.Lines = append(l.Lines, line{Label: r.Run.Label, Class: r.Class(), Values: values})
	if d.Sampled() {
		l.Lines = append(l.Lines, line{"at least", r.Class(), lows, true}, line{"at most", r.Class(), highs, true})
	}
}
