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
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/process"
	"github.com/otelllm/otelllm-go/spans"
)

// window is how far back the figures look, and all that is fetched of the ring.
const window = 5 * time.Second

// A Board is one reading of a process.
type Board struct {
	address string
	read    time.Time
	took    time.Duration
	// engines are the runs that have not been closed.
	engines []*analysis.Run
	// open has the oldest first, and ended those of the window.
	open, ended []request
}

type request struct {
	*spans.Request
	run *analysis.Run
}

// is reports whether two records, from any readings, are of one request.
func (r request) is(other request) bool {
	return r.ID == other.ID && r.Arrived.Equal(other.Arrived) && r.Engine.Run == other.Engine.Run
}

// Read reads a process.
func Read(ctx context.Context, p *process.Process) (*Board, error) {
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
	b.took = time.Since(b.read)
	return b, nil
}

// Alarms has a sentence for each engine that has work and makes no progress.
func (b *Board) Alarms() (alarms []string) {
	for _, run := range b.engines {
		status, open := &run.Status.Value, &run.Stats.Open
		who := "The engine"
		if len(b.engines) > 1 {
			who += " " + run.Label
		}
		silence := fmt.Sprintf("for %s, with %s running and %s waiting.", human.Duration(status.Stalled), human.Count(open.Running), human.Count(open.Waiting))
		switch {
		case open.WaitingFor[spans.CauseStall].Value > 0 && status.Stalled > 0:
			// The engine's step model knows that no step takes so long.
			alarms = append(alarms, who+" has stopped stepping: no step "+silence)
		case status.Stalled < analysis.LongSilence || len(run.Open) == 0:
		case status.Steps > 0:
			alarms = append(alarms, who+" has stopped stepping, or is in a very long step: none has ended "+silence)
		default:
			alarms = append(alarms, who+" has stopped, or does not stream: no step and no output "+silence)
		}
	}
	return alarms
}

// Write prints the whole board.
func (b *Board) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, l := range slices.Concat(b.summary(), b.requestTable(b.open)) {
		fmt.Fprintln(out, l.text)
	}
	return out.Flush()
}

// An openLine has null for what is not known, or does not apply.
type openLine struct {
	ID     string       `json:"id"`
	State  string       `json:"state"`
	Age    float64      `json:"age_s"`
	Tenant *string      `json:"tenant"`
	Cause  *spans.Cause `json:"cause"`
	By     *string      `json:"by"`
	Model  string       `json:"model"`
	Engine string       `json:"engine"`
}

// WriteJSON prints a line for each open request.
func (b *Board) WriteJSON(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, r := range b.open {
		holdup := analysis.Holdup(r.Request)
		err := human.WriteJSONLine(out, openLine{
			ID: analysis.Name(r.Request), State: analysis.State(r.Request), Age: float64(r.Duration()) / 1e9,
			Tenant: orNull(r.Tenant), Cause: orNull(holdup.Cause), By: orNull(holdup.By), Model: r.Engine.Model, Engine: r.Engine.Name,
		})
		if err != nil {
			return err
		}
	}
	return out.Flush()
}

func orNull[T ~string](text T) *T {
	if text == "" {
		return nil
	}
	return &text
}
