package setup

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/export"
)

func (t *Telemetry) startTraces(ctx context.Context, c *config, res *resource.Resource) error {
	if c.provider != nil {
		if len(c.exporters) > 0 {
			return errors.New("WithSpanExporter cannot go with WithTracerProvider: give the exporter to that provider")
		}
		if c.traceFile != "" {
			return errors.New("WithTraceFile cannot go with WithTracerProvider, which does its own exporting")
		}
		t.provider = c.provider
		return nil
	}
	if !isRatio(c.sampling.requests) || !isRatio(c.sampling.steps.Value) {
		return errors.New("a sample ratio must be from 0 to 1")
	}
	sampler := c.sampling.sampler()
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(res), sdktrace.WithSampler(sampler), sdktrace.WithIDGenerator(export.IDs{})}
	// Not through the provider, which skips its processors if the context is done.
	t.flushers = append(t.flushers, t.eachPipeline((*pipeline).ForceFlush))
	t.closers = append(t.closers, t.eachPipeline((*pipeline).Shutdown))
	// Each exporter has its own queue, so that one that hangs does not starve the other.
	add := func(name string, exporter sdktrace.SpanExporter) {
		p := newPipeline(name, safeExporter{exporter, t.bridge}, queueSizeFromEnv(), c.offline)
		t.pipelines = append(t.pipelines, p)
		options = append(options, sdktrace.WithSpanProcessor(NewKeepProcessor(p)))
	}
	for i, exporter := range c.exporters {
		add("custom_"+strconv.Itoa(i), exporter)
	}
	if target := targetFromEnv("TRACES", true); target.endpoint != "" {
		exporter, err := newSpanExporter(ctx, target)
		if err != nil {
			return fmt.Errorf("OTLP span exporter: %w", err)
		}
		if c.wrapOTLP != nil {
			exporter = c.wrapOTLP(exporter)
		}
		add("otlp", exporter)
	}
	if c.traceFile != "" {
		exporter, err := newFileExporter(ctx, c.traceFile)
		if err != nil {
			return fmt.Errorf("trace file: %w", err)
		}
		add("file", exporter)
	}
	if len(t.pipelines) > 0 {
		t.provider = sdktrace.NewTracerProvider(options...)
		t.engineOptions = []otelllm.Option{
			otelllm.WithTracerProvider(export.Provider{TracerProvider: t.provider, Sample: sampler.sampleRequest}),
			otelllm.WithTailKeep(keepPerSecond, keepBurst),
		}
	}
	return nil
}

// eachPipeline calls the pipelines side by side, so that an exporter that hangs does
// not use up the others' time.
func (t *Telemetry) eachPipeline(call func(*pipeline, context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		errs := make([]error, len(t.pipelines))
		var running sync.WaitGroup
		for i, p := range t.pipelines {
			running.Go(func() { errs[i] = call(p, ctx) })
		}
		running.Wait()
		return errors.Join(errs...)
	}
}

func newSpanExporter(ctx context.Context, target otlpTarget) (sdktrace.SpanExporter, error) {
	switch grpc := target.protocol == protocolGRPC; {
	case grpc && target.bare():
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpoint(target.endpoint))
	case grpc:
		return otlptracegrpc.New(ctx)
	case target.bare():
		return nil, errNoScheme
	default:
		return otlptracehttp.New(ctx)
	}
}

var errNoScheme = errors.New("an endpoint for OTLP over HTTP must start with http:// or https://")
