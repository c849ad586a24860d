package tracefile

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// closeIfOpen lends an outcome to a recorder's span of an open request, and returns
// what makes its record open again. It returns nil for any other span.
// [spans.Decode] refuses a request without an outcome, so that no metric counts one.
func (s *rawSpan) closeIfOpen() (reopen func(*spans.Request)) {
	i := find(s.Attributes, recorderwire.State)
	if i < 0 {
		return nil
	}
	state := max(slices.Index(recorderwire.States[:], s.Attributes[i].Value.AsString()), 0)
	var waitingFor spans.Cause
	if i := find(s.Attributes, recorderwire.WaitingFor); i >= 0 {
		waitingFor = spans.Cause(s.Attributes[i].Value.AsString())
	}
	lent := find(s.Attributes, semconv.Outcome) < 0
	if lent {
		s.Attributes = append(s.Attributes, semconv.Outcome.String(string(spans.Abandoned)))
	}
	return func(r *spans.Request) {
		if r.State, r.WaitingFor, r.Ended = spans.State(state), waitingFor, (time.Time{}); lent {
			r.Outcome = ""
		}
	}
}
