package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/export"
	"github.com/otelllm/otelllm-go/spans"
)

func (t *Telemetry) startTraces(ctx context.Context, c *config, res *resource.Resource) error {
	switch {
	case c.provider != nil && (len(c.destinations) > 0 || c.traceFile != ""):
		return errors.New("WithSpanExporter, WithSpanWriter and WithTraceFile cannot go with WithTracerProvider, which does its own exporting")
	case c.provider != nil:
		t.provider = c.provider
		return nil
	case !isRatio(c.sampler.requests) || !isRatio(c.sampler.steps.Value):
		return errors.New("a sample ratio must be from 0 to 1")
	}
	if err := t.startQueues(ctx, c, res); err != nil || len(t.queues) == 0 {
		return err
	}
	sampler := c.sampler.ready()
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
	add := func(to destination) {
		q := &queue{destination: to, batching: batching, pressure: c.pressure, resource: res, faults: t.bridge}
		q.start()
		t.queues = append(t.queues, q)
	}
	for i, to := range c.destinations {
		to.name = "custom_" + strconv.Itoa(i)
		add(to)
	}
	if c.traceFile != "" {
		rotation, offline := rotate.Config{Kind: rotate.Traces, Shared: true}, c.pressure == waitForDestination
		if !offline {
			rotation.Size, rotation.Total = rotate.DefaultSize, rotate.DefaultTotal
		}
		switch file, err := rotate.Open(c.traceFile, rotation); {
		case err == nil:
			add(linesTo(file))
		case offline || errors.Is(err, rotate.ErrNotOurs):
			return fmt.Errorf("trace file: %w", err)
		default:
			warn("going on without a trace file: %w", err)
		}
	}
	target := targetFromEnv("TRACES")
	if target.endpoint == "" {
		return nil
	}
	timeout := cmp.Or(millisecondsFromEnv("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT"), millisecondsFromEnv("OTEL_EXPORTER_OTLP_TIMEOUT"))
	batching.exportTimeout = min(batching.exportTimeout, cmp.Or(timeout, 10*time.Second))
	batching.patience = cmp.Or(timeout, batching.patience)
	client := newSpanClient(target)
	if c.wrapOTLP != nil {
		client = c.wrapOTLP(client)
	}
	add(destination{name: "otlp", upload: client.UploadTraces, stop: client.Stop, hint: target.hint})
	return client.Start(ctx)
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
	if target.bare {
		options = append(options, otlptracegrpc.WithEndpoint(target.endpoint))
	}
	return otlptracegrpc.NewClient(options...)
}
