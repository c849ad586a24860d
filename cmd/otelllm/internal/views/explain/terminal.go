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
	"unicode/utf8"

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
	// The first column of a table has names, of which a kernel's can fill lines.
	nameWidth, widestName = 15, 48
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
	width := nameWidth
	for _, row := range rows {
		name, _, _ := strings.Cut(row, "\t")
		width = max(width, min(utf8.RuneCountInString(name), widestName))
	}
	for _, row := range rows {
		name, rest, _ := strings.Cut(row, "\t")
		if runes := []rune(name); len(runes) > width {
			name = string(runes[:width-1]) + "…"
		}
		fmt.Fprintf(table, "%-*s\t%s\n", width, name, rest)
	}
	_ = table.Flush() // It writes to memory.
}

func bar(share float64) string {
	cells := int(math.Round(min(max(share, 0), 1) * shareWidth))
	return strings.TrimRight("  "+strings.Repeat("█", cells), " ")
}

// writeRequests prints the explanation, causes and waterfall of each request.
func writeRequests(w io.Writer, runs []*analysis.Run, withBudget bool) error {
	var p page
	for _, run := range runs {
		for _, r := range run.All() {
			if p.Len() > 0 {
				p.linef("")
			}
			p.request(run, r)
			if withBudget && r.Duration() > 0 {
				p.budget(r)
			}
		}
	}
	_, err := p.WriteTo(w)
	return err
}

// Request returns what is printed of one request.
func Request(run *analysis.Run, r *spans.Request) string {
	var p page
	p.request(run, r)
	return p.String()
}

func (p *page) request(run *analysis.Run, r *spans.Request) {
	p.linef("Request %s on %s", human.Text(analysis.Name(r)), run.Label)
	p.paragraph("  ", "  ", Facts(r))
	if r.Span.TraceID.IsValid() {
		p.linef("  trace %s", r.Span.TraceID)
	}
	p.linef("")
	for _, sentence := range Sentences(run, r) {
		p.linef("  %s", sentence) // Not wrapped, so that grep finds it whole.
	}
	if r.Duration() > 0 {
		p.delays(r)
		p.waterfall(r)
	}
}

func negligible(part time.Duration, r *spans.Request) bool {
	return part < time.Millisecond && part < r.Duration()/100
}

func (p *page) delays(r *spans.Request) {
	if len(r.Causes) == 0 {
		return
	}
	var rows []string
	for _, d := range r.Causes {
		share := float64(d.Time) / float64(r.Duration())
		if negligible(d.Time, r) {
			continue
		}
		row := human.Text(string(d.Cause)) + "\t" + portion(d.Time, share) + bar(share)
		if d.Reason != "" {
			row += "  " + human.Text(d.Reason.Info().Phrase)
		}
		if d.By != "" {
			row += "  " + owed(d)
		}
		rows = append(rows, row)
	}
	p.linef("\nCauses")
	p.table(rows)
}

func (p *page) waterfall(r *spans.Request) {
	length := r.Duration()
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
		if took := s.End.Sub(s.Start); !negligible(took, r) {
			add(s.Part.String(), "█", s.Start, took)
		}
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
	length := r.Duration()
	for part, spent := range r.Budget.All() {
		if share := float64(spent) / float64(length); spent > 0 {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s", part, human.Duration(spent), human.Percent(share), bar(share)))
		}
	}
	p.linef("\nBudget")
	p.table(append(rows, "total\t"+human.Duration(length)+"\t"))
}
