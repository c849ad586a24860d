package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/findings"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// The diagnosis fits on a screen. Failures and notes get only so much of it, so that
// neither crowds out the rest.
const (
	screenLines = 50
	mostFleets  = 6
	failureRoom = 15
	notesRoom   = 7
)

// screen adds the diagnosis of all the runs.
func (p *page) screen(o Overview) {
	report := findings.Diagnose(o.Runs).Replay().Of(o.Runs...)
	p.heading(o)
	p.Sayf("%s\n", o.Verdict(report))
	if fleets := split(o.Group, "fleet"); len(fleets) == 1 {
		p.figures(o, Headlines...)
	} else {
		p.groups(o, fleets, mostFleets, "--by fleet")
	}
	var foot page
	foot.Linef("")
	for _, sentence := range Checks(report) {
		foot.Paragraph("", "  ", sentence)
	}
	foot.notes(o)
	foot.Linef("Add --request ID to see one request, or --details for the tables.")
	p.findings(o, report, screenLines-p.Lines()-foot.Lines())
	p.Write(foot.Bytes())
}

// groupScreen adds a row for each group.
func (p *page) groupScreen(o Overview, by string) {
	p.heading(o)
	p.Linef("")
	p.groups(o, split(o.Group, by), screenLines-notesRoom-10, "--json")
	p.notes(o)
}

func (p *page) heading(o Overview) {
	p.Linef("%s: %s from %s", Name(o.Group), human.Duration(o.Period()), human.Time(o.From))
}

// row prints a name and a text, unless that is empty.
func (p *page) row(name, text string) {
	if text != "" {
		p.Paragraph(fmt.Sprintf("  %-18s", name), strings.Repeat(" ", 20), text)
	}
}

func (p *page) figures(o Overview, figures ...Figure) {
	for _, f := range figures {
		if c := f.Of(o.Group); c != TooFew && c != (Cell{}) {
			p.row(f.Name, c.String())
		}
	}
}

// groups prints a row for each of the first n groups of a whole, and how to see the others.
func (p *page) groups(whole Overview, groups []*analysis.Group, n int, how string) {
	rows := [][]string{
		{"", "", "", "first token", "", "worst gap", "end to end", "cache hits", "engine"},
		{"", "requests", "failed", "p50", "p99", "p99", "p99", "(possible)", "time"},
	}
	for _, g := range groups[:min(len(groups), n)] {
		rows = append(rows, append([]string{cmp.Or(human.Short(g.Key, widestName), "(none)"), Count(g.Requests), Count(g.Failed)}, values(
			Quantile(&g.FirstToken, 0.5), Quantile(&g.FirstToken, 0.99), Quantile(&g.WorstGap, 0.99), Quantile(&g.EndToEnd, 0.99),
			Cell{Value: Cached(g.Stats)}, Share(g.EngineTime, whole.EngineTime),
		)...))
	}
	p.Table("", "lr", rows)
	p.More(len(groups)-n, how)
}

func values(cells ...Cell) (row []string) {
	for _, c := range cells {
		row = append(row, cmp.Or(c.Value, human.Unknown))
	}
	return row
}

func (p *page) notes(o Overview) {
	start, notes := p.Lines(), o.Notes()
	for len(notes) > 0 && p.Lines()-start < notesRoom {
		p.Paragraph("", "  ", notes[0])
		notes = notes[1:]
	}
	p.More(len(notes), "--details")
}

// findings prints as many as fit in so many lines.
func (p *page) findings(o Overview, report *findings.Report, room int) {
	start, left := p.Lines(), 0
	for i, f := range report.Findings {
		var one page
		one.finding(o, i, &f)
		if used := p.Lines() - start + one.Lines(); used >= room || f.Kind.Failure() && i > 0 && used > failureRoom {
			left++
			continue
		}
		p.Write(one.Bytes())
	}
	p.More(left, "--details")
}

func (p *page) finding(o Overview, i int, f *findings.Finding) {
	p.Paragraph(fmt.Sprintf("\n%d. ", i+1), "   ", o.Title(f))
	text := f.Summary + " " + o.Harm(f)
	if len(f.Examples) > 0 {
		text += "; see " + human.Text(analysis.Name(f.Examples[0]))
	}
	p.Paragraph("   ", "   ", text+".")
	if f.Remedy != "" {
		p.Paragraph("   → ", "     ", f.Remedy)
	}
}
