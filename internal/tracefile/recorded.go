package tracefile

import (
	"time"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
)

// This file reads what a recorder's reply has beyond any other trace file.

// RecordedFrom returns when a recorder's reply begins, if it left out what had ended
// before that. Otherwise it returns the zero time.
func (e *Entry) RecordedFrom() time.Time { return recorderwire.Time(e.Resource[recorderwire.From]) }

// A Status is how a running engine was when it was read.
type Status = recorderwire.Status

// Status returns that of the engine whose record the entry has, if that is running.
func (e *Entry) Status() (status Status, known bool) { return recorderwire.StatusOf(e.Resource) }
