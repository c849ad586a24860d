// Package export turns records into spans, through an ordinary OpenTelemetry tracer.
package export

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/otelllm/otelllm-go/otelllm/internal/weight"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// A Tracer makes one engine's spans. Starting and ending a span runs the user's
// sampler, processors and perhaps exporter, so it recovers their panics. It is safe
// from any goroutine.
type Tracer struct {
	provider trace.TracerProvider
	tracer   trace.Tracer
	// sample is nil unless the engine was given a [Provider].
	sample func(trace.SpanContext, trace.TraceID) (trace.TraceState, bool)
	// off is true if the provider makes no spans.
	off    bool
	panics atomic.Int64
}

// NewTracer returns a tracer on the given provider.
func NewTracer(provider trace.TracerProvider) *Tracer {
	t := &Tracer{provider: provider, tracer: provider.Tracer(semconv.ScopeName)}
	_, t.off = provider.(noop.TracerProvider)
	if known, ok := provider.(Provider); ok {
		t.provider, t.sample = known.TracerProvider, known.Sample
	}
	return t
}

// TakePanics returns how many panics were recovered since it was last called.
func (t *Tracer) TakePanics() int { return int(t.panics.Swap(0)) }

// start returns a span that does nothing, if starting a real one panics.
func (t *Tracer) start(parent context.Context, name string, opts ...trace.SpanStartOption) (ctx context.Context, span trace.Span) {
	defer func() {
		if recover() != nil {
			t.panics.Add(1)
			ctx, span = noop.Tracer{}.Start(parent, name)
		}
	}()
	return t.tracer.Start(parent, name, opts...)
}

func (t *Tracer) end(span trace.Span, on time.Time) {
	defer func() {
		if recover() != nil {
			t.panics.Add(1)
		}
	}()
	span.End(trace.WithTimestamp(on))
}

// decision reads the sampler's decision from a span that has just started.
func decision(span trace.Span) spans.Export {
	sc := span.SpanContext()
	export := spans.Export{Span: spans.Ref{TraceID: sc.TraceID(), SpanID: sc.SpanID()}}
	// A no-op tracer passes on its caller's sampled flag, and records nothing.
	if sc.IsSampled() && span.IsRecording() {
		export.Exported, export.Weight = true, weight.Of(sc.TraceState())
	}
	return export
}

func linkTo(ref spans.Ref) trace.Link {
	config := trace.SpanContextConfig{TraceID: ref.TraceID, SpanID: ref.SpanID, TraceFlags: trace.FlagsSampled}
	return trace.Link{SpanContext: trace.NewSpanContext(config)}
}

// An attributeBuffer has room for the attributes of any span. Spans copy what
// they are given, so buffers are reused.
type attributeBuffer [128]attribute.KeyValue

var attributeBuffers = sync.Pool{New: func() any { return new(attributeBuffer) }}
