package tracefile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
)

const (
	// maxNamed bounds the faults of a file that have a warning of their own.
	maxNamed = 10
	// maxLinesInDoubt is how many bad lines may come before the first span.
	maxLinesInDoubt = 1000
)

// A loss is what a fault cost.
type loss int

const (
	lostLine loss = iota
	lostSpan
	lostField
)

var lossWords = [...]struct{ noun, consequence string }{
	lostLine:  {"damaged line", "only its whole spans were read"},
	lostSpan:  {"bad span", "the span was left out"},
	lostField: {"bad field", "the field was left out"},
}

type fault struct {
	loss
	line  int
	cause error
}

// A lossReport names a file's first faults, and counts all.
type lossReport struct {
	name   string
	first  fault
	named  []error
	counts [len(lossWords)]int
	// damage is what was wrong with the compression.
	damage error
}

func (r *lossReport) add(f fault) {
	if r.first.cause == nil {
		r.first = f
	}
	if r.counts[f.loss]++; len(r.named) < maxNamed {
		r.named = append(r.named, fmt.Errorf("%s:%d: %w; %s", r.name, f.line, f.cause, lossWords[f.loss].consequence))
	}
}

// addLongLine takes an error that names its place.
func (r *lossReport) addLongLine(err error) {
	if r.counts[lostLine]++; len(r.named) < maxNamed {
		r.named = append(r.named, fmt.Errorf("%w; the line was left out", err))
	}
}

// isWrongKind reports whether the first fault is one that no crash explains.
func (r *lossReport) isWrongKind() bool {
	return r.first.cause != nil && r.damage == nil && !errors.Is(r.first.cause, errCutOff) && !errors.Is(r.first.cause, errResumed)
}

func (r *lossReport) asWrongKind() error {
	return fmt.Errorf("%s:%d: %w; traces must be OTLP JSON, or a trace from Jaeger's or Tempo's API", r.name, r.first.line, r.first.cause)
}

func (r *lossReport) warnings() []error {
	warnings := r.named
	if len(warnings) > 1 {
		var counts []string
		for loss, n := range r.counts {
			if n > 0 {
				counts = append(counts, english.Plural(n, lossWords[loss].noun, ""))
			}
		}
		warnings = append(warnings, fmt.Errorf("%s: %s in all", r.name, strings.Join(counts, ", ")))
	}
	if r.damage != nil {
		warnings = append(warnings, fmt.Errorf("%s: %w", r.name, r.damage))
	}
	return warnings
}
