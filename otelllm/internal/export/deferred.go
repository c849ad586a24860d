package export

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/embedded"

	"github.com/otelllm/otelllm-go/semconv"
)

// A Provider is a tracer provider whose sampling is known in advance, as that of
// package setup is. It must take its ids from [IDs].
//
// An unsampled request's span has to be recorded in case the request is kept, and
// nearly all such spans are thrown away untouched. With a Provider, such a span is
// started only when somebody writes to it.
type Provider struct {
	trace.TracerProvider
	// Sample returns what the provider's sampler will decide for a request's span.
	Sample func(parent trace.SpanContext, id trace.TraceID) (state trace.TraceState, sampled bool)
}

// IDs is an id generator for the OpenTelemetry SDK. It gives a deferred span the
// ids that were promised for it, and random ones to any other.
type IDs struct{}

// promisedIDs is the context key by which a deferred span reaches the generator.
type promisedIDs struct{}

// NewIDs returns the ids of a root span.
func (IDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	if span, ok := ctx.Value(promisedIDs{}).(*deferredSpan); ok {
		return span.context.TraceID(), span.context.SpanID()
	}
	return newTraceID(), newSpanID()
}

// NewSpanID returns the id of a span that has a parent.
func (ids IDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := ids.NewIDs(ctx)
	return id
}

func newTraceID() (id trace.TraceID) {
	binary.NativeEndian.PutUint64(id[:8], rand.Uint64()|1)
	binary.NativeEndian.PutUint64(id[8:], rand.Uint64())
	return id
}

func newSpanID() (id trace.SpanID) {
	binary.NativeEndian.PutUint64(id[:], rand.Uint64()|1)
	return id
}

// A deferredSpan stands for a request's span until something is written to it.
type deferredSpan struct {
	embedded.Span
	// caller is the context that the request was started in.
	caller  context.Context
	tracer  *Tracer
	context trace.SpanContext
	arrived time.Time
	kind    trace.SpanKind

	mu sync.Mutex
	// span is nil until it is needed.
	span  trace.Span
	ended bool
}

// promise chooses the span's ids, and asks what the sampler will make of them.
func (d *deferredSpan) promise() {
	parent := trace.SpanContextFromContext(d.caller)
	config := trace.SpanContextConfig{TraceID: parent.TraceID(), SpanID: newSpanID()}
	if !config.TraceID.IsValid() {
		config.TraceID = newTraceID()
	}
	state, sampled := d.tracer.sample(parent, config.TraceID)
	config.TraceState, config.TraceFlags = state, parent.TraceFlags().WithSampled(sampled)
	d.context = trace.NewSpanContext(config)
}

// started returns the real span, which it starts at the first call. After the end, a
// span that was never needed is one that does nothing.
func (d *deferredSpan) started() trace.Span {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.span == nil && d.ended {
		return trace.SpanFromContext(context.Background())
	}
	if d.span == nil {
		ctx := context.WithValue(d.caller, promisedIDs{}, d)
		_, d.span = d.tracer.start(ctx, semconv.SpanRequest, trace.WithTimestamp(d.arrived), trace.WithSpanKind(d.kind))
	}
	return d.span
}

// end returns the span that is left to end, if it was ever started.
func (d *deferredSpan) end() trace.Span {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended = true
	return d.span
}

func (d *deferredSpan) End(opts ...trace.SpanEndOption) {
	if span := d.end(); span != nil {
		span.End(opts...)
	}
}

func (d *deferredSpan) IsRecording() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !d.ended
}

func (d *deferredSpan) SpanContext() trace.SpanContext         { return d.context }
func (d *deferredSpan) TracerProvider() trace.TracerProvider   { return d.tracer.provider }
func (d *deferredSpan) AddLink(link trace.Link)                { d.started().AddLink(link) }
func (d *deferredSpan) SetName(name string)                    { d.started().SetName(name) }
func (d *deferredSpan) SetAttributes(kv ...attribute.KeyValue) { d.started().SetAttributes(kv...) }
func (d *deferredSpan) SetStatus(code codes.Code, text string) { d.started().SetStatus(code, text) }

func (d *deferredSpan) AddEvent(name string, opts ...trace.EventOption) {
	d.started().AddEvent(name, opts...)
}

func (d *deferredSpan) RecordError(err error, opts ...trace.EventOption) {
	d.started().RecordError(err, opts...)
}
