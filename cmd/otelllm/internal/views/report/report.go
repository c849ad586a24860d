// Package report writes runs as one HTML page that needs nothing else.
package report

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/compare"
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

// mostCompared bounds the sources that are set against the first.
const mostCompared = 7

// A page is what the template shows. Its Overview is of the whole input.
type page struct {
	explain.Overview
	Report  *findings.Report
	Changes []change
	Fleets  []*fleet
	Titles  [len(analysis.Measures)]string

	Style      template.CSS
	Script     template.JS
	ScriptHash string
	Data       template.JS
}

// A change is from one source to another.
type change struct {
	Before, After string
	*compare.Comparison
}

// Tables has the figures, and then the causes.
func (c change) Tables() [][]compare.Figure { return [][]compare.Figure{c.Figures, c.Causes} }

// Write writes the page.
func Write(w io.Writer, runs []*analysis.Run) error {
	if len(runs) == 0 {
		return errors.New("the input has no request or step to report on")
	}
	script := bundle()
	hash := sha256.Sum256([]byte(script))
	p := &page{
		Overview: explain.Overview{Group: analysis.NewGroup(runs...)}, Report: findings.Diagnose(runs).Replay().Of(runs...),
		Titles: explain.Titles, Style: template.CSS(embedded("uplot/uPlot.min.css") + embedded("report.css")),
		Script: template.JS(script), ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
	}
	sources := analysis.Experiments(runs)
	for i, source := range sources {
		for _, g := range analysis.Fleets(source.Runs) {
			f := p.addFleet(g)
			if len(sources) > 1 && len(g.Runs) > 1 {
				f.Name += " · " + human.Text(source.Key)
			}
		}
		if i > 0 && i <= mostCompared {
			p.Changes = append(p.Changes, change{sources[0].Key, source.Key, compare.Runs(sources[0].Runs, source.Runs, compare.Matters)})
		}
	}
	var err error
	p.Data, err = pack(p.Fleets)
	if err != nil {
		return err
	}
	html := template.Must(template.New("report").Funcs(template.FuncMap{
		"duration": human.Duration, "percent": human.Percent, "text": human.Text, "time": human.Time,
		"meaning": explain.Meaning, "name": explain.Name, "checks": explain.Checks,
		"amount": comparison.Amount, "change": comparison.Change, "noise": comparison.Noise, "warnings": comparison.Warnings,
		"causes": spans.Causes, "id": analysis.Name, "mean": explain.Mean, "share": shareOf, "insideSteps": explain.InsideSteps,
	}).Parse(embedded("report.html")))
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
