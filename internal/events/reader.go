package events

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/otelllm/otelllm-go/internal/text/lines"
)

// MaxLine is the most bytes that a line may hold: a step of 100,000 rows fits.
const MaxLine = 16 << 20

// maxWarnings bounds the unknown types that are named.
const maxWarnings = 10

var errCutOff = errors.New("the last line is cut off")

// A Line is an event, and where it was read.
type Line struct {
	// Event is nil if nothing of the line can be used.
	Event Event
	// Fault is the first thing that is wrong with the line, if any.
	Fault error
	// Source and Number name the file and the line.
	Source string
	Number int
	// Size is the line's length in bytes.
	Size int
}

// Locate puts the file and the line before err.
func (l Line) Locate(err error) error { return fmt.Errorf("%s:%d: %w", l.Source, l.Number, err) }

// A Reader reads one file of a recording.
type Reader struct {
	lines   *lines.Reader
	warn    func(error)
	started bool // a first line has been read
	// later holds the open streams whose format is not 1.
	later map[int]int
	// warned holds the warnings given of unknown types.
	warned []string
}

// Open opens the file at path, or standard input if path is "-". Two things that
// are no fault of the writer's go to warn: a last line cut off by a crash, and
// the first line of each type that this release does not know.
func Open(path string, warn func(error)) (*Reader, error) {
	src, err := lines.Open(path, MaxLine)
	if err != nil {
		return nil, err
	}
	return &Reader{lines: src, warn: warn, later: map[int]int{}}, nil
}

// Next returns the next line, which may be a bad one, or io.EOF. The first is
// always an *Engine or a *Recap.
func (r *Reader) Next() (Line, error) {
	for {
		text, err := r.lines.Next()
		line := Line{Source: r.lines.Name(), Number: r.lines.Line(), Size: len(text)}
		switch {
		case errors.Is(err, io.EOF):
			return line, r.end(r.lines.Damage())
		case r.started && errors.Is(err, lines.ErrTooLong):
			line.Fault = errors.Unwrap(err)
			return line, nil
		case err != nil:
			return line, err
		}
		line.Event, line.Fault = Parse(text, r.formatOf)
		switch e := line.Event.(type) {
		case *Engine:
			r.started = true
			if delete(r.later, e.Stream); e.Format > 1 {
				r.later[e.Stream] = e.Format
			}
		case *Recap:
			r.started = true
		case *Close:
			delete(r.later, e.Stream)
		}
		switch {
		case !r.started:
			return line, line.Locate(cmp.Or(line.Fault, errors.New(`the first line must have type "engine"`)))
		case errors.Is(line.Fault, ErrSyntax) && r.lines.Unterminated():
			return line, r.end(cmp.Or(r.lines.Damage(), errCutOff))
		case !errors.Is(line.Fault, ErrUnknownType):
			return line, nil
		case len(r.warned) < maxWarnings && !slices.Contains(r.warned, line.Fault.Error()):
			r.warned = append(r.warned, line.Fault.Error())
			r.warn(line.Locate(fmt.Errorf("%w; lines of unknown types are skipped", line.Fault)))
		}
	}
}

func (r *Reader) formatOf(stream int) int { return max(r.later[stream], 1) }

func (r *Reader) end(damage error) error {
	if !r.started {
		return fmt.Errorf("%s: no events: the file is empty", r.lines.Name())
	}
	if damage != nil {
		r.warn(r.lines.Errorf("%w; the lines before it were read", damage))
	}
	return io.EOF
}

// Close closes the file.
func (r *Reader) Close() error { return r.lines.Close() }
