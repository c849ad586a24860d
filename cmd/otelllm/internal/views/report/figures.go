package report

import (
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

// A table has a heading for each cell of a row.
type table struct {
	Headings []string
	Rows     []row
}

type row struct {
	// Colour is the row's in the charts, and Address where its name leads. Either may be empty.
	Name, Colour, Address string
	Cells                 []explain.Cell
}

// tabulate has a row for each group, and leaves out the figures that none of them has.
func tabulate(figures []explain.Figure, groups ...*analysis.Group) *table {
	t := &table{Rows: make([]row, len(groups))}
	for _, f := range figures {
		if !slices.ContainsFunc(groups, func(g *analysis.Group) bool { return f.Of(g) != explain.Cell{} }) {
			continue
		}
		t.Headings = append(t.Headings, f.Name)
		for i, g := range groups {
			cell := f.Of(g)
			if g.Sampling.OnlyKept() {
				cell = explain.TooFew
			}
			t.Rows[i].Name, t.Rows[i].Cells = human.Text(g.Key), append(t.Rows[i].Cells, cell)
		}
	}
	return t
}

// Headline has one row.
func (f *fleet) Headline() *table { return tabulate(explain.Headlines, f.Group) }

// Engines links each to its slowest request.
func (f *fleet) Engines() *table {
	var groups []*analysis.Group
	for _, run := range f.slowestFirst {
		groups = append(groups, &analysis.Group{Key: run.Label, Members: run.All(), Stats: run.Stats})
	}
	t := tabulate(explain.Headlines, groups...)
	for i, g := range groups {
		if worst := g.Worst(analysis.Whole); len(worst) > 0 {
			t.Rows[i].Address = f.Address(worst[0])
		}
		if i < len(engineColours) {
			t.Rows[i].Colour = engineColours[i]
		}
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
	return tabulate([]explain.Figure{
		explain.Requests, explain.FirstToken, explain.EndToEnd, explain.MetSLO, explain.CacheHits,
		{Name: "Engine time", Of: func(g *analysis.Group) explain.Cell { return explain.Share(g.EngineTime, f.EngineTime) }},
		{Name: "Delay caused", Of: func(g *analysis.Group) explain.Cell { return explain.Cell{Value: explain.Seconds(f.Caused(g))} }},
		{Name: "Delay suffered", Of: func(g *analysis.Group) explain.Cell { return explain.Cell{Value: explain.Seconds(g.Suffered())} }},
	}, tenants[:min(len(tenants), listed)]...)
}

func shareOf(band *analysis.Band, cause spans.Cause) float64 {
	_, share := band.Portion(band.Causes[cause])
	return share
}
