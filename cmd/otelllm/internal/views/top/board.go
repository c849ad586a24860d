// Package top shows what running engines are doing now, once or on a screen that
// follows them. All its text is safe to print.
package top

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/findings"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/process"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

// window is how far back the figures look.
const window = 5 * time.Second

// The findings look further back, which costs the process more, so they are renewed less often.
const findingsWindow, findingsRenewal = 2 * time.Minute, 30 * time.Second

// A Board is one reading of a process, or of the processes that are writing a history.
type Board struct {
	Source sources.Source
	Name   string

	read time.Time
	// Engines are the runs that have not been closed.
	Engines []*analysis.Run
	// open has the oldest first.
	open []request
	// Alarms tell of engines that have work and make no progress. They are as of this
	// reading, and findings as of the time diagnosed.
	Alarms, findings []string
	diagnosed        time.Time
}

type request struct {
	*spans.Request
	run *analysis.Run
}

// Read reads the source of the last board, which needs no more than that and its name.
// It keeps that board's findings if they are recent.
func Read(ctx context.Context, last *Board) (*Board, error) {
	b := &Board{Source: last.Source, Name: last.Name, read: time.Now(), findings: last.findings, diagnosed: last.diagnosed}
	runs, err := b.latest(ctx, window)
	if err != nil {
		return nil, err
	}
	b.Engines = slices.DeleteFunc(runs, func(run *analysis.Run) bool { return !run.Status.Known })
	slices.SortFunc(b.Engines, func(a, b *analysis.Run) int { return a.Status.Value.Started.Compare(b.Status.Value.Started) })
	for _, run := range b.Engines {
		for _, r := range run.Open {
			b.open = append(b.open, request{r, run})
		}
	}
	slices.SortStableFunc(b.open, func(a, b request) int { return a.Arrived.Compare(b.Arrived) })
	b.Alarms = diagnose(b.Engines, true)
	if b.read.Sub(b.diagnosed) >= findingsRenewal {
		runs, err = b.latest(ctx, findingsWindow)
		b.findings, b.diagnosed = diagnose(runs, false), b.read
	}
	return b, err
}

// latest reads what is open, and what has ended within a time. There may be nothing.
func (b *Board) latest(ctx context.Context, within time.Duration) ([]*analysis.Run, error) {
	if p, ok := b.Source.(*process.Process); ok {
		return analysis.Read(ctx, p.Latest(within), analysis.Options{Idle: true})
	}
	return analysis.Read(ctx, b.Source, analysis.Options{Idle: true, Filter: sources.Filter{Since: b.read.Add(-within)}})
}

// find returns a request's record in this reading.
func (b *Board) find(wanted request) (found request, ok bool) {
	for _, run := range b.Engines {
		for _, r := range run.All() {
			if r.Identity() == wanted.Identity() {
				return request{r, run}, true
			}
		}
	}
	return wanted, false
}

// diagnose words either the hangs of some runs, or all their other findings.
func diagnose(runs []*analysis.Run, hangs bool) (sentences []string) {
	o := explain.Overview{Group: analysis.NewGroup(runs...)}
	for _, f := range findings.Diagnose(runs).Of(runs...).Findings {
		if hangs == (f.Kind == findings.Hang) {
			sentences = append(sentences, o.Title(&f)+": "+f.Summary)
		}
	}
	return sentences
}

// Write prints the whole board.
func (b *Board) Write(w io.Writer) error {
	_, err := io.WriteString(w, strings.Join(slices.Concat([]string{b.title()}, b.Alarms, b.summary(), b.requestTable(b.open)), "\n")+"\n")
	return err
}

// WriteJSON prints a line for each open request, with null for what is not known.
func (b *Board) WriteJSON(w io.Writer) error {
	for _, r := range b.open {
		holdup := analysis.Holdup(r.Request)
		err := human.Object{
			{"id", analysis.Name(r.Request)}, {"state", analysis.State(r.Request)}, {"age_s", r.Duration()}, {"tenant", human.OrNull(r.Tenant)},
			{"cause", human.OrNull(holdup.Cause)}, {"by", human.OrNull(holdup.By)},
			{"model", r.Engine.Model}, {"engine", r.Engine.Name}, {"host", human.OrNull(r.run.Host)},
			{"reason", human.OrNull(holdup.Reason)}, {"where", human.IfSet(holdup.Where)},
		}.WriteLine(w)
		if err != nil {
			return err
		}
	}
	return nil
}
