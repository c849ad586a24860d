package tracefile

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/spans"
)

// This file reads what a recorder's reply has beyond any other trace file.

// RecordedFrom returns when a recorder's reply begins, if it left out what had ended
// before that. Otherwise it returns the zero time.
func (e *Entry) RecordedFrom() time.Time { return e.time(recorderwire.From) }

// A Status is how a running engine was when its recorder was read.
type Status struct {
	Started, Now time.Time
	// Steps counts those that have ended in between.
	Steps int64
	// Stalled and KVUsage are as in [spans.Status].
	Stalled time.Duration
	KVUsage spans.Optional[float64]
}

// Status returns that of the engine whose record the entry has, if a recorder sent it.
func (e *Entry) Status() (status Status, known bool) {
	if status.Now = e.time(recorderwire.Now); status.Now.IsZero() {
		return status, false
	}
	status.Started, status.Steps = e.time(recorderwire.Started), e.number(recorderwire.Steps)
	status.Stalled = time.Duration(e.number(recorderwire.Stalled))
	if usage, ok := e.Resource[recorderwire.KVUsage]; ok {
		status.KVUsage = spans.Known(usage.AsFloat64())
	}
	return status, true
}

func (e *Entry) number(key attribute.Key) int64 { return e.Resource[key].AsInt64() }

func (e *Entry) time(key attribute.Key) time.Time {
	if nanos := e.number(key); nanos > 0 {
		return time.Unix(0, nanos).UTC()
	}
	return time.Time{}
}
