package explain

import (
	"cmp"
	"fmt"
	"io"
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

// writeDetails prints all the findings and tables of each run.
func writeDetails(w io.Writer, runs []*analysis.Run) error {
	var p page
	diagnosis := findings.Diagnose(analysis.Fleets(runs))
	for _, run := range runs {
		o := Overview{analysis.NewGroup(run)}
		p.heading(o)
		p.totals(o)
		for i, f := range replayed(diagnosis, run).Findings {
			p.finding(o, i, &f)
		}
		p.latencies(o)
		p.causes(o)
		p.parts(o)
		p.tenants(o)
		p.anatomy(&run.Anatomy)
		p.worst(run, o)
		p.linef("")
	}
	p.linef("Add --request ID to see one request.")
	_, err := p.WriteTo(w)
	return err
}

func (p *page) sentences(title string, sentences []string) {
	if len(sentences) > 0 {
		p.linef("\n%s", title)
	}
	for _, sentence := range sentences {
		p.paragraph("  ", "    ", sentence)
	}
}

func (p *page) totals(o Overview) {
	p.headline(o)
	if o.Requests.Value > 0 {
		p.row("Tokens", Count(o.PromptTokens)+" prompt", Count(o.OutputTokens)+" output")
	}
	if o.Preemptions.Value > 0 {
		p.row("Preemptions", Count(o.Preemptions))
	}
	p.row("Wasted tokens", o.WastedTokens())
	if notes := o.Notes(); len(notes) > 0 {
		p.paragraph("\n  ", "  ", strings.Join(notes, " "))
	}
}

func (p *page) latencies(o Overview) {
	rows := []string{"\tp50\tp90\tp99\tmax\t"}
	for _, l := range o.Latencies() {
		if l.Empty() {
			continue
		}
		row, ranges := strings.ToLower(l.Name)+"\t", "\t"
		for _, q := range []float64{0.5, 0.9, 0.99} {
			value, within := Quantile(l.Distribution, q)
			row, ranges = row+cmp.Or(value, "–")+"\t", ranges+within+"\t"
		}
		if rows = append(rows, row+human.Duration(l.Max)+"\t"); strings.TrimSpace(ranges) != "" {
			rows = append(rows, ranges+"\t")
		}
	}
	if len(rows) > 1 {
		p.linef("\nLatency")
		p.table(rows)
	}
}

// portion makes two cells of a time and its share.
func portion(spent time.Duration, share float64) string {
	return human.Duration(spent) + "\t" + human.Percent(share) + "\t"
}

// columns prints a row for each name, with two cells for each band that is known,
// and a bar for the last band, which is the shorter the less room they leave.
func (p *page) columns(o Overview, title string, bands []Tail, names []string, of func(*analysis.Band, int) analysis.Total) {
	bands = slices.DeleteFunc(bands, func(t Tail) bool { return !t.Known })
	if len(bands) == 0 || len(names) == 0 {
		return
	}
	header, totals := "\t", "total\t"
	for _, band := range bands {
		header, totals = header+band.Name+"\t\t", totals+o.Mean(band.Band)+"\t\t"
	}
	rows := []string{header}
	for i, name := range names {
		var spent time.Duration
		var share float64
		row := name + "\t"
		for _, band := range bands {
			spent, share = band.Portion(of(band.Band, i))
			if spent > 0 {
				row += portion(spent, share)
			} else {
				row += "–\t\t" // Of a gap, only the largest cause is known.
			}
		}
		if spent > 0 {
			rows = append(rows, row+bar(share*min(2/float64(len(bands)), 1)))
		}
	}
	p.linef("\n%s", title)
	p.table(append(rows, strings.TrimSuffix(totals, "\t")))
}

func (p *page) causes(o Overview) {
	causes, tails := o.Spent[analysis.Whole].Causes.Largest(), o.Tails()
	names, title := []string{}, "Causes, for the mean of all requests"
	for _, cause := range causes {
		names = append(names, human.Text(string(cause)))
	}
	if len(tails) > 0 {
		title = "Causes, for the mean of the slowest 1% by each measure (of a gap, its largest), and of all"
	}
	p.columns(o, title, append(tails, Tail{"all", o.All()}), names, func(b *analysis.Band, i int) analysis.Total { return b.Causes[causes[i]] })
}

func (p *page) parts(o Overview) {
	var names []string
	for part := range spans.Part(len(spans.Budget{})) {
		names = append(names, part.String())
	}
	p.columns(o, "Where the time went, for the mean request", []Tail{{"slowest 1%", o.Slowest(analysis.Whole)}, {"all requests", o.All()}}, names,
		func(b *analysis.Band, i int) analysis.Total { return b.Parts[spans.Part(i)] })
}

func (p *page) tenants(o Overview) {
	table, more := o.TenantTable(tabled)
	if len(table) == 0 {
		return
	}
	var rows []string
	for _, cells := range table {
		rows = append(rows, strings.Join(cells, "\t")+"\t")
	}
	p.linef("\nTenants")
	p.table(rows)
	p.more(more, "--by tenant")
}

// more says how to see what was left out of a list.
func (p *page) more(rows int, how string) {
	if rows > 0 {
		p.linef("  and %s more, which %s lists", human.Count(rows), how)
	}
}

func (p *page) anatomy(a *analysis.Anatomy) {
	p.sentences("Inside a step", InsideSteps(a))
	timings := func(title string, times analysis.Totals[string], steps int, whole float64) {
		var rows []string
		for _, name := range times.Largest()[:min(len(times), tabled)] {
			share := times[name].Value / max(whole, 1e-9)
			rows = append(rows, human.Text(name)+"\t"+portion(analysis.Seconds(times[name].Value/float64(steps)), share)+bar(share))
		}
		if len(rows) > 0 {
			p.linef("\n%s", title)
			p.table(rows)
		}
	}
	if len(a.Phases) > 1 {
		timings("Phases, for the mean step", a.Phases, a.Steps, a.Time.Seconds())
	}
	timings("Operators, for the mean profiled step", a.Operators, a.Itemized, a.Operators.Sum().Value)
	p.more(len(a.Operators)-tabled, "`otelllm export --format operators-csv`")
}

func (p *page) worst(run *analysis.Run, o Overview) {
	entry := func(i int, title, id, sentence string) {
		if i == 0 {
			p.linef("\n%s", title)
		}
		if name := human.Text(id); len(name) > 10 {
			p.linef("  %s", name)
			p.paragraph("      ", "      ", sentence)
		} else {
			p.paragraph(fmt.Sprintf("  %-12s", name), strings.Repeat(" ", 14), sentence)
		}
	}
	for _, m := range analysis.Measures {
		for i, r := range o.ranking(m, listed) {
			entry(i, Titles[m], analysis.Name(r), Sentence(run, r, m))
		}
	}
	for i, culprit := range run.Culprits(listed) {
		entry(i, "Worst culprits", culprit.ID, Blame(culprit))
	}
}
