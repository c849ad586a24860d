package explain

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	waterfallWidth, shareWidth = 56, 30
	// The first column of a table has names, of which a kernel's can fill lines.
	widestName = 48
)

type page struct{ human.Page }

// rowName is padded, so that the tables of one page line up.
func rowName(name string) string { return fmt.Sprintf("%-15s", human.Short(name, widestName)) }

func bar(share float64) string {
	return strings.Repeat("█", int(math.Round(min(max(share, 0), 1)*shareWidth)))
}

// shareRow has a name, a time, its share of a whole, and a bar that a remark follows.
func shareRow(name string, spent, whole time.Duration, remark string) []string {
	share := float64(spent) / float64(max(whole, 1))
	return []string{rowName(name), human.Duration(spent), human.Percent(share), join("  ", bar(share), remark)}
}

// requests adds the explanation, causes and waterfall of each request.
func (p *page) requests(runs []*analysis.Run, withBudget bool) {
	for _, run := range runs {
		for _, r := range run.All() {
			if p.Len() > 0 {
				p.Linef("")
			}
			p.request(run, r)
			if withBudget && r.Duration() > 0 {
				p.budget(r)
			}
		}
	}
}

// Request returns what is printed of one request.
func Request(run *analysis.Run, r *spans.Request) string {
	var p page
	p.request(run, r)
	return p.String()
}

func (p *page) request(run *analysis.Run, r *spans.Request) {
	p.Linef("Request %s on %s", human.Text(analysis.Name(r)), run.Label)
	p.Paragraph("  ", "  ", Facts(r))
	if r.Span.TraceID.IsValid() {
		p.Linef("  trace %s", r.Span.TraceID)
	}
	p.Linef("")
	for _, sentence := range Sentences(run, r) {
		p.Linef("  %s", sentence) // Not wrapped, so that grep finds it whole.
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
	var rows [][]string
	for _, d := range r.Causes {
		if !negligible(d.Time, r) {
			rows = append(rows, shareRow(string(d.Cause), d.Time, r.Duration(), join("  ", human.Text(d.Reason.Info().Phrase), owed(d))))
		}
	}
	p.Table("Causes", "lrrl", rows)
}

func (p *page) waterfall(r *spans.Request) {
	length := r.Duration()
	rows := [][]string{{"", "start", "length"}}
	add := func(name, ink string, start time.Time, d time.Duration) {
		column := func(d time.Duration) int {
			return int(math.Round(min(max(float64(d)/float64(length), 0), 1) * waterfallWidth))
		}
		offset := start.Sub(r.Arrived)
		from := column(offset)
		bar := cmp.Or(strings.Repeat(ink, max(column(offset+d)-from, 0)), "▏")
		rows = append(rows, []string{rowName(name), human.Duration(offset), human.Duration(d), strings.Repeat(" ", from) + bar})
	}
	for _, s := range analysis.Segments(r) {
		if took := s.End.Sub(s.Start); !negligible(took, r) {
			add(s.Part.String(), "█", s.Start, took)
		}
	}
	for _, stage := range r.Stages {
		add(stage.Name, "░", stage.Start, stage.Duration)
	}
	if gap := r.WorstGap; gap.Token > 0 && !gap.Ended.IsZero() {
		add("worst gap", "░", gap.Ended.Add(-gap.Duration), gap.Duration)
	}
	p.Table("Waterfall", "lrrl", rows)
}

func (p *page) budget(r *spans.Request) {
	var rows [][]string
	for part, spent := range r.Budget.All() {
		if spent > 0 {
			rows = append(rows, shareRow(part.String(), spent, r.Duration(), ""))
		}
	}
	p.Table("Budget", "lrrl", append(rows, []string{"total", human.Duration(r.Duration())}))
}
