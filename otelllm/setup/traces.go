package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/otelllm/otelllm-go/internal/otlpjson"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/export"
	"github.com/otelllm/otelllm-go/spans"
)

func (t *Telemetry) startTraces(ctx context.Context, c *config, res *resource.Resource) error {
	if c.provider != nil {
		if len(c.destinations) > 0 || c.traceFile != "" {
			return errors.New("WithSpanExporter, WithSpanClient and WithTraceFile cannot go with WithTracerProvider, which does its own exporting")
		}
		t.provider = c.provider
		return nil
	}
	if !isRatio(c.sampling.requests) || !isRatio(c.sampling.steps.Value) {
		return errors.New("a sample ratio must be from 0 to 1")
	}
	// Not through the provider, which skips its processors if the context is done.
	t.flushers = append(t.flushers, t.eachQueue((*queue).ForceFlush))
	t.closers = append(t.closers, t.eachQueue((*queue).Shutdown))
	if err := t.startQueues(ctx, c, res); err != nil || len(t.queues) == 0 {
		return err
	}
	sampler := c.sampling.sampler()
	sampler.overruled = func() { t.mark(spans.LossCallerUnsampled, 1) }
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(res), sdktrace.WithSampler(sampler), sdktrace.WithIDGenerator(export.IDs{})}
	for _, q := range t.queues {
		options = append(options, sdktrace.WithSpanProcessor(NewKeepProcessor(q)))
	}
	t.provider = sdktrace.NewTracerProvider(options...)
	t.engineOptions = []otelllm.Option{
		otelllm.WithTracerProvider(export.Provider{TracerProvider: t.provider, Sample: sampler.sampleRequest}),
		otelllm.WithTailKeep(keepPerSecond, keepBurst),
	}
	return nil
}

// startQueues gives each destination its own, so that one that hangs does not starve another.
func (t *Telemetry) startQueues(ctx context.Context, c *config, res *resource.Resource) error {
	batching := batchingFromEnv()
	add := func(name string, to destination) error {
		q := &queue{batching: batching, name: name, to: to, pressure: c.pressure, resource: res}
		q.to.faults = t.bridge
		if to.client != nil {
			if err := to.client.Start(ctx); err != nil {
				return fmt.Errorf("span exporter %s: %w", name, err)
			}
		}
		q.start()
		t.queues = append(t.queues, q)
		return nil
	}
	for i, to := range c.destinations {
		if err := add("custom_"+strconv.Itoa(i), to); err != nil {
			return err
		}
	}
	if c.traceFile != "" {
		rotation, offline := rotate.Config{Kind: rotate.Traces, Shared: true}, c.pressure == waitForDestination
		if !offline {
			rotation.Size, rotation.Total = rotate.DefaultSize, rotate.DefaultTotal
		}
		switch file, err := rotate.Open(c.traceFile, rotation); {
		case err == nil:
			_ = add("file", destination{client: otlpjson.NewClient(file)}) // it needs no start
		case offline || errors.Is(err, rotate.ErrNotOurs):
			return fmt.Errorf("trace file: %w", err)
		default:
			otel.Handle(fmt.Errorf("otelllm: going on without a trace file: %w", err))
		}
	}
	target := targetFromEnv("TRACES", true)
	if target.endpoint == "" {
		return nil
	}
	client := newSpanClient(target)
	timeout := millisecondsFromEnv("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", millisecondsFromEnv("OTEL_EXPORTER_OTLP_TIMEOUT", 0))
	batching.exportTimeout = min(batching.exportTimeout, cmp.Or(timeout, 10*time.Second))
	batching.patience = cmp.Or(timeout, batching.patience)
	if c.wrapOTLP != nil {
		client = c.wrapOTLP(client)
	}
	return add("otlp", destination{client: client, hint: target.hint})
}

// eachQueue calls the queues side by side, so that an exporter that hangs does
// not use up the others' time.
func (t *Telemetry) eachQueue(call func(*queue, context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		errs := make([]error, len(t.queues))
		var running sync.WaitGroup
		for i, q := range t.queues {
			running.Go(func() { errs[i] = call(q, ctx) })
		}
		running.Wait()
		return errors.Join(errs...)
	}
}

// newSpanClient returns one that notices within seconds that a receiver is back. By
// default gRPC would pause for up to two minutes. The timeout is left to the queue,
// which could not tell the client's own from a refusal.
func newSpanClient(target otlpTarget) otlptrace.Client {
	retry := otlptracegrpc.RetryConfig{Enabled: true, InitialInterval: retryPause, MaxInterval: 2 * retryPause}
	if target.protocol != protocolGRPC {
		return otlptracehttp.NewClient(otlptracehttp.WithRetry(otlptracehttp.RetryConfig(retry)), otlptracehttp.WithTimeout(0))
	}
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 20 * time.Second}
	reconnect.Backoff.MaxDelay = reconnect.Backoff.BaseDelay
	options := []otlptracegrpc.Option{otlptracegrpc.WithRetry(retry), otlptracegrpc.WithTimeout(0), otlptracegrpc.WithDialOption(grpc.WithConnectParams(reconnect))}
	if target.bare() {
		options = append(options, otlptracegrpc.WithEndpoint(target.endpoint))
	}
	return otlptracegrpc.NewClient(options...)
}
