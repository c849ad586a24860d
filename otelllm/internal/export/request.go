package export

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/otelllm/internal/weight"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// A Root is a request's own span. It starts at the arrival, so that it can be a parent.
// Its children are made at its end.
type Root struct {
	span trace.Span
	// deferred is the span until that is started. It lives here to save an allocation.
	deferred deferredSpan
}

// Start starts the span, in ctx's trace or, for one of n > 1 sequences, under the span
// of their parent. It returns a context that holds the span, and the sampler's decision.
func (r *Root) Start(ctx context.Context, t *Tracer, arrived time.Time, parent *Root) (context.Context, spans.Export) {
	kind := trace.SpanKindServer
	if parent != nil {
		ctx, kind = trace.ContextWithSpan(ctx, parent.span), trace.SpanKindInternal
	}
	ctx = weight.Distrust(ctx)
	switch deferred := &r.deferred; {
	case t.sample != nil:
		deferred.tracer, deferred.Context, deferred.arrived, deferred.kind = t, ctx, arrived, kind
		deferred.promise()
		r.span, ctx = deferred, spanHolder{deferred}
		if deferred.context.IsSampled() {
			r.span = deferred.started()
			ctx = trace.ContextWithSpan(deferred.Context, r.span)
		}
	case t.off && !trace.SpanContextFromContext(ctx).IsValid():
		r.span = trace.SpanFromContext(context.Background())
	default:
		ctx, r.span = t.start(ctx, semconv.SpanRequest, trace.WithTimestamp(arrived), trace.WithSpanKind(kind))
	}
	return ctx, decision(r.span)
}

// IsRecording reports whether the span can still be exported.
func (r *Root) IsRecording() bool { return r.span.IsRecording() }

// Discard is for a span that is not exported. It reports false if that still needs [Root.End].
func (r *Root) Discard() bool {
	if deferred, ok := r.span.(*deferredSpan); ok {
		return deferred.end() == nil
	}
	return !r.span.IsRecording()
}

// End ends the span. If that is exported, it first fills it from the request's record,
// and makes its children.
func (r *Root) End(t *Tracer, rec *spans.Request) {
	defer t.end(r.span, rec.Ended)
	if !rec.Exported {
		return
	}
	buf := attributeBuffers.Get().(*attributeBuffer)
	defer attributeBuffers.Put(buf)
	r.span.SetAttributes(rec.AppendAttributes(buf[:0])...)
	if rec.Outcome.Failure() {
		r.span.SetStatus(codes.Error, cmp.Or(rec.ErrorType, string(rec.Outcome)))
	}
	for event := range rec.Events(buf[:0]) {
		r.span.AddEvent(event.Name, trace.WithTimestamp(event.Time), trace.WithAttributes(event.Attributes...))
	}

	ctx := trace.ContextWithSpan(context.Background(), r.span)
	if sc := r.span.SpanContext(); !sc.IsSampled() {
		// The request is only kept. With the flag set, its children are sampled.
		ctx = trace.ContextWithSpanContext(ctx, sc.WithTraceFlags(sc.TraceFlags().WithSampled(true)))
	}
	all := children{tracer: t, ctx: ctx, rec: rec, attrs: buf[:0]}
	all.make()
}

// SpanCount returns how many spans [Root.End] would make for a record.
func SpanCount(rec *spans.Request) int {
	var room [3]attribute.KeyValue
	all := children{rec: rec, attrs: room[:0]}
	all.make()
	return 1 + all.count
}

// children makes the children of a request's span, with their true times. Each
// repeats the two or three attributes that explain it, since people click on the
// long bar and not on the root. Without a tracer, it only counts them.
type children struct {
	tracer *Tracer
	ctx    context.Context
	rec    *spans.Request
	// attrs collects the attributes of the next child.
	attrs []attribute.KeyValue
	count int
}

func (c *children) make() {
	c.queue()
	c.prefill()
	c.decode()
	for _, eviction := range c.rec.Evictions {
		c.add(semconv.StepNumber.Int64(eviction.Step.Number), eviction.Step.Number > 0)
		c.child(semconv.SpanPreempted, eviction.Preempted, cmp.Or(eviction.Resumed, c.rec.Finished), eviction.Step.Span)
	}
	for _, stage := range c.rec.Stages {
		c.child(stage.Name, stage.Start, stage.Start.Add(stage.Duration))
	}
}

// unsplit reports whether the time of admission is unknown, so that the wait for
// the first output cannot be split. It is all shown as an estimated prefill.
func (c *children) unsplit() bool { return c.rec.Scheduled.IsZero() && !c.rec.FirstToken.IsZero() }

func (c *children) queue() {
	rec := c.rec
	if rec.Queued.IsZero() || c.unsplit() {
		return
	}
	c.add(semconv.Estimated.Bool(true), rec.Estimated)
	c.child(semconv.SpanQueue, rec.Queued, cmp.Or(rec.Scheduled, rec.Finished))
}

func (c *children) prefill() {
	rec := c.rec
	if rec.PriorTokens > 0 || rec.Scheduled.IsZero() && !c.unsplit() {
		return
	}
	c.add(semconv.PrefillTokens.Int(rec.PrefillTokens), rec.PrefillChunks > 0)
	c.add(semconv.PrefillChunks.Int(rec.PrefillChunks), rec.PrefillChunks > 1)
	c.add(semconv.Estimated.Bool(true), rec.Estimated || c.unsplit())
	start, end := cmp.Or(rec.Scheduled, rec.Queued, rec.Arrived), cmp.Or(rec.FirstToken, rec.Finished)
	c.child(semconv.SpanPrefill, start, end, rec.FirstStep.Span, rec.FirstTokenStep.Span)
}

func (c *children) decode() {
	rec, start := c.rec, c.rec.FirstToken
	if rec.PriorTokens > 0 {
		start = cmp.Or(rec.Scheduled, start)
	}
	if start.IsZero() || !rec.LastToken.After(start) {
		return
	}
	culprit, found := rec.WorstGap.Culprit()
	c.add(semconv.WorstGap.Float64(rec.WorstGap.Duration.Seconds()), rec.WorstGap.Token > 0)
	c.add(semconv.Culprit.String(culprit.ID), found)
	c.add(semconv.Estimated.Bool(true), rec.Estimated)
	c.child(semconv.SpanDecode, start, rec.LastToken, rec.WorstGap.Step.Span)
}

func (c *children) add(kv attribute.KeyValue, wanted bool) {
	if wanted {
		c.attrs = append(c.attrs, kv)
	}
}

func (c *children) child(name string, start, end time.Time, steps ...spans.Ref) {
	attrs := c.attrs
	c.attrs = c.attrs[:0]
	c.count++
	if c.tracer == nil {
		return
	}
	_, span := c.tracer.start(c.ctx, name, trace.WithTimestamp(start))
	span.SetAttributes(attrs...)
	for i, step := range steps {
		if step != (spans.Ref{}) && (i == 0 || step != steps[0]) {
			span.AddLink(linkTo(step))
		}
	}
	c.tracer.end(span, end)
}
