package explain

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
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

// writeScreen prints the diagnosis of all the runs.
func writeScreen(w io.Writer, runs []*analysis.Run) error {
	fleets, o := analysis.Fleets(runs), Overview{analysis.NewGroup(runs...)}
	report := replayed(findings.Diagnose(fleets), runs...)
	var p, foot page
	p.heading(o)
	p.paragraph("", "", o.Verdict(report))
	p.linef("")
	if len(fleets) == 1 {
		p.headline(o)
	} else {
		for _, fleet := range fleets {
			fleet.Key = Name(fleet)
		}
		p.groups(o, fleets, mostFleets)
	}
	foot.linef("")
	for _, sentence := range Checks(report) {
		foot.paragraph("", "  ", sentence)
	}
	foot.notes(o)
	foot.linef("Add --request ID to see one request, or --details for the tables.")
	p.findings(o, report, screenLines-p.lines()-foot.lines())
	_, err := io.Copy(w, io.MultiReader(&p, &foot))
	return err
}

func (p *page) lines() int { return bytes.Count(p.Bytes(), []byte{'\n'}) }

// Name is a run's label, or says how many engines there are, and of what.
func Name(g *analysis.Group) string {
	if len(g.Runs) == 1 {
		return g.Runs[0].Label
	}
	engines := human.Of(len(g.Runs), "engine")
	if model := common(g.Runs, func(r *analysis.Run) string { return r.Engine.Model }); model != "" {
		return human.Text(model) + ", " + engines
	}
	return engines
}

// common returns what all runs have alike, or else "".
func common(runs []*analysis.Run, of func(*analysis.Run) string) string {
	for _, run := range runs {
		if of(run) != of(runs[0]) {
			return ""
		}
	}
	return of(runs[0])
}

func (p *page) heading(o Overview) {
	p.linef("%s: %s from %s", Name(o.Group), human.Duration(o.Period()), human.Time(o.From))
}

// row prints a name and those of some facts that are known.
func (p *page) row(name string, facts ...string) {
	var known []string
	for _, fact := range facts {
		if !strings.Contains(fact, absent) {
			known = append(known, fact)
		}
	}
	if len(known) > 0 {
		p.paragraph(fmt.Sprintf("  %-15s", name), strings.Repeat(" ", 17), strings.Join(known, ", "))
	}
}

func (p *page) headline(o Overview) {
	if o.Requests.Value > 0 {
		p.row("Requests", Count(o.Requests)+" ("+o.Endings()+")")
	}
	if share, detail := o.SLO(); share != "" {
		p.row("Met the SLO", share+" ("+detail+")")
	}
	for _, l := range []Latency{{"First token", &o.FirstToken}, {"Token gap", &o.Gap}, {"End to end", &o.EndToEnd}} {
		p.row(l.Name, quantile(l.Distribution, 0.5)+" at the median", quantile(l.Distribution, 0.99)+" at p99")
	}
	p.row("Load", o.throughput()+" tokens a second", "busy "+o.busy()+" of the time")
	p.cache(o)
}

// absent stands for a figure that is not known.
const absent = "–"

func quantile(d *analysis.Distribution, q float64) string {
	value, _ := Quantile(d, q)
	return cmp.Or(value, absent)
}

func (o Overview) throughput() string {
	rate, margin, ok := o.Rate(o.Emitted)
	if !ok || o.Emitted.Untold > 0 {
		return absent
	}
	return Estimate(rate, margin, human.Number)
}

func (o Overview) busy() string {
	switch share := o.Busy.Mean(); {
	case math.IsNaN(share):
		return absent
	case o.Sampling.MissingSteps > 0:
		return "~" + human.Percent(share)
	default:
		return human.Percent(share)
	}
}

// Cached gives the hit rate and, in brackets, the rate that was possible.
func (o Overview) Cached() string {
	if possible := o.share(o.PossibleRate()); possible != absent {
		return o.share(o.HitRate()) + " (" + possible + ")"
	}
	return o.share(o.HitRate())
}

func (o Overview) share(share float64, known bool) string {
	if !known {
		return absent
	}
	return o.roughly() + human.Percent(share)
}

// groups prints a row for each of the first n groups of a whole.
func (p *page) groups(whole Overview, groups []*analysis.Group, n int) {
	rows := []string{"\t\t\tfirst token\t\tworst gap\tend to end\tcache hits\tengine\t", "\trequests\tfailed\tp50\tp99\tp99\tp99\t(possible)\ttime\t"}
	for _, g := range groups[:min(len(groups), n)] {
		o := Overview{g}
		rows = append(rows, strings.Join([]string{
			cmp.Or(human.Text(g.Key), "(none)"), Count(g.Requests), Count(g.Failed()), quantile(&g.FirstToken, 0.5), quantile(&g.FirstToken, 0.99),
			quantile(&g.WorstGap, 0.99), quantile(&g.EndToEnd, 0.99), o.Cached(), o.share(g.EngineShare(whole.Stats)), "",
		}, "\t"))
	}
	p.table(rows)
	p.more(len(groups)-n, "--json")
}

func (p *page) notes(o Overview) {
	start := p.lines()
	for i, note := range o.Notes() {
		if p.lines()-start >= notesRoom {
			p.more(len(o.Notes())-i, "--details")
			return
		}
		p.paragraph("", "  ", note)
	}
}

// findings prints as many as fit in so many lines.
func (p *page) findings(o Overview, report *findings.Report, room int) {
	start, left := p.lines(), 0
	for i := range report.Findings {
		var one page
		f := &report.Findings[i]
		one.finding(o, i, f)
		if used := p.lines() - start + one.lines(); used >= room || f.Kind.Failure() && i > 0 && used > failureRoom {
			left++
			continue
		}
		p.Write(one.Bytes())
	}
	p.more(left, "--details")
}

func (p *page) finding(o Overview, i int, f *findings.Finding) {
	p.paragraph(fmt.Sprintf("\n%d. ", i+1), "   ", o.Title(f))
	p.paragraph("   ", "   ", f.Summary+" "+o.Cost(f))
	if f.Remedy != "" {
		p.paragraph("   → ", "     ", f.Remedy)
	}
}

// writeGroups prints a row for each group.
func writeGroups(w io.Writer, whole *analysis.Group, groups []*analysis.Group) error {
	var p page
	p.heading(Overview{whole})
	p.linef("")
	p.groups(Overview{whole}, groups, screenLines-notesRoom-10)
	p.notes(Overview{whole})
	_, err := p.WriteTo(w)
	return err
}
