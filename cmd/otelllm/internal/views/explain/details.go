package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/findings"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// listed is the length of a list of sentences, and tabled that of a table that
	// could go on without end.
	listed = 3
	tabled = 10
)

// details adds all the findings and tables of each run.
func (p *page) details(runs []*analysis.Run) {
	reportOn := findings.Diagnose(runs).Replay().Of
	for _, run := range runs {
		o := Overview{analysis.NewGroup(run)}
		p.heading(o)
		p.figures(o, Headlines...)
		p.row("Tokens", when(o.Requests.Value > 0, Count(o.PromptTokens)+" prompt, "+Count(o.OutputTokens)+" output"))
		p.row("Preemptions", when(o.Preemptions.Value > 0, Count(o.Preemptions)))
		if notes := o.Notes(); len(notes) > 0 {
			p.Paragraph("\n  ", "  ", strings.Join(notes, " "))
		}
		for i, f := range reportOn(run).Findings {
			p.finding(o, i, &f)
		}
		p.latencies(o)
		breakdown(p, "Causes, for the mean of the slowest 1% by each measure (of a gap, its largest), and of all",
			append(o.Tails(), Tail{"all", o.All()}), func(b *analysis.Band) analysis.Totals[spans.Cause] { return b.Causes })
		breakdown(p, "Where the time went, for the mean request",
			[]Tail{{"slowest 1%", o.Slowest(analysis.Whole)}, {"all requests", o.All()}}, (*analysis.Band).Parts)
		p.tenants(o)
		p.anatomy(&run.Anatomy)
		p.worst(run, o)
		p.Linef("")
	}
	p.Linef("Add --request ID to see one request.")
}

func (p *page) latencies(o Overview) {
	rows := [][]string{{"", "p50", "p90", "p99", "max"}}
	for _, l := range o.Latencies() {
		rows = append(rows, append([]string{strings.ToLower(l.Name)}, values(l.Cells...)...))
		if ranges := []string{"", l.Cells[0].Within, l.Cells[1].Within, l.Cells[2].Within}; cmp.Or(ranges...) != "" {
			rows = append(rows, ranges)
		}
	}
	if len(rows) > 1 {
		p.Table("Latency", "lr", rows)
	}
}

// breakdown adds a row for each key of the last band, with two cells for each band that is
// known, and a bar for the last, which is the shorter the less room they leave.
func breakdown[K cmp.Ordered](p *page, title string, bands []Tail, of func(*analysis.Band) analysis.Totals[K]) {
	bands = slices.DeleteFunc(bands, func(t Tail) bool { return !t.Known })
	if len(bands) == 0 {
		return
	}
	header, totals := []string{""}, []string{"total"}
	for _, band := range bands {
		header, totals = append(header, band.Name, ""), append(totals, Mean(band.Band), "")
	}
	rows := [][]string{header}
	for _, key := range of(bands[len(bands)-1].Band).Largest() {
		var spent time.Duration
		var share float64
		row := []string{human.Text(fmt.Sprint(key))}
		for _, band := range bands {
			spent, share = band.Portion(of(band.Band)[key])
			if spent > 0 {
				row = append(row, human.Duration(spent), human.Percent(share))
			} else {
				row = append(row, human.Unknown, "") // Of a gap, only the largest cause is known.
			}
		}
		if spent > 0 {
			rows = append(rows, append(row, bar(share*min(2/float64(len(bands)), 1))))
		}
	}
	p.Table(title, "l"+strings.Repeat("rr", len(bands))+"l", append(rows, totals))
}

func (p *page) tenants(o Overview) {
	tenants, rows := o.Tenants(), [][]string{{"", "requests", "output tokens", "engine time", "delay caused", "delay suffered", "most from"}}
	for _, t := range tenants[:min(len(tenants), tabled)] {
		engineTime := cmp.Or(when(t.EngineTime.Value > 0, Seconds(t.EngineTime)), "unknown")
		mostFrom, _ := t.Blamed.Top()
		rows = append(rows, []string{
			rowName(t.Key), Count(t.Requests), Count(t.OutputTokens), engineTime, Seconds(o.Caused(t)), Seconds(t.Suffered()), cmp.Or(human.Text(mostFrom), human.Unknown),
		})
	}
	if len(tenants) > 0 {
		p.Table("Tenants", "lr", rows)
	}
	p.More(len(tenants)-tabled, "--by tenant")
}

func (p *page) anatomy(a *analysis.Anatomy) {
	for i, sentence := range InsideSteps(a) {
		if i == 0 {
			p.Linef("\nInside a step")
		}
		p.Paragraph("  ", "    ", sentence)
	}
	timings := func(title string, times analysis.Totals[string], steps int, whole float64) {
		var rows [][]string
		for _, name := range times.Largest()[:min(len(times), tabled)] {
			rows = append(rows, shareRow(name, analysis.Seconds(times[name].Value/float64(steps)), analysis.Seconds(whole/float64(steps)), ""))
		}
		p.Table(title, "lrrl", rows)
	}
	if len(a.Phases) > 1 {
		timings("Phases, for the mean step", a.Phases, a.Steps, a.Time.Seconds())
	}
	timings("Operators, for the mean profiled step", a.Operators, a.Itemized, a.Operators.Sum().Value)
	p.More(len(a.Operators)-tabled, "`otelllm export --format operators-csv`")
}

func (p *page) worst(run *analysis.Run, o Overview) {
	entry := func(i int, title, id, sentence string) {
		if i == 0 {
			p.Linef("\n%s", title)
		}
		if name := human.Text(id); len(name) > 10 {
			p.Linef("  %s", name)
			p.Paragraph("      ", "      ", sentence)
		} else {
			p.Paragraph(fmt.Sprintf("  %-12s", name), strings.Repeat(" ", 14), sentence)
		}
	}
	for _, m := range analysis.Measures {
		for i, r := range o.ranking(m) {
			entry(i, Titles[m], analysis.Name(r), Sentence(run, r, m))
		}
	}
	for i, culprit := range o.Culprits(listed) {
		entry(i, "Worst culprits", culprit.ID, blame(culprit))
	}
}
