package main

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/semconv"
)

var discard = tracetest.NewNoopExporter()

// maxLinks is how many of a step's members otelllm links by default.
const maxLinks = 32

// stockOTel uses the OpenTelemetry API in the obvious way: four spans for a
// request, a span for a step with as many links as ours, and a histogram Record
// for a token. It records far fewer series and attributes than otelllm does.
type stockOTel struct {
	*batch
	traces   *sdktrace.TracerProvider
	tracer   trace.Tracer
	requests []tracedRequest

	labels                     metric.MeasurementOption
	ttft, interToken, endToEnd metric.Float64Histogram
}

type tracedRequest struct {
	ctx           context.Context
	root, child   trace.Span
	arrived, last time.Time
}

func newStockOTel(l load) *stockOTel {
	s := &stockOTel{batch: newBatch(l), requests: make([]tracedRequest, l.size)}
	s.traces = sdktrace.NewTracerProvider(sdktrace.WithBatcher(discard, sdktrace.WithBlocking()))
	s.tracer = s.traces.Tracer("bench")
	s.labels = metric.WithAttributeSet(attribute.NewSet(attribute.String("model_name", model), attribute.String("engine", "0")))
	meter := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())).Meter("bench")
	s.ttft = must(meter.Float64Histogram("time_to_first_token"))
	s.interToken = must(meter.Float64Histogram("inter_token_latency"))
	s.endToEnd = must(meter.Float64Histogram("e2e_request_latency"))
	for i := range s.requests {
		s.arrive(i)
	}
	return s
}

func (s *stockOTel) arrive(i int) {
	r := &s.requests[i]
	r.arrived = s.now()
	r.ctx, r.root = s.tracer.Start(context.Background(), "llm_request", trace.WithAttributes(
		semconv.RequestID.String(s.nextID()), semconv.Model.String(model), semconv.InputTokens.Int(promptTokens)))
	_, r.child = s.tracer.Start(r.ctx, "queue")
}

func (s *stockOTel) step() {
	members := s.members
	links := make([]trace.Link, min(maxLinks, len(s.requests)))
	for i := range links {
		links[i].SpanContext = s.requests[i].root.SpanContext()
	}
	for i := range s.requests {
		r := &s.requests[i]
		if members[i].generated == 0 {
			r.child.End()
			_, r.child = s.tracer.Start(r.ctx, "prefill")
		}
	}
	_, step := s.tracer.Start(context.Background(), "step", trace.WithLinks(links...),
		trace.WithAttributes(semconv.StepBatchSize.Int(len(s.requests))))
	s.runModel()
	end := s.now()
	for _, i := range s.outputOrder {
		r := &s.requests[i]
		if members[i].generated == 0 {
			s.ttft.Record(r.ctx, end.Sub(r.arrived).Seconds(), s.labels)
			r.child.End()
			_, r.child = s.tracer.Start(r.ctx, "decode")
		} else {
			s.interToken.Record(r.ctx, end.Sub(r.last).Seconds(), s.labels)
		}
		r.last = end
		if members[i].finishes() {
			s.endToEnd.Record(r.ctx, end.Sub(r.arrived).Seconds(), s.labels)
			r.child.End()
			r.root.SetAttributes(semconv.OutputTokens.Int(outputTokens), semconv.Outcome.String("length"))
			r.root.End()
			s.arrive(i)
		}
	}
	step.End()
}

func (s *stockOTel) flush() { check(s.traces.ForceFlush(context.Background())) }
func (s *stockOTel) close() { check(s.traces.Shutdown(context.Background())) }
