package setup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/internal/text/promtext"
)

func (t *Telemetry) startMetrics(ctx context.Context, c *config, res *resource.Resource) error {
	registry := prometheus.NewRegistry()
	t.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true, ErrorHandling: promhttp.ContinueOnError})
	reader, err := promtext.NewReader(t, registry)
	if err == nil && c.registerer != nil {
		err = c.registerer.Register(registry)
	}
	if err != nil {
		return err
	}
	// A reader works only once a provider has it. This one starts no goroutine,
	// and is left open so that the final numbers can be scraped.
	sdkmetric.NewMeterProvider(sdkmetric.WithResource(res), sdkmetric.WithReader(reader))

	var exporter sdkmetric.Exporter
	switch target := targetFromEnv("METRICS"); {
	case target.endpoint == "":
		return nil
	case target.bare:
		exporter, err = otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpoint(target.endpoint))
	case target.protocol == protocolGRPC:
		exporter, err = otlpmetricgrpc.New(ctx)
	case target.protocol == protocolJSON:
		warn("the OTLP protocol http/json is not followed for metrics, which go as http/protobuf")
		fallthrough
	default:
		exporter, err = otlpmetrichttp.New(ctx)
	}
	if err != nil {
		return fmt.Errorf("OTLP metric exporter: %w", err)
	}
	reader = sdkmetric.NewPeriodicReader(exporter, sdkmetric.WithProducer(t))
	push := sdkmetric.NewMeterProvider(sdkmetric.WithResource(res), sdkmetric.WithReader(reader))
	t.flushers, t.closers = append(t.flushers, push.ForceFlush), append(t.closers, push.Shutdown)
	return nil
}

// Produce returns a snapshot of every series. It makes Telemetry a producer for
// the program's own metric reader, through [sdkmetric.WithProducer].
func (t *Telemetry) Produce(ctx context.Context) ([]metricdata.ScopeMetrics, error) {
	if t.bridge == nil {
		return nil, nil
	}
	scopes, err := t.bridge.Produce(ctx)
	if err != nil || len(t.queues) == 0 {
		return scopes, err
	}
	var produced, results []metricdata.DataPoint[float64]
	now := time.Now()
	for _, q := range t.queues {
		point := func(n int64, labels ...attribute.KeyValue) metricdata.DataPoint[float64] {
			set := attribute.NewSet(append(labels, attribute.String("exporter", q.name))...)
			return metricdata.DataPoint[float64]{Attributes: set, StartTime: q.started, Time: now, Value: float64(n)}
		}
		results = append(results,
			point(q.exported.Load(), attribute.String("result", "exported")),
			point(q.queueFull.Load(), attribute.String("result", "queue_full")),
			point(q.failed.Load(), attribute.String("result", "export_failed")),
		)
		// Read last, so that it is never less than the sum of the results.
		produced = append(produced, point(q.produced.Load()))
	}
	scopes[0].Metrics = append(scopes[0].Metrics,
		counter("otelllm_sdk_spans_produced_total", produced), counter("otelllm_sdk_spans_total", results))
	return scopes, nil
}

var catalogue = bridge.Metrics()

func counter(name string, points []metricdata.DataPoint[float64]) metricdata.Metrics {
	m := catalogue[slices.IndexFunc(catalogue, func(m bridge.Metric) bool { return m.Name == name })]
	return metricdata.Metrics{Name: m.Name, Description: m.Help, Data: metricdata.Sum[float64]{
		DataPoints: points, Temporality: metricdata.CumulativeTemporality, IsMonotonic: true,
	}}
}
