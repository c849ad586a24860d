// Package report writes runs as one HTML page that needs nothing else.
package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

var (
	//go:embed page/report.html
	layout string
	//go:embed page/report.css
	style string
	//go:embed page/timeline.js
	timelineScript string
	//go:embed page/inspector.js
	inspectorScript string
)

const (
	// listed is the length of each list of the worst.
	listed = 4
	// nobody is the index of a request that is not in the timeline.
	nobody = -1
)

// A page is what the template shows.
type page struct {
	Runs                []*run
	Figures             []figure
	Latencies, Activity []chart
	// Charted are the runs that the charts have colours for.
	Charted []*run
	Parts   []part

	Style      template.CSS
	Script     template.JS
	ScriptHash string
	Data       template.JS
}

type run struct {
	*explain.Overview
	Index int
	// place gives each request's index in the timeline's data.
	place map[*spans.Request]int
	byID  map[string]int
}

type part struct {
	Part    spans.Part
	Meaning string
}

var parts = []part{
	{spans.PartFrontend, "before being queued, and after the last token"},
	{spans.PartQueue, "waiting for the first step"},
	{spans.PartPrefill, "in steps up to the first token"},
	{spans.PartDecode, "in later steps"},
	{spans.PartDecodeShared, "in later steps that also prefilled for others"},
	{spans.PartPreempted, "evicted, and waiting to resume"},
	{spans.PartRecompute, "catching up after an eviction"},
	{spans.PartBetweenSteps, "admitted, but in no step"},
}

// Write writes the page.
func Write(w io.Writer, runs []*analysis.Run) error {
	if len(runs) == 0 {
		return errors.New("the input has no request or step to report on")
	}
	script := timelineScript + inspectorScript
	hash := sha256.Sum256([]byte(script))
	p := page{
		Parts: parts, Style: template.CSS(style), Script: template.JS(script),
		ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
	}
	for i, r := range runs {
		p.Runs = append(p.Runs, newRun(i, r))
	}
	p.Charted = p.Runs[:min(len(p.Runs), colours)]
	p.Figures = figures(p.Runs)
	p.Latencies, p.Activity = latencyCharts(p.Charted), activityCharts(p.Charted)
	var err error
	if p.Data, err = pack(p.Runs); err != nil {
		return err
	}
	html, err := template.New("report").Funcs(template.FuncMap{
		"duration": human.Duration, "percent": human.Percent, "text": human.Text, "blame": explain.Blame,
		"listed": func() int { return listed },
	}).Parse(layout)
	if err != nil {
		return err
	}
	return html.Execute(w, p)
}

func newRun(index int, r *analysis.Run) *run {
	view := &run{Overview: explain.NewOverview(r), Index: index, place: map[*spans.Request]int{}, byID: map[string]int{}}
	for i, request := range r.Requests {
		view.place[request] = i
		// Clients may reuse an id, or give none. A link would then be a guess.
		if _, taken := view.byID[request.ID]; taken || request.ID == "" {
			i = nobody
		}
		view.byID[request.ID] = i
	}
	return view
}

// Place returns the request's index in the timeline.
func (r *run) Place(request *spans.Request) int { return r.place[request] }

// Named returns the index of the one request with an id, or nobody.
func (r *run) Named(id string) int {
	if i, ok := r.byID[id]; ok {
		return i
	}
	return nobody
}

// Class is the CSS class that gives the run its colour.
func (r *run) Class() string { return fmt.Sprintf("run%d", min(r.Index, colours)) }

// A budgetRow is one bar of the budget by percentile.
type budgetRow struct {
	Name   string
	Mean   time.Duration
	Slices []budgetSlice
}

type budgetSlice struct {
	Part  spans.Part
	Spent time.Duration
	Share float64
}

// Budgets lists the mean budget of all requests, and then of each band.
func (r *run) Budgets() []budgetRow {
	var rows []budgetRow
	for i, band := range slices.Concat([]analysis.Band{r.All}, r.Bands) {
		row := budgetRow{Name: fmt.Sprintf("p%.0f to p%.0f", 100*band.From, 100*band.To), Mean: band.Mean()}
		switch {
		case i == 0:
			row.Name = "All requests"
		case band.From == 0:
			row.Name = "Fastest " + human.Percent(band.To)
		case band.To == 1:
			row.Name = fmt.Sprintf("Slowest %.0f%%", 100*(1-band.From))
		}
		for _, p := range parts {
			if spent, share := band.Part(p.Part); spent > 0 {
				row.Slices = append(row.Slices, budgetSlice{Part: p.Part, Spent: spent, Share: share})
			}
		}
		if row.Mean > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}
