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
	longLine
	lostSpan
	lostField
)

var lossWords = [...]struct{ noun, consequence string }{
	lostLine:  {"damaged line", "only its whole spans were read"},
	longLine:  {"long line", "the line was left out"},
	lostSpan:  {"bad span", "the span was left out"},
	lostField: {"bad field", "the field was left out"},
}

type fault struct {
	loss
	cause error
}

// A lossReport names a file's first faults, and counts all.
type lossReport struct {
	name string
	// wrongKind is what the first fault says of a file that has no span, unless a crash explains it.
	wrongKind error
	named     []error
	counts    [len(lossWords)]int
}

// add takes a cause that names its place.
func (r *lossReport) add(what loss, cause error) {
	if len(r.named) == 0 && !errors.Is(cause, errCutOff) && !errors.Is(cause, errResumed) {
		r.wrongKind = fmt.Errorf("%w; traces must be OTLP JSON, or a trace from Jaeger's or Tempo's API", cause)
	}
	r.counts[what]++
	if len(r.named) < maxNamed {
		r.named = append(r.named, fmt.Errorf("%w; %s", cause, lossWords[what].consequence))
	}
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
	return warnings
}
