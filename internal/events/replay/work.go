package replay

import (
	"fmt"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
)

// maxWorkBytes bounds the workers' lines that wait for their steps.
const maxWorkBytes = 64 << 20

// A workInbox holds what a group's workers have said, until their steps are played.
type workInbox struct {
	lines map[stepKey][]Line
	bytes int
	// played has each engine's last step that has a number.
	played  map[events.Label]playedStep
	sweptAt time.Duration
}

type stepKey struct {
	engine events.Label
	number int64
}

type playedStep struct {
	number     int64
	start, end events.Seconds
}

func newWorkInbox() workInbox {
	return workInbox{lines: map[stepKey][]Line{}, played: map[events.Label]playedStep{}}
}

func (w *workInbox) take(l *Line, e *events.Work) {
	key := stepKey{l.stream.header.Engine, *e.Step}
	switch last, ok := w.played[key.engine]; {
	case ok && *e.Step <= last.number && e.T <= last.end:
		l.refuse(fmt.Errorf("step %d: %w", *e.Step, errLate))
	case w.bytes+l.size > maxWorkBytes:
		l.refuse(fmt.Errorf("step %d: more than %d MiB of work waits for its steps", *e.Step, maxWorkBytes>>20))
	default:
		w.lines[key], w.bytes = append(w.lines[key], *l), w.bytes+l.size
	}
}

// of returns the lines for a step that is being played.
func (w *workInbox) of(engine events.Label, e *events.Step) []Line {
	w.played[engine] = playedStep{*e.Number, e.Start, e.End}
	return w.remove(stepKey{engine, *e.Number})
}

func (w *workInbox) remove(key stepKey) []Line {
	work := w.lines[key]
	delete(w.lines, key)
	for _, l := range work {
		w.bytes -= l.size
	}
	return work
}

// sweep lets go, once a second, of the work that a later step has overtaken.
func (w *workInbox) sweep(now time.Duration) {
	if (now - w.sweptAt).Abs() >= time.Second {
		w.sweptAt = now
		w.drop(func(l Line) bool {
			last, ok := w.played[l.stream.header.Engine]
			return ok && l.end < last.start.Duration()-Wait || now-l.end > idleLimit
		})
	}
}

func (w *workInbox) drop(stale func(Line) bool) {
	for key, work := range w.lines {
		if stale(work[0]) {
			for _, l := range w.remove(key) {
				l.refuse(fmt.Errorf("step %d: %w, or the scheduler has no such step", key.number, errLate))
			}
		}
	}
}
