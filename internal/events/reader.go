package events

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tidwall/gjson"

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
	types   Types
	warn    func(error)
	started bool // a first line has been read
	// warned holds the unknown types that have been named.
	warned []string
}

// Open opens the file at path, or standard input if path is "-". Two things that
// are no fault of the writer's go to warn: a last line cut off by a crash, and
// the first line of each type that this release does not know.
func Open(path string, types Types, warn func(error)) (*Reader, error) {
	src, err := lines.Open(path, MaxLine)
	if err != nil {
		return nil, err
	}
	return &Reader{lines: src, types: types, warn: warn}, nil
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
		line.Event, line.Fault = Parse(text, r.types)
		switch line.Event.(type) {
		case *Engine, *Recap:
			r.started = true
		}
		switch {
		case !r.started:
			return line, line.Locate(cmp.Or(line.Fault, errors.New(`the first line must have type "engine"`)))
		case errors.Is(line.Fault, ErrSyntax) && r.lines.Unterminated():
			return line, r.end(cmp.Or(r.lines.Damage(), errCutOff))
		case !errors.Is(line.Fault, ErrUnknownType):
			return line, nil
		}
		if lineType := gjson.GetBytes(text, "type").Str; len(r.warned) < maxWarnings && !slices.Contains(r.warned, lineType) {
			r.warned = append(r.warned, lineType)
			r.warn(line.Locate(fmt.Errorf("%w; lines of unknown types are skipped", line.Fault)))
		}
	}
}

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
