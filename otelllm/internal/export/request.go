package export

import (
	"cmp"
	"context"
	"slices"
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
	Span trace.Span
	// deferred is the span until that is started. It lives here to save an allocation.
	deferred deferredSpan
}

// Start starts the span, in ctx's trace or, for one of n > 1 sequences, under the span of their
// parent. It returns a context that need not hold the span yet, and the sampler's decision.
func (r *Root) Start(ctx context.Context, t *Tracer, arrived time.Time, parent *Root) (context.Context, spans.Export) {
	d := &r.deferred
	d.tracer, d.arrived, d.kind = t, arrived, trace.SpanKindServer
	if parent != nil {
		ctx, d.kind = trace.ContextWithSpan(ctx, parent.Span), trace.SpanKindInternal
	}
	if t.off && !trace.SpanContextFromContext(ctx).IsValid() {
		r.Span = trace.SpanFromContext(context.Background())
		return ctx, spans.Export{}
	}
	ctx = weight.Distrust(ctx)
	if t.sample != nil {
		d.caller, r.Span = ctx, d
		d.promise()
		if d.context.IsSampled() {
			r.Span = d.started()
		}
	} else {
		ctx, r.Span = t.start(ctx, semconv.SpanRequest, trace.WithTimestamp(arrived), trace.WithSpanKind(d.kind))
	}
	return ctx, decision(r.Span)
}

// Arrived returns the time at which the span starts.
func (r *Root) Arrived() time.Time { return r.deferred.arrived }

// Discard is for a span that is not exported. It reports false if that still needs [Root.End].
func (r *Root) Discard() bool {
	if deferred, ok := r.Span.(*deferredSpan); ok {
		return deferred.end() == nil
	}
	return !r.Span.IsRecording()
}

// End ends the span. If that is exported, it first fills it from the request's record,
// and makes its children.
func (r *Root) End(t *Tracer, rec *spans.Request) {
	defer t.end(r.Span, rec.Ended)
	if !rec.Exported {
		return
	}
	buf := attributeBuffers.Get().(*attributeBuffer)
	defer attributeBuffers.Put(buf)
	r.Span.SetAttributes(rec.AppendAttributes(buf[:0])...)
	if rec.Outcome.Failure() {
		r.Span.SetStatus(codes.Error, cmp.Or(rec.ErrorType, string(rec.Outcome)))
	}
	for event := range rec.Events(buf[:0]) {
		r.Span.AddEvent(event.Name, trace.WithTimestamp(event.Time), trace.WithAttributes(event.Attributes...))
	}

	ctx := trace.ContextWithSpan(context.Background(), r.Span)
	if sc := r.Span.SpanContext(); !sc.IsSampled() {
		// The request is only kept. With the flag set, its children are sampled.
		ctx = trace.ContextWithSpanContext(ctx, sc.WithTraceFlags(sc.TraceFlags().WithSampled(true)))
	}
	var room [4]child
	for _, c := range appendChildren(room[:0], rec) {
		_, span := t.start(ctx, c.name, trace.WithTimestamp(c.start))
		span.SetAttributes(slices.DeleteFunc(append(buf[:0], c.attrs[:]...), func(kv attribute.KeyValue) bool { return !kv.Valid() })...)
		for _, step := range slices.Compact(c.steps[:]) {
			if step != (spans.Ref{}) {
				span.AddLink(linkTo(step))
			}
		}
		t.end(span, c.end)
	}
}

// SpanCount returns how many spans [Root.End] would make for a record.
func SpanCount(rec *spans.Request) int { return 1 + len(appendChildren(nil, rec)) }

// A child of a request's span has its true times, and links to steps. It repeats the two or
// three attributes that explain it, since people click on the long bar and not on the root.
type child struct {
	name       string
	start, end time.Time
	steps      steps
	attrs      attrs
}

type (
	steps = [2]spans.Ref
	attrs = [3]attribute.KeyValue
)

func when(wanted bool, kv attribute.KeyValue) attribute.KeyValue {
	if !wanted {
		return attribute.KeyValue{}
	}
	return kv
}

func appendChildren(all []child, rec *spans.Request) []child {
	// If the time of admission is unknown, the wait for the first output cannot be split.
	// It is all shown as an estimated prefill.
	unsplit, estimated := rec.Scheduled.IsZero() && !rec.FirstToken.IsZero(), semconv.Estimated.Bool(true)
	if !rec.Queued.IsZero() && !unsplit {
		all = append(all, child{semconv.SpanQueue, rec.Queued, cmp.Or(rec.Scheduled, rec.Finished), steps{}, attrs{when(rec.Estimated, estimated)}})
	}
	decoding := rec.FirstToken
	if rec.PriorTokens > 0 {
		decoding = cmp.Or(rec.Scheduled, decoding)
	} else if !rec.Scheduled.IsZero() || unsplit {
		start, end := cmp.Or(rec.Scheduled, rec.Queued, rec.Arrived), cmp.Or(rec.FirstToken, rec.Finished)
		all = append(all, child{semconv.SpanPrefill, start, end, steps{rec.FirstStep.Span, rec.FirstTokenStep.Span}, attrs{
			when(rec.PrefillChunks > 0, semconv.PrefillTokens.Int(rec.PrefillTokens)),
			when(rec.PrefillChunks > 1, semconv.PrefillChunks.Int(rec.PrefillChunks)),
			when(rec.Estimated || unsplit, estimated),
		}})
	}
	if !decoding.IsZero() && rec.LastToken.After(decoding) {
		culprit, found := rec.WorstGap.Culprit()
		all = append(all, child{semconv.SpanDecode, decoding, rec.LastToken, steps{rec.WorstGap.Step.Span}, attrs{
			when(rec.WorstGap.Token > 0, semconv.WorstGap.Float64(rec.WorstGap.Duration.Seconds())),
			when(found, semconv.Culprit.String(culprit.ID)),
			when(rec.Estimated, estimated),
		}})
	}
	for _, eviction := range rec.Evictions {
		number := when(eviction.Step.Number > 0, semconv.StepNumber.Int64(eviction.Step.Number))
		all = append(all, child{semconv.SpanPreempted, eviction.Preempted, cmp.Or(eviction.Resumed, rec.Finished), steps{eviction.Step.Span}, attrs{number}})
	}
	for _, stage := range rec.Stages {
		all = append(all, child{name: stage.Name, start: stage.Start, end: stage.Start.Add(stage.Duration)})
	}
	return all
}
