package events

import (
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

// A Reader reads a recording.
type Reader struct {
	lines   *lines.Reader
	warn    func(error)
	started bool // an engine line has been read
	// warned holds the warnings given of unknown types.
	warned []string
}

// Open opens the recording at path, or standard input if path is "-". Faults
// that cost only their own line go to warn: a last line cut off by a crash,
// and the first line of each type that this release does not know.
func Open(path string, warn func(error)) (*Reader, error) {
	src, err := lines.Open(path, MaxLine)
	if err != nil {
		return nil, err
	}
	return &Reader{lines: src, warn: warn}, nil
}

// Next returns the next event, or io.EOF. The first is always an *Engine.
func (r *Reader) Next() (Event, error) {
	for {
		line, err := r.lines.Next()
		if errors.Is(err, io.EOF) {
			return nil, r.end(r.lines.Truncated())
		}
		if err != nil {
			return nil, err
		}
		event, err := Parse(line)
		switch {
		case r.started && errors.Is(err, ErrSyntax) && r.lines.Unterminated():
			return nil, r.end(true)
		case r.started && errors.Is(err, ErrUnknownType):
			if len(r.warned) < maxWarnings && !slices.Contains(r.warned, err.Error()) {
				r.warned = append(r.warned, err.Error())
				r.warn(r.Errorf("%w; lines of unknown types are skipped", err))
			}
			continue
		case err != nil:
			return nil, r.Errorf("%w", err)
		}
		if _, ok := event.(*Engine); !ok && !r.started {
			return nil, r.Errorf(`the first line must have type "engine"`)
		}
		r.started = true
		return event, nil
	}
}

func (r *Reader) end(cutOff bool) error {
	if !r.started {
		return fmt.Errorf("%s: no events: the file is empty", r.lines.Name())
	}
	if cutOff {
		r.warn(r.Errorf("the last line is cut off; the lines before it were read"))
	}
	return io.EOF
}

// Errorf returns an error of the form "file:line: cause" for the last event.
func (r *Reader) Errorf(format string, args ...any) error { return r.lines.Errorf(format, args...) }

// Close closes the file.
func (r *Reader) Close() error { return r.lines.Close() }
