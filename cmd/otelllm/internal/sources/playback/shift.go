package playback

import (
	"context"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

// A shifter moves spans in time on their way to a backend, whose searches look
// only at the recent past. Offline, it is given each span once.
type shifter struct {
	otlptrace.Client
	// by is in nanoseconds, modulo 2⁶⁴, and is set before the first span is made.
	by uint64
}

func (s *shifter) UploadTraces(ctx context.Context, batch []*tracepb.ResourceSpans) error {
	for _, resource := range batch {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				span.StartTimeUnixNano += s.by
				span.EndTimeUnixNano += s.by
				for _, event := range span.Events {
					event.TimeUnixNano += s.by
				}
			}
		}
	}
	return s.Client.UploadTraces(ctx, batch)
}
