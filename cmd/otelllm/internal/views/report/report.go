// Package report writes runs as one HTML page that needs nothing else.
package report

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/findings"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/comparison"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

//go:embed page
var files embed.FS

// modules are the page's own scripts, each after those that it imports.
var modules = []string{"format", "data", "address", "dom", "search", "inspector", "lists", "charts", "painter", "timeline", "main"}

// colours is how many runs the style sheet can tell apart.
const colours = 8

// A page is what the template shows.
type page struct {
	Runs []*run
	// Charted are the runs that the charts of latencies have colours for.
	Charted   []*run
	Figures   []figure
	Verdicts  []verdicts
	Latencies []latency
	Parts     []part
	Titles    [len(analysis.Measures)]string

	Style      template.CSS
	Script     template.JS
	ScriptHash string
	Data       template.JS
}

type run struct {
	explain.Overview
	Run    *analysis.Run
	Report *findings.Report
	Index  int
}

// Class is the CSS class that gives the run its colour.
func (r *run) Class() string { return fmt.Sprintf("run%d", min(r.Index, colours)) }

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
	script := bundle()
	hash := sha256.Sum256([]byte(script))
	p := page{
		Parts: parts, Titles: explain.Titles, Style: template.CSS(embedded("uplot/uPlot.min.css") + embedded("report.css") + causeStyles()),
		Script: template.JS(script), ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
	}
	diagnosis := findings.Diagnose(analysis.Fleets(runs))
	for i, r := range runs {
		p.Runs = append(p.Runs, &run{Overview: explain.Overview{Group: analysis.NewGroup(r)}, Run: r, Report: diagnosis.Of(r), Index: i})
	}
	p.Charted = p.Runs[:min(len(p.Runs), colours)]
	p.Figures, p.Verdicts, p.Latencies = figures(p.Runs), compareWithFirst(p.Charted), latencies(p.Charted)
	var err error
	if p.Data, err = pack(p.Runs, p.Latencies); err != nil {
		return err
	}
	html, err := template.New("report").Funcs(template.FuncMap{
		"duration": human.Duration, "percent": human.Percent, "text": human.Text, "time": human.Time,
		"meaning": explain.Meaning,
		"amount":  comparison.Amount, "change": comparison.Change, "noise": comparison.Noise, "warnings": comparison.Warnings,
		"causeClass": causeClass, "insideSteps": explain.InsideSteps,
	}).Parse(embedded("report.html"))
	if err != nil {
		return err
	}
	return html.Execute(w, p)
}

// WriteTrace is [Write] for one trace from a store, whose totals are not the engine's.
func WriteTrace(w io.Writer, runs []*analysis.Run) error {
	for _, run := range runs {
		run.Incomplete = append(slices.Clip(run.Incomplete), "it is one trace, with the culprits and steps that it names")
	}
	return Write(w, runs)
}

// embedded undoes the line ends of a checkout on Windows, as a browser does before
// it checks the script's hash.
func embedded(name string) string {
	text, _ := files.ReadFile("page/" + name) // A test finds a name that is wrong.
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

var importOrExport = regexp.MustCompile(`(?m)^import [^;]+;\n|^export `)

// bundle joins the chart library and the modules into one script, since a page
// that stands alone has no files to import.
func bundle() string {
	script := "/*\n" + embedded("uplot/LICENSE") + "\n*/\n" + embedded("uplot/uPlot.iife.min.js")
	for _, name := range modules {
		script += "\n" + importOrExport.ReplaceAllString(embedded("script/"+name+".js"), "")
	}
	return script
}
