package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"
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
func (p *page) screen(runs []*analysis.Run) {
	o, report := Overview{analysis.NewGroup(runs...)}, findings.Diagnose(runs).Replay().Of(runs...)
	p.heading(o)
	p.Sayf("%s\n", o.Verdict(report))
	if fleets := split(o.Group, "fleet"); len(fleets) == 1 {
		p.headline(o)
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
	p.Linef("%s: %s from %s", Name(o.Group), human.Duration(o.Period()), human.Time(o.From))
}

// row prints a name and those of some facts that are known.
func (p *page) row(name string, facts ...string) {
	facts = slices.DeleteFunc(facts, func(fact string) bool { return strings.Contains(fact, human.Unknown) })
	if len(facts) > 0 {
		p.Paragraph(fmt.Sprintf("  %-15s", name), strings.Repeat(" ", 17), strings.Join(facts, ", "))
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

func quantile(d *analysis.Distribution, q float64) string {
	value, _ := Quantile(d, q)
	return cmp.Or(value, human.Unknown)
}

func (o Overview) throughput() string {
	rate, margin, ok := o.Rate(o.Emitted)
	if !ok || o.Emitted.Untold > 0 {
		return human.Unknown
	}
	return Estimate(rate, margin, human.Number)
}

func (o Overview) busy() string {
	switch share := o.Busy.Mean(); {
	case math.IsNaN(share):
		return human.Unknown
	case o.Sampling.MissingSteps > 0:
		return "~" + human.Percent(share)
	default:
		return human.Percent(share)
	}
}

// Cached gives the hit rate and, in brackets, the rate that was possible.
func Cached(s *analysis.Stats) string {
	o := Overview{&analysis.Group{Stats: s}}
	if possible := o.share(s.PossibleRate()); possible != human.Unknown {
		return o.share(s.HitRate()) + " (" + possible + ")"
	}
	return o.share(s.HitRate())
}

// cache prints the hit rate and, with fingerprints, the rate that was possible and what was missed.
func (p *page) cache(o Overview) {
	facts := []string{o.share(o.HitRate()) + " of prompt tokens cached", o.share(o.PossibleRate()) + " possible"}
	for _, reason := range o.MissedTokens.Largest() {
		facts = append(facts, Count(o.MissedTokens[reason])+" missed ("+human.Text(string(reason))+")")
	}
	p.row("Prefix cache", facts...)
}

func (o Overview) share(share float64, known bool) string {
	if !known {
		return human.Unknown
	}
	return o.roughly() + human.Percent(share)
}

// groups prints a row for each of the first n groups of a whole, and how to see the others.
func (p *page) groups(whole Overview, groups []*analysis.Group, n int, how string) {
	rows := [][]string{
		{"", "", "", "first token", "", "worst gap", "end to end", "cache hits", "engine"},
		{"", "requests", "failed", "p50", "p99", "p99", "p99", "(possible)", "time"},
	}
	for _, g := range groups[:min(len(groups), n)] {
		rows = append(rows, []string{
			cmp.Or(human.Short(g.Key, widestName), "(none)"), Count(g.Requests), Count(g.Failed), quantile(&g.FirstToken, 0.5), quantile(&g.FirstToken, 0.99),
			quantile(&g.WorstGap, 0.99), quantile(&g.EndToEnd, 0.99), Cached(g.Stats), Overview{g}.share(g.EngineShare(whole.Stats)),
		})
	}
	p.Table("", "lr", rows)
	p.More(len(groups)-n, how)
}

func (p *page) notes(o Overview) {
	start := p.Lines()
	notes := o.Notes()
	for i, note := range notes {
		if p.Lines()-start >= notesRoom {
			p.More(len(notes)-i, "--details")
			return
		}
		p.Paragraph("", "  ", note)
	}
}

// findings prints as many as fit in so many lines.
func (p *page) findings(o Overview, report *findings.Report, room int) {
	start, left := p.Lines(), 0
	for i := range report.Findings {
		var one page
		f := &report.Findings[i]
		one.finding(o, i, f)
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

// groupScreen adds a row for each group.
func (p *page) groupScreen(runs []*analysis.Run, by string) {
	o := Overview{analysis.NewGroup(runs...)}
	p.heading(o)
	p.Linef("")
	p.groups(o, split(o.Group, by), screenLines-notesRoom-10, "--json")
	p.notes(o)
}
