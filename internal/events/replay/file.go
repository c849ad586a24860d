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
	"github.com/otelllm/otelllm-go/internal/text/lines"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const (
	// maxWarnings bounds the bad lines that are named, and the unknown types.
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
	r := recording{Session: NewSession(tel), warn: warn, unknown: map[string]bool{}}
	for name := range rotate.Files(path) {
		if err := r.read(ctx, name, name != path); err != nil {
			return r.Summary, err
		}
	}
	r.flush()
	r.End = r.end
	switch {
	case r.lines == 0:
		return r.Summary, fmt.Errorf("%s: no events", path)
	case r.unplayable*linesPerUnplayable > r.lines:
		return r.Summary, fmt.Errorf("%w (%d of %d lines cannot be played)", r.firstUnplayable, r.unplayable, r.lines)
	case r.bad > maxWarnings:
		warn(fmt.Errorf("%d lines in all were left out, in whole or in part", r.bad))
	}
	return r.Summary, nil
}

// A recording gives the lines of one or more files to a session.
type recording struct {
	Summary
	*Session
	warn func(error)

	lines, bad, unplayable int
	firstUnplayable        error
	// unknown holds the warnings that were given of unknown types.
	unknown map[string]bool
	// byIngest is true once a line has shown that ingest made the recording.
	byIngest bool

	// recap is the number of the run's last recap, and recapLeft how many of its lines
	// are yet to be read. recapped is nil if those are skipped, and otherwise holds
	// the streams that they have named.
	recap, recapLeft int
	recapped         map[int64]bool
}

func (r *recording) read(ctx context.Context, path string, rotated bool) error {
	src, err := lines.Open(path, events.MaxLine)
	if err != nil {
		return err
	}
	defer src.Close()
	reader := NewReader(src)
	l, err := r.begin(reader)
	if err != nil && rotated { // it may be another's, with a name like ours
		r.warn(fmt.Errorf("%w; the file was left out", err))
		return nil
	}
	for ; err == nil && !reader.CutOff(l.Fault); l, err = reader.Next() {
		if err := cmp.Or(context.Cause(ctx), r.take(l)); err != nil {
			return err
		}
	}
	damage := src.Damage()
	if err == nil {
		damage = cmp.Or(damage, errors.New("the last line is cut off"))
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	if damage != nil {
		r.warn(src.Errorf("%w; the lines before it were read", damage))
	}
	return nil
}

// begin returns a file's first line, which starts a new run or goes on with a recap.
func (r *recording) begin(reader *Reader) (*Line, error) {
	l, err := reader.Next()
	switch _, isEngine := l.Event.(*events.Engine); {
	case errors.Is(err, io.EOF):
		return l, fmt.Errorf("%s: no events: the file is empty", l.Source)
	case err != nil:
		return l, err
	case isEngine:
		r.closeAllBut(nil)
		r.recap, r.recapLeft = 0, 0
	case l.Event == nil || !l.is("recap"):
		return l, l.locate(cmp.Or(l.Fault, errors.New(`the first line must have type "engine"`)))
	}
	return l, nil
}

func (r *recording) take(l *Line) (err error) {
	if errors.Is(l.Fault, events.ErrUnknownType) {
		if warning := l.Fault.Error(); len(r.unknown) < maxWarnings && !r.unknown[warning] {
			r.unknown[warning] = true
			r.warn(l.locate(fmt.Errorf("%s; lines of unknown types are skipped", warning)))
		}
		return nil
	}
	r.lines++
	switch recap, isRecap := l.Event.(*events.Recap); {
	case isRecap:
		r.beginRecap(l, recap)
	case r.recapLeft == 0:
		return r.play(l)
	default:
		r.recapLeft--
		if r.recapped != nil && !r.resumes(l.Event) {
			err = r.play(l)
		}
	}
	if r.recapLeft == 0 && r.recapped != nil {
		r.closeAllBut(r.recapped)
	}
	return err
}

func (r *recording) beginRecap(l *Line, e *events.Recap) {
	follows := r.lines > 1 && e.Number == r.recap+1
	r.recap, r.recapLeft, r.recapped, r.byIngest = e.Number, e.Lines, nil, true
	switch {
	case e.Missing > 0:
		r.tel.Dropped(dropLost, e.Missing)
		r.warn(l.locate(fmt.Errorf("the recording has a hole here: ingest could not write %d lines", e.Missing)))
	case follows:
		return
	case r.lines > 1:
		r.warn(l.locate(errors.New("the recording has a hole here: an earlier part of it is missing")))
	}
	r.recapped = map[int64]bool{}
	r.forget()
}

// resumes reports whether a line of a recap is the engine line of a process that is open already.
func (r *recording) resumes(event events.Event) bool {
	now, ok := event.(*events.Engine)
	if !ok {
		return false
	}
	r.recapped[now.Stream] = true
	stream := r.streams[now.Stream]
	if stream == nil {
		return false
	}
	was := stream.header
	return was.Model == now.Model && was.Engine == now.Engine && was.Group == now.Group && was.Role == now.Role &&
		was.WallOrigin != nil && now.WallOrigin != nil && (*was.WallOrigin-*now.WallOrigin).Duration().Abs() < time.Millisecond
}

func (r *recording) play(l *Line) error {
	if l.Event == nil {
		r.refuse(l, l.Fault)
		return nil
	}
	id := l.Event.Head().Stream
	stream := r.streams[id]
	switch header, isEngine := l.Event.(*events.Engine); {
	case isEngine:
		r.byIngest = r.byIngest || id > 0 && header.WallOrigin != nil
		if stream != nil {
			stream.closeUntimed() // the engine has restarted
		} else if len(r.streams) >= MaxStreams {
			return l.locate(fmt.Errorf("more than %d streams are open at once", MaxStreams))
		}
		r.Open(header, r.complain)
		if l.Fault != nil {
			r.refuse(l, l.Fault)
		}
	case stream == nil || stream.closed:
		r.refuse(l, fmt.Errorf(`stream %d is not open: an "engine" line must come first`, id))
	default:
		if l.is("step") {
			r.Steps++
		} else if l.is("arrive") && stream.schedules() {
			r.Requests++
		}
		stream.Take(l)
	}
	return nil
}

func (r *recording) closeAllBut(keep map[int64]bool) {
	for _, stream := range inOrder(r.streams) {
		if !keep[stream.header.Stream] {
			stream.closeUntimed()
		}
	}
}

// closeUntimed closes a stream as of its last line.
func (s *Stream) closeUntimed() {
	if !s.closed {
		s.Take(&Line{Event: &events.Close{Header: events.Header{Type: "close", Untimed: true}}})
	}
}

func (r *recording) refuse(l *Line, cause error) {
	r.tel.Dropped(DropBad, 1)
	r.complain(*l, cause)
}

func (r *recording) complain(l Line, cause error) {
	if _, ok := errors.AsType[Notice](cause); ok {
		r.warn(l.locate(cause))
		return
	}
	r.bad++
	if r.bad <= maxWarnings {
		r.warn(l.locate(cause))
	}
	// What ingest has played live must replay, however poor it is.
	partly := l.Event != nil && errors.Is(cause, l.Fault) || errors.Is(cause, errWrongTime) || errors.Is(cause, errLate)
	if !partly && !r.byIngest {
		r.unplayable++
		r.firstUnplayable = cmp.Or(r.firstUnplayable, l.locate(cause))
	}
}
