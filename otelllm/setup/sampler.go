package setup

import (
	"cmp"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/otelllm/internal/weight"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// NewSampler returns the sampler that [New] uses, for a program's own provider.
// It samples traces at one ratio and windows of steps at another, follows a
// parent's decision, and gives spans their weight. It is one of OpenTelemetry's
// consistent probability samplers, so a Collector can sample its spans again.
//
// It also records the request spans that it does not sample. With
// [NewKeepProcessor] and [otelllm.WithTailKeep], they can be exported after all.
func NewSampler(ratio, stepRatio float64) sdktrace.Sampler {
	return sampler{requests: ratio, steps: spans.Known(stepRatio)}.ready()
}

type sampler struct {
	requests float64
	steps    spans.Optional[float64]
	// ignoreCaller is true for the standard samplers that are not parent-based.
	ignoreCaller bool
	// overruled, if not nil, is told of a request that only its caller left unsampled.
	overruled func()

	requestRatio, stepRatio weight.Ratio
}

func isRatio(r float64) bool { return r >= 0 && r <= 1 }

// ready returns the sampler with its ratios worked out.
func (s sampler) ready() *sampler {
	s.steps = cmp.Or(s.steps, spans.Known(s.requests))
	s.requestRatio, s.stepRatio = weight.NewRatio(s.requests), weight.NewRatio(s.steps.Value)
	return &s
}

func (s *sampler) sample(ratio *weight.Ratio, parent trace.SpanContext, id trace.TraceID) (trace.TraceState, bool) {
	// A local parent is always followed, or a kept request would lose its children.
	if !parent.IsValid() || parent.IsRemote() && s.ignoreCaller {
		return ratio.Sample(id, parent.TraceState())
	}
	return parent.TraceState(), parent.IsSampled()
}

func (s *sampler) sampleRequest(parent trace.SpanContext, id trace.TraceID) (trace.TraceState, bool) {
	state, sampled := s.sample(&s.requestRatio, parent, id)
	if !sampled && parent.IsValid() && s.overruled != nil && s.requests > 0 && !s.ignoreCaller {
		// No weight stands for such a request. A local parent may have followed a caller.
		_, ours := s.requestRatio.Sample(id, parent.TraceState())
		if parent.IsRemote() || ours {
			s.overruled()
		}
	}
	return state, sampled
}

func (s *sampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	ratio := &s.requestRatio
	if p.Name == semconv.SpanScheduler {
		ratio = &s.stepRatio
	}
	state, sampled := s.sample(ratio, trace.SpanContextFromContext(p.ParentContext), p.TraceID)
	result := sdktrace.SamplingResult{Decision: sdktrace.Drop, Tracestate: state}
	if sampled {
		result.Decision = sdktrace.RecordAndSample
	} else if p.Name == semconv.SpanRequest {
		// As sdktrace.AlwaysRecord would, but not at the cost of every other span.
		result.Decision = sdktrace.RecordOnly
	}
	return result
}

func (s *sampler) Description() string {
	return fmt.Sprintf("otelllm{requests:%g,steps:%g}", s.requests, s.steps.Value)
}

// NewKeepProcessor wraps the exporting processor of a program's own provider, so
// that a request which an engine chose to keep reads as sampled. See [NewSampler].
func NewKeepProcessor(next sdktrace.SpanProcessor) sdktrace.SpanProcessor {
	return keepProcessor{next}
}

type keepProcessor struct {
	sdktrace.SpanProcessor
}

func (p keepProcessor) OnEnd(s sdktrace.ReadOnlySpan) {
	// An engine gives an unsampled span a weight only to keep it.
	if !s.SpanContext().IsSampled() && slices.ContainsFunc(s.Attributes(), isWeight) {
		s = keptSpan{s}
	}
	p.SpanProcessor.OnEnd(s)
}

func isWeight(kv attribute.KeyValue) bool { return kv.Key == semconv.Weight }

type keptSpan struct {
	sdktrace.ReadOnlySpan
}

func (s keptSpan) SpanContext() trace.SpanContext {
	sc := s.ReadOnlySpan.SpanContext()
	return sc.WithTraceFlags(sc.TraceFlags().WithSampled(true))
}
