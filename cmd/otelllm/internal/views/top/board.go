// Package top shows what a running process's engines are doing now, once or on a
// screen that follows them. All its text is safe to print.
package top

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/findings"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/process"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/views/explain"
	"github.com/otelllm/otelllm-go/spans"
)

// window is how far back the figures look.
const window = 5 * time.Second

// The findings look further back, which costs the process more, so they are renewed less often.
const findingsWindow, findingsRenewal = 2 * time.Minute, 30 * time.Second

// A Board is one reading of a process.
type Board struct {
	address string
	read    time.Time
	took    time.Duration
	// engines are the runs that have not been closed.
	engines []*analysis.Run
	// open has the oldest first, and ended those of the window.
	open, ended []request
	// hangs are as of this reading, and findings as of the time diagnosed.
	hangs, findings []string
	diagnosed       time.Time
}

type request struct {
	*spans.Request
	run *analysis.Run
}

// is reports whether two records, from any readings, are of one request.
func (r request) is(other request) bool {
	return r.ID == other.ID && r.Arrived.Equal(other.Arrived) && r.Engine.Run == other.Engine.Run
}

// Read reads a process. It keeps the findings of the last board, if that is not nil and
// they are recent.
func Read(ctx context.Context, p *process.Process, last *Board) (*Board, error) {
	b := &Board{address: p.String(), read: time.Now()}
	runs, err := analysis.Read(ctx, p.Latest(window), analysis.Options{Idle: true})
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if run.Status.Known {
			b.engines = append(b.engines, run)
		}
		for _, r := range run.Open {
			b.open = append(b.open, request{r, run})
		}
		for _, r := range run.Requests {
			b.ended = append(b.ended, request{r, run})
		}
	}
	slices.SortFunc(b.engines, func(a, b *analysis.Run) int { return a.Status.Value.Started.Compare(b.Status.Value.Started) })
	slices.SortStableFunc(b.open, func(a, b request) int { return a.Arrived.Compare(b.Arrived) })
	b.hangs, b.took = diagnose(b.engines, true), time.Since(b.read)
	if last != nil && b.read.Sub(last.diagnosed) < findingsRenewal {
		b.findings, b.diagnosed = last.findings, last.diagnosed
		return b, nil
	}
	runs, err = analysis.Read(ctx, p.Latest(findingsWindow), analysis.Options{})
	b.findings, b.diagnosed = diagnose(runs, false), b.read
	return b, err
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

// Alarms has a sentence if an engine has work and makes no progress.
func (b *Board) Alarms() []string { return b.hangs }

// Write prints the whole board.
func (b *Board) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, l := range slices.Concat(b.summary(), b.requestTable(b.open)) {
		fmt.Fprintln(out, l.text)
	}
	return out.Flush()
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
