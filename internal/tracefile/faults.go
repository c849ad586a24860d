package tracefile

import (
	"errors"
	"fmt"
)

const (
	// maxNamed bounds the faults of a file that have a warning of their own.
	maxNamed = 10
	// maxLinesInDoubt is how many bad lines may come before the first span.
	maxLinesInDoubt = 1000
)

// What a fault can cost.
const (
	lostLine  = "only its whole spans were read"
	longLine  = "the line was left out"
	lostSpan  = "the span was left out"
	lostField = "the field was left out"
)

type fault struct {
	cost  string
	cause error
}

// A faultReport names a file's first faults, and counts all.
type faultReport struct {
	// wrongKind is what the first fault says of a file that has no span, unless a crash explains it.
	wrongKind error
	named     []error
	count     int
}

// add takes a cause that names its place.
func (r *faultReport) add(cost string, cause error) {
	if r.count == 0 && !errors.Is(cause, errCutOff) && !errors.Is(cause, errResumed) {
		r.wrongKind = fmt.Errorf("%w; traces must be OTLP JSON, or a trace from Jaeger's or Tempo's API", cause)
	}
	r.count++
	if r.count <= maxNamed {
		r.named = append(r.named, fmt.Errorf("%w; %s", cause, cost))
	}
}
