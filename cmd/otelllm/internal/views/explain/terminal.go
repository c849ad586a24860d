package explain

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mitchellh/go-wordwrap"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// The output has one width everywhere, so that it can be pasted into a ticket.
	pageWidth      = 100
	waterfallWidth = 56
	shareWidth     = 30
	listed         = 3
)

// A page gathers the output, so that there is one write to check.
type page struct{ bytes.Buffer }

func (p *page) linef(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

// paragraph wraps text, with lead before its first line and indent before the rest.
func (p *page) paragraph(lead, indent, text string) {
	wrapped := wordwrap.WrapString(unit.ReplaceAllString(text, "$1\u00a0$2"), uint(pageWidth-len(indent)))
	p.linef("%s%s", lead, strings.NewReplacer("\n", "\n"+indent, "\u00a0", " ").Replace(wrapped))
}

// unit matches the space in a time, at which a line should not break.
var unit = regexp.MustCompile(`(\d) (µs|ms|s|min|h)\b`)

// table aligns rows of tab-ended cells: the first to the left, the rest to the right.
func (p *page) table(rows []string) {
	table := tabwriter.NewWriter(p, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, row := range rows {
		name, rest, _ := strings.Cut(row, "\t")
		fmt.Fprintf(table, "%-15s\t%s\n", name, rest)
	}
	_ = table.Flush() // It writes to memory.
}

// writeSummary prints the summary of each run.
func writeSummary(w io.Writer, runs []*analysis.Run) error {
	var p page
	for _, run := range runs {
		o := NewOverview(run)
		p.totals(o)
		p.latencies(o)
		p.bands(o)
		p.worst(o)
		p.linef("")
	}
	p.linef("Add --request ID to see one request.")
	_, err := p.WriteTo(w)
	return err
}

func (p *page) totals(o *Overview) {
	p.linef("%s: %s from %s", o.Label, human.Duration(o.Duration()), o.Start.UTC().Format("2006-01-02 15:04:05 MST"))
	row := func(name, text string) { p.paragraph(fmt.Sprintf("  %-15s", name), strings.Repeat(" ", 17), text) }
	if o.Summary.Requests > 0 {
		row("Requests", o.Total(o.Summary.Requests)+" ("+o.Endings()+")")
		row("Tokens", o.Total(o.PromptTokens)+" prompt, "+o.Total(o.OutputTokens)+" output")
	}
	if o.Preemptions > 0 {
		row("Preemptions", o.Total(o.Preemptions))
	}
	if o.Judged > 0 {
		row("Met the SLO", fmt.Sprintf("%s (%s of %s)", human.Percent(o.Met/o.Judged), o.Total(o.Met), o.Total(o.Judged)))
	}
	row("Wasted tokens", o.Waste())
	if notes := o.Notes(); len(notes) > 0 {
		p.paragraph("\n  ", "  ", strings.Join(notes, " "))
	}
}

func (p *page) latencies(o *Overview) {
	rows := []string{"\tp50\tp90\tp99\tmax\t"}
	for _, l := range o.Latencies() {
		if !l.Empty() {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t", strings.ToLower(l.Name), human.Duration(l.Quantile(0.5)),
				human.Duration(l.Quantile(0.9)), human.Duration(l.Quantile(0.99)), human.Duration(l.Max)))
		}
	}
	if len(rows) > 1 {
		p.linef("\nLatency")
		p.table(rows)
	}
}

func (p *page) bands(o *Overview) {
	all, slowest := &o.All, &o.Bands[len(o.Bands)-1]
	if all.Mean() == 0 {
		return
	}
	rows := []string{"\tslowest 1%\t\tall requests\t\t"}
	for part := range spans.Part(len(spans.Budget{})) {
		mean, share := all.Part(part)
		slow, slowShare := slowest.Part(part)
		if mean > 0 {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s", part,
				human.Duration(slow), human.Percent(slowShare), human.Duration(mean), human.Percent(share), bar(share)))
		}
	}
	p.linef("\nWhere the time went, for the mean request")
	p.table(append(rows, fmt.Sprintf("total\t%s\t\t%s\t", human.Duration(slowest.Mean()), human.Duration(all.Mean()))))
}

func bar(share float64) string {
	cells := int(math.Round(min(max(share, 0), 1) * shareWidth))
	return strings.TrimRight("  "+strings.Repeat("█", cells), " ")
}

func (p *page) worst(o *Overview) {
	entry := func(name, sentence string) {
		if len(name) > 10 {
			p.linef("  %s", name)
			p.paragraph("      ", "      ", sentence)
		} else {
			p.paragraph(fmt.Sprintf("  %-12s", name), strings.Repeat(" ", 14), sentence)
		}
	}
	for _, ranking := range o.Rankings(listed) {
		p.linef("\n%s", ranking.Title)
		for _, e := range ranking.Entries {
			entry(e.Name, e.Sentence)
		}
	}
	for i, culprit := range o.Culprits(listed) {
		if i == 0 {
			p.linef("\nWorst culprits")
		}
		entry(human.Text(culprit.ID), Blame(culprit))
	}
}

// writeRequests prints the explanation, waterfall and budget of each request.
func writeRequests(w io.Writer, runs []*analysis.Run) error {
	var p page
	for _, run := range runs {
		for _, r := range run.Requests {
			if p.Len() > 0 {
				p.linef("")
			}
			p.linef("Request %s on %s", human.Text(analysis.Name(r)), run.Label)
			p.paragraph("  ", "  ", Facts(r))
			p.linef("  trace %s\n", r.Span.TraceID)
			for _, sentence := range Sentences(run, r) {
				p.linef("  %s", sentence) // Not wrapped, so that grep finds it whole.
			}
			if analysis.Duration(r) > 0 {
				p.waterfall(r)
				p.budget(r)
			}
		}
	}
	_, err := p.WriteTo(w)
	return err
}

func (p *page) waterfall(r *spans.Request) {
	length := analysis.Duration(r)
	var rows []string
	add := func(name, ink string, start time.Time, d time.Duration) {
		column := func(d time.Duration) int {
			return int(math.Round(min(max(float64(d)/float64(length), 0), 1) * waterfallWidth))
		}
		offset := start.Sub(r.Arrived)
		from := column(offset)
		bar := strings.Repeat(ink, max(column(offset+d)-from, 0))
		if bar == "" {
			bar = "▏"
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t  %s%s", name, human.Duration(offset), human.Duration(d), strings.Repeat(" ", from), bar))
	}
	for _, s := range analysis.Segments(r) {
		add(s.Part.String(), "█", s.Start, s.End.Sub(s.Start))
	}
	for _, stage := range r.Stages {
		add(human.Text(stage.Name), "░", stage.Start, stage.Duration)
	}
	if gap := r.WorstGap; gap.Token > 0 && !gap.Ended.IsZero() {
		add("worst gap", "░", gap.Ended.Add(-gap.Duration), gap.Duration)
	}
	p.linef("\nWaterfall")
	p.table(slices.Insert(rows, 0, "\tstart\tlength\t"))
}

func (p *page) budget(r *spans.Request) {
	var rows []string
	length := analysis.Duration(r)
	for part, spent := range r.Budget.All() {
		if share := float64(spent) / float64(length); spent > 0 {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s", part, human.Duration(spent), human.Percent(share), bar(share)))
		}
	}
	p.linef("\nBudget")
	p.table(append(rows, "total\t"+human.Duration(length)+"\t"))
}
