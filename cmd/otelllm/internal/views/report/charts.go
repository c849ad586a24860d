package report

import (
	"math"
	"slices"
	"strconv"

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
	a := r.Activity(bins)
	charts := overTime{Bin: a.Bin.Seconds() * 1e6, Delayed: []line{}, Engine: []line{}}
	for _, worst := range a.Worst {
		charts.Worst = append(charts.Worst, worst)
	}
	for cause, delayed := range a.Delayed {
		charts.Delayed = append(charts.Delayed, line{Label: human.Text(string(cause)), Class: causeClass(cause), Values: delayed})
	}
	slices.SortFunc(charts.Delayed, func(a, b line) int { return spans.Cause(a.Label).Index() - spans.Cause(b.Label).Index() })
	batch := "Batch size"
	if len(r.Steps) == 0 {
		batch = "Requests under way"
	}
	for i := range a.KVUsage {
		a.KVUsage[i] *= 100
	}
	for _, l := range []line{
		{Label: "Output tokens a second", Values: a.Throughput}, {Label: batch, Values: a.BatchSize},
		{Label: "Requests waiting", Values: a.Waiting}, {Label: "KV cache in use, %", Values: a.KVUsage},
	} {
		if l.Class = r.Class(); l.Values.known() {
			charts.Engine = append(charts.Engine, l)
		}
	}
	return charts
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
			if d := r.Latencies()[i].Distribution; !d.Empty() && !r.Sampling.OnlyKept {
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
	l.Lines = append(l.Lines, line{Label: r.Label, Class: r.Class(), Values: values})
	if d.Sampled() {
		l.Lines = append(l.Lines, line{"at least", r.Class(), lows, true}, line{"at most", r.Class(), highs, true})
	}
}
