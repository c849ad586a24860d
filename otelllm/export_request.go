package otelllm

import (
	"cmp"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/otelllm/internal/weight"
	"github.com/otelllm/otelllm-go/spans"
)

// exportOf reads the sampler's decision from a span that has just started.
func exportOf(span trace.Span) spans.Export {
	sc := span.SpanContext()
	export := spans.Export{Span: spans.Ref{TraceID: sc.TraceID(), SpanID: sc.SpanID()}}
	// A no-op tracer passes on its caller's sampled flag, and records nothing.
	if sc.IsSampled() && span.IsRecording() {
		export.Exported, export.Weight = true, weight.Of(sc.TraceState())
	}
	return export
}

func linkTo(ref spans.Ref) trace.SpanContext {
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: ref.TraceID, SpanID: ref.SpanID, TraceFlags: trace.FlagsSampled})
}

// An attributeBuffer has room for the attributes of any span. Spans copy what
// they are given, so buffers are reused.
type attributeBuffer [96]attribute.KeyValue

var attributeBuffers = sync.Pool{New: func() any { return new(attributeBuffer) }}

// export ends the span of a request that has ended.
func (r *Request) export() {
	rec := &r.rec
	if rec.Exported {
		buf := attributeBuffers.Get().(*attributeBuffer)
		defer attributeBuffers.Put(buf)
		r.span.SetAttributes(rec.AppendAttributes(buf[:0])...)
		if rec.Outcome.Failure() {
			r.span.SetStatus(codes.Error, cmp.Or(rec.ErrorType, string(rec.Outcome)))
		}
		for event := range rec.Events(buf[:0]) {
			r.span.AddEvent(event.Name, trace.WithTimestamp(event.Time), trace.WithAttributes(event.Attributes...))
		}
		r.exportPhases(buf[:0])
	}
	r.span.End(trace.WithTimestamp(rec.Ended))
}
