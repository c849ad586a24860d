package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const (
	// maxWarnings bounds the bad lines that are named.
	maxWarnings = 10
	// An engine's own file is refused if more than one line in this many cannot be played.
	linesPerUnplayable = 10
)

// A Summary says what was played.
type Summary struct {
	Requests, Steps int
	// End is the time of the last event.
	End time.Time
}

// File plays the recording at path, after the files that were rotated from it.
// It leaves the engines that it does not close open as of their last events.
// Faults that cost only their own line go to warn.
func File(ctx context.Context, tel *setup.Telemetry, path string, warn func(error)) (Summary, error) {
	r := recording{session: NewSession(tel), warn: warn}
	for name := range rotate.Files(path) {
		if err := r.read(ctx, name, name != path); err != nil {
			return r.Summary, err
		}
	}
	if r.lines == 0 {
		return r.Summary, fmt.Errorf("%s: no events", path)
	}
	r.session.flush()
	r.End = r.session.end
	if r.unplayable*linesPerUnplayable > r.lines {
		return r.Summary, fmt.Errorf("%w (%d of %d lines cannot be played)", r.firstUnplayable, r.unplayable, r.lines)
	}
	if r.bad > maxWarnings {
		warn(fmt.Errorf("%d lines in all were left out, in whole or in part", r.bad))
	}
	return r.Summary, nil
}

// A recording gives the lines of one or more files to a session.
type recording struct {
	Summary
	session *Session
	warn    func(error)

	lines, bad, unplayable int
	firstUnplayable        error
	// byIngest is true once a line has shown that ingest made the recording.
	byIngest bool

	// recap is the number of the run's last recap, and recapLeft how many of its lines
	// are yet to be read. recapped is nil if those are skipped, and otherwise holds
	// the streams that they have named.
	recap, recapLeft int
	recapped         map[int64]bool
}

func (r *recording) read(ctx context.Context, path string, rotated bool) error {
	reader, err := events.Open(path, Types, r.warn)
	if err != nil {
		return err
	}
	defer reader.Close()
	r.recapLeft = 0
	for first := true; ctx.Err() == nil; first = false {
		l, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && first && rotated: // it may be another's, with a name like ours
			r.warn(fmt.Errorf("%w; the file was left out", err))
			return nil
		case err != nil:
			return err
		}
		if _, newRun := l.Event.(*events.Engine); newRun && first {
			r.closeAllBut(nil)
			r.recap = 0
		}
		if err := r.take(l); err != nil {
			return l.Locate(err)
		}
	}
	return context.Cause(ctx)
}

func (r *recording) take(l events.Line) (err error) {
	r.lines++
	recap, isRecap := l.Event.(*events.Recap)
	switch {
	case isRecap:
		r.beginRecap(l, recap)
	case r.recapLeft == 0:
		return r.play(l)
	default:
		r.recapLeft--
		if r.recapped != nil {
			err = r.playRecap(l)
		}
	}
	if r.recapLeft == 0 && r.recapped != nil {
		r.closeAllBut(r.recapped)
	}
	return err
}

func (r *recording) beginRecap(l events.Line, e *events.Recap) {
	follows := r.lines > 1 && e.Number == r.recap+1
	r.recap, r.recapLeft, r.recapped, r.byIngest = e.Number, e.Lines, nil, true
	switch {
	case e.Missing > 0:
		r.session.tel.Dropped(dropLost, e.Missing)
		r.warn(l.Locate(fmt.Errorf("the recording has a hole here: ingest could not write %d lines", e.Missing)))
	case follows:
		return
	case r.lines > 1:
		r.warn(l.Locate(errors.New("the recording has a hole here: an earlier part of it is missing")))
	}
	r.recapped = map[int64]bool{}
	r.session.forget()
}

// playRecap plays a line of a recap that has news.
func (r *recording) playRecap(l events.Line) error {
	if header, ok := l.Event.(*events.Engine); ok {
		r.recapped[header.Stream] = true
		if open := r.session.streams[header.Stream]; open != nil && sameProcess(open.header, header) {
			return nil
		}
	}
	return r.play(l)
}

func sameProcess(a, b *events.Engine) bool {
	return a.Model == b.Model && a.Engine == b.Engine && a.Group == b.Group && a.Role == b.Role &&
		a.WallOrigin != nil && b.WallOrigin != nil && (*a.WallOrigin-*b.WallOrigin).Duration().Abs() < time.Millisecond
}

func (r *recording) play(l events.Line) error {
	if l.Event == nil {
		r.refuse(l, l.Fault)
		return nil
	}
	id := l.Event.Head().Stream
	stream := r.session.streams[id]
	if header, ok := l.Event.(*events.Engine); ok {
		r.byIngest = r.byIngest || id > 0 && header.WallOrigin != nil
		if stream != nil {
			closeUntimed(stream) // the engine has restarted
		} else if len(r.session.streams) >= MaxStreams {
			return fmt.Errorf("more than %d streams are open at once", MaxStreams)
		}
		r.session.Open(id, header, r.complain)
		if l.Fault != nil {
			r.refuse(l, l.Fault)
		}
		return nil
	}
	if stream == nil || stream.closed {
		r.refuse(l, fmt.Errorf(`stream %d is not open: an "engine" line must come first`, id))
		return nil
	}
	switch l.Event.(type) {
	case *events.Arrive:
		if stream.schedules() {
			r.Requests++
		}
	case *events.Step:
		r.Steps++
	}
	stream.Take(l)
	return nil
}

func (r *recording) closeAllBut(keep map[int64]bool) {
	for _, stream := range r.session.inOrder() {
		if !keep[stream.id] {
			closeUntimed(stream)
		}
	}
}

// closeUntimed closes a stream as of its last line.
func closeUntimed(stream *Stream) {
	if !stream.closed {
		e := &events.Close{Instant: instant("close", 0)}
		events.Untime(e)
		stream.Take(events.Line{Event: e})
	}
}

func (r *recording) refuse(l events.Line, cause error) {
	r.session.tel.Dropped(DropBad, 1)
	r.complain(l, cause)
}

func (r *recording) complain(l events.Line, cause error) {
	if _, ok := errors.AsType[Notice](cause); ok {
		r.warn(l.Locate(cause))
		return
	}
	r.bad++
	if r.bad <= maxWarnings {
		r.warn(l.Locate(cause))
	}
	// What ingest has played live must replay, however poor it is.
	partly := l.Event != nil && errors.Is(cause, l.Fault) || errors.Is(cause, errWrongTime) || errors.Is(cause, errLate)
	if !partly && !r.byIngest {
		r.unplayable++
		r.firstUnplayable = cmp.Or(r.firstUnplayable, l.Locate(cause))
	}
}
