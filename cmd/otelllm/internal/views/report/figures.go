package report

import (
	"math"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
)

// A cell has no Value if the figure is not known. Within is the interval of an estimate.
// Detail is shown only where there is room.
type cell struct{ Value, Within, Detail string }

var tooFew = cell{Detail: "the sample cannot tell"}

// A figure is one number of any group of requests.
type figure struct {
	name string
	of   func(explain.Overview) cell
}

var (
	requests   = figure{"Requests", func(o explain.Overview) cell { return cell{Value: explain.Count(o.Requests), Detail: o.Endings()} }}
	firstToken = figure{"First token, p99", func(o explain.Overview) cell { return tail(&o.FirstToken) }}
	gap        = figure{"Token gap, p99", func(o explain.Overview) cell { return tail(&o.Gap) }}
	endToEnd   = figure{"End to end, p99", func(o explain.Overview) cell { return tail(&o.EndToEnd) }}
	metSLO     = figure{"Met the SLO", func(o explain.Overview) cell { return share(o.Met, o.Judged) }}
	cacheHits  = figure{"Cache hits", hitRate}
	headline   = []figure{requests, {"Output tokens/s", throughput}, firstToken, gap, endToEnd, metSLO, cacheHits, {"Wasted tokens", waste}}
)

func throughput(o explain.Overview) cell {
	rate, margin, ok := o.Rate(o.Emitted)
	switch {
	case o.Emitted.Value == 0 || o.Period() <= 0:
		return cell{}
	case !ok:
		return tooFew
	}
	c := cell{Value: explain.Estimate(rate, margin, human.Number)}
	if o.Emitted.Untold > 0 {
		c.Value = "≥ " + c.Value
	}
	if busy := o.Busy.Mean(); !math.IsNaN(busy) && o.Sampling.MissingSteps == 0 {
		c.Detail = "busy " + human.Percent(busy) + " of the time"
	}
	return c
}

func quantile(d *analysis.Distribution, q float64) cell {
	value, within := explain.Quantile(d, q)
	return cell{Value: value, Within: within}
}

func tail(d *analysis.Distribution) cell {
	c := quantile(d, 0.99)
	switch median := quantile(d, 0.5); {
	case median.Within != "":
		c.Detail = "median " + median.Value + " (" + median.Within + ")"
	case median.Value != "":
		c.Detail = "median " + median.Value
	case !d.Empty():
		return tooFew
	}
	return c
}

func share(part, whole analysis.Total) cell {
	switch value, low, high, ok := part.ShareOf(whole); {
	case whole.Value == 0:
		return cell{}
	case !ok:
		return tooFew
	case low < high:
		return cell{Value: "~" + human.Percent(value), Within: human.Percent(low) + " to " + human.Percent(high)}
	default:
		return cell{Value: human.Percent(value)}
	}
}

func hitRate(o explain.Overview) cell {
	c := share(o.CachedTokens, o.SoughtTokens)
	if possible, known := o.PossibleRate(); known && o.Sampling.Complete() {
		c.Within = human.Percent(possible) + " possible"
	}
	var missed []string
	for _, reason := range o.MissedTokens.Largest() {
		tokens := "some"
		if o.MissedTokens[reason].Precise() {
			tokens = explain.Count(o.MissedTokens[reason])
		}
		missed = append(missed, tokens+" tokens missed ("+human.Text(string(reason))+")")
	}
	c.Detail += strings.Join(missed, ", ")
	return c
}

func waste(o explain.Overview) cell {
	total := o.Waste.Unfinished.Plus(o.Waste.Recomputed).Plus(o.Waste.RejectedDrafts)
	if total.Value == 0 || o.Sampling.MissingSteps > 0 || !total.Precise() {
		return cell{}
	}
	return cell{Value: explain.Count(total), Detail: o.WastedTokens()}
}

// A table has a heading for each cell of a row.
type table struct {
	Headings []string
	Rows     []row
}

type row struct {
	link
	// Class gives the colour that the row has in the charts.
	Class string
	Cells []cell
}

// tabulate has a row for each group, and leaves out the figures that none of them has.
func tabulate(figures []figure, groups ...*analysis.Group) *table {
	t := &table{Rows: make([]row, len(groups))}
	for _, f := range figures {
		cells := make([]cell, len(groups))
		for i, g := range groups {
			cells[i] = f.of(explain.Overview{Group: g})
		}
		if !slices.ContainsFunc(cells, func(c cell) bool { return c != cell{} }) {
			continue
		}
		t.Headings = append(t.Headings, f.name)
		for i, g := range groups {
			if g.Sampling.OnlyKept() {
				cells[i] = tooFew
			}
			t.Rows[i].Text, t.Rows[i].Cells = human.Text(g.Key), append(t.Rows[i].Cells, cells[i])
		}
	}
	return t
}

// Headline has one row.
func (f *fleet) Headline() *table { return tabulate(headline, f.Group) }

// Engines links each to its slowest request.
func (f *fleet) Engines() *table {
	var groups []*analysis.Group
	for _, run := range f.slowestFirst {
		groups = append(groups, &analysis.Group{Key: run.Label, Members: run.All(), Stats: run.Stats})
	}
	t := tabulate(headline, groups...)
	for i, g := range groups {
		if worst := g.Worst(analysis.Whole); len(worst) > 0 {
			t.Rows[i].Address = f.linkTo(worst[0]).Address
		}
		t.Rows[i].Class = engineClass(i)
	}
	return t
}

// TopTenants are those that caused the most delay. It is nil without tenants.
func (f *fleet) TopTenants() *table {
	const listed = 20
	tenants := f.Tenants()
	if len(tenants) == 0 {
		return nil
	}
	return tabulate([]figure{
		requests, firstToken, endToEnd, metSLO, cacheHits,
		{"Engine time", func(o explain.Overview) cell { return share(o.EngineTime, f.EngineTime) }},
		{"Delay caused", func(o explain.Overview) cell { return cell{Value: explain.Seconds(f.Caused(o.Group))} }},
		{"Delay suffered", func(o explain.Overview) cell { return cell{Value: explain.Seconds(o.Suffered())} }},
	}, tenants[:min(len(tenants), listed)]...)
}

// Percentiles has a row for each latency that is known.
func (f *fleet) Percentiles() *table {
	t := &table{Headings: []string{"p50", "p90", "p99", "max"}}
	for _, l := range f.Latencies() {
		longest := cell{Value: human.Duration(l.Max)}
		if l.Sampled() {
			longest.Value = "≥ " + longest.Value
		}
		if d := l.Distribution; !d.Empty() && !f.Sampling.OnlyKept() {
			t.Rows = append(t.Rows, row{link: link{Text: l.Name}, Cells: []cell{quantile(d, 0.5), quantile(d, 0.9), quantile(d, 0.99), longest}})
		}
	}
	return t
}
