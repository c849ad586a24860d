package report

import (
	"html/template"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/go-analyze/charts/chartdraw"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

const (
	// colours is how many runs the style sheet can tell apart.
	colours = 8
	// The library draws on whole units, so charts are drawn at twice the size at
	// which they are shown. The font size is in points, and matches the style sheet.
	halfPage, thirdOfPage, chartHeight, chartFontSize = 1260, 820, 380, 17

	curvePoints = 400
	bins        = 120
)

// A chart compares the runs by one measure. The style sheet gives its colours.
type chart struct {
	Title string
	// Quantiles are listed under a chart of latencies.
	Quantiles []quantiles

	width int
	x, y  []chartdraw.Tick
	lines []chartdraw.Series
}

type quantiles struct {
	Run *run
	*analysis.Distribution
}

func line(class string, x, y []float64) chartdraw.Series {
	return chartdraw.ContinuousSeries{Style: chartdraw.Style{ClassName: class}, XValues: x, YValues: y}
}

// SVG draws the chart. It holds none of the input's text.
func (c chart) SVG() (template.HTML, error) {
	var grid []chartdraw.Series
	for _, tick := range c.y {
		grid = append(grid, line("grid", []float64{c.x[0].Value, c.x[len(c.x)-1].Value}, []float64{tick.Value, tick.Value}))
	}
	for _, tick := range c.x {
		grid = append(grid, line("grid faint", []float64{tick.Value, tick.Value}, []float64{0, c.y[len(c.y)-1].Value}))
	}
	axis := chartdraw.Style{ClassName: "axis", FontStyle: chartdraw.FontStyle{FontSize: chartFontSize}}
	hidden := chartdraw.Hidden()
	var svg strings.Builder
	err := chartdraw.Chart{
		Width: c.width, Height: chartHeight,
		Background: chartdraw.Style{ClassName: "blank", Padding: chartdraw.Box{Top: 16, Left: 8, Right: 16, Bottom: 8}},
		Canvas:     chartdraw.Style{ClassName: "blank"},
		XAxis:      chartdraw.XAxis{Style: axis, Ticks: c.x, GridMajorStyle: hidden, GridMinorStyle: hidden},
		// The secondary type puts the axis on the left.
		YAxis:          chartdraw.YAxis{Style: axis, Ticks: c.y, GridMajorStyle: hidden, GridMinorStyle: hidden, AxisType: chartdraw.YAxisSecondary},
		YAxisSecondary: chartdraw.HideYAxis(),
		Series:         append(grid, c.lines...),
	}.Render(chartdraw.SVG, &svg)
	return template.HTML(svg.String()), err
}

// latencyCharts draws cumulative distributions, against the logarithm of time.
func latencyCharts(runs []*run) []chart {
	var charts []chart
	for i, latency := range runs[0].Latencies() {
		c := chart{Title: latency.Name, width: thirdOfPage, y: ticks(1, 0.25, human.Percent)}
		low, high := math.Inf(1), math.Inf(-1)
		for _, r := range runs {
			d := r.Latencies()[i].Distribution
			if d.Empty() {
				continue
			}
			x, y := cumulative(d)
			low, high = min(low, x[0]), max(high, x[len(x)-1])
			c.lines = append(c.lines, line("line "+r.Class(), x, y))
			c.Quantiles = append(c.Quantiles, quantiles{r, d})
		}
		if len(c.lines) > 0 {
			c.x = logTicks(low, high)
			charts = append(charts, c)
		}
	}
	return charts
}

// cumulative returns the corners of a staircase. Times under the floor, such as
// a queue time of zero, are drawn at the floor.
func cumulative(d *analysis.Distribution) (x, y []float64) {
	const floor = 100 * time.Microsecond
	for i := range curvePoints {
		from, to := float64(i)/curvePoints, float64(i+1)/curvePoints
		at := math.Log10(float64(max(d.Quantile(to), floor)))
		if n := len(x); n > 0 && x[n-1] == at {
			y[n-1] = to
		} else {
			x, y = append(x, at, at), append(y, from, to)
		}
	}
	return x, y
}

func activityCharts(runs []*run) []chart {
	var length time.Duration
	for _, r := range runs {
		length = max(length, offset(r, runs)+r.Duration())
	}
	// Bins of one length make the runs' peaks comparable.
	activity := make([]analysis.Activity, len(runs))
	for i, r := range runs {
		activity[i] = r.Activity(min(int(r.Duration()/(length/bins+1))+1, bins))
	}
	var charts []chart
	add := func(title string, label func(float64) string, of func(analysis.Activity) []float64) {
		c, top := chart{Title: title, width: halfPage, x: timeTicks(length)}, 0.0
		for i, r := range runs {
			// A line breaks where nothing is known.
			var x, y []float64
			for bin, value := range append(of(activity[i]), math.NaN()) {
				if !math.IsNaN(value) {
					middle := offset(r, runs).Seconds() + (float64(bin)+0.5)*activity[i].Bin.Seconds()
					x, y, top = append(x, min(middle, length.Seconds())), append(y, value), max(top, value)
				} else if len(x) > 0 {
					// A repeated first point makes a dot of a line that has no other.
					c.lines = append(c.lines, line("line "+r.Class(), slices.Insert(x, 0, x[0]), slices.Insert(y, 0, y[0])))
					x, y = nil, nil
				}
			}
		}
		if len(c.lines) > 0 {
			c.y = ticks(top, roundStep(top, 5), label)
			charts = append(charts, c)
		}
	}
	batch := "Batch size"
	if !slices.ContainsFunc(runs, func(r *run) bool { return len(r.Steps) > 0 }) {
		batch = "Requests under way"
	}
	percent := func(share float64) string { return human.Number(100*share) + "%" }
	add("Output tokens a second", human.Number, func(a analysis.Activity) []float64 { return a.Throughput })
	add(batch, human.Number, func(a analysis.Activity) []float64 { return a.BatchSize })
	add("Requests waiting", human.Number, func(a analysis.Activity) []float64 { return a.Waiting })
	add("KV cache in use", percent, func(a analysis.Activity) []float64 { return a.KVUsage })
	return charts
}

// offset is where a run starts on the time axis. Engines that ran side by side
// keep their places; runs from other times each start at zero.
func offset(r *run, runs []*run) time.Duration {
	var lead time.Duration
	for _, other := range runs {
		if other.End.After(r.Start) {
			lead = max(lead, r.Start.Sub(other.Start))
		}
	}
	return lead
}
