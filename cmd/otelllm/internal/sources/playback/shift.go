package playback

import (
	"context"
	"slices"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// A shifter moves spans in time on their way to a backend, whose searches look
// only at the recent past.
type shifter struct {
	sdktrace.SpanExporter
	// by is set before the first span is made.
	by time.Duration
}

func (s *shifter) ExportSpans(ctx context.Context, batch []sdktrace.ReadOnlySpan) error {
	moved := make([]sdktrace.ReadOnlySpan, len(batch))
	for i, span := range batch {
		moved[i] = shiftedSpan{ReadOnlySpan: span, by: s.by}
	}
	return s.SpanExporter.ExportSpans(ctx, moved)
}

type shiftedSpan struct {
	sdktrace.ReadOnlySpan
	by time.Duration
}

func (s shiftedSpan) StartTime() time.Time { return s.ReadOnlySpan.StartTime().Add(s.by) }
func (s shiftedSpan) EndTime() time.Time   { return s.ReadOnlySpan.EndTime().Add(s.by) }

func (s shiftedSpan) Events() []sdktrace.Event {
	events := slices.Clone(s.ReadOnlySpan.Events())
	for i := range events {
		events[i].Time = events[i].Time.Add(s.by)
	}
	return events
}
