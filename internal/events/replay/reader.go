package replay

import (
	"errors"
	"fmt"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/text/lines"
	"github.com/otelllm/otelllm-go/spans"
)

// DropBad is the reason for which a line that is wrong, in whole or in part, is counted.
const DropBad = string(spans.LossBadEvent)

// A Line is an event on its way to a player, and where it was read.
type Line struct {
	// Event is nil if nothing of the line can be used.
	Event events.Event
	// Fault is the first thing that is wrong with the line, if any.
	Fault error
	// Source and Number name the file and the line, whose length is size.
	Source       string
	Number, size int

	stream *Stream
	kind   *kind
	// start and end are the event's own times, to which shift is added.
	start, end, shift time.Duration
	jump              jump
}

func (l *Line) locate(err error) error { return fmt.Errorf("%s:%d: %w", l.Source, l.Number, err) }

// refuse counts the line as dropped, in whole or in part.
func (l *Line) refuse(cause error) {
	reason := DropBad
	if errors.Is(cause, errLate) {
		reason = "late_event"
	} else if errors.Is(cause, errTooManyOpen) {
		reason = string(spans.LossOpenRequests)
	}
	l.stream.tel.Dropped(reason, 1)
	l.stream.complain(*l, cause)
}

// A Reader reads the lines of a file or a connection.
type Reader struct {
	src    *lines.Reader
	parser events.Parser
	line   Line
	// Text is the last line as it was written, and is valid until the next.
	Text []byte
}

// NewReader returns a reader of src, whose limit should be [events.MaxLine].
func NewReader(src *lines.Reader) *Reader {
	return &Reader{src: src, parser: events.Parser{Types: Types}}
}

// Next returns the next line, which may be a bad one and is valid until the next call, or io.EOF.
func (r *Reader) Next() (l *Line, err error) {
	r.Text, err = r.src.Next()
	r.line = Line{Source: r.src.Name(), Number: r.src.Line(), size: len(r.Text)}
	l = &r.line
	if err == nil {
		l.Event, l.Fault = r.parser.Parse(r.Text)
	} else if errors.Is(err, lines.ErrTooLong) {
		l.Fault, err = errors.Unwrap(err), nil
	}
	return l, err
}

// CutOff reports whether the last line has its fault because the input ended within it.
func (r *Reader) CutOff(fault error) bool {
	return r.src.Unterminated() && errors.Is(fault, events.ErrSyntax)
}
