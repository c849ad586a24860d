package connector

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/connector/spanmetricsconnector"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/connector/connectortest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/otelllm/otelllm-go/semconv"
)

// BenchmarkAgainstSpanMetrics gives the same spans to this connector and to the
// stock span metrics connector, in turns and on one goroutine. A ratio over 1
// means that this one is faster.
//
// The stock connector runs with its defaults, which read no attribute and give
// one series for each span name, and with the labels and exemplars that it would
// need to tell engines and outcomes apart.
//
// As in a Collector, each batch is unmarshalled just before it is consumed. That
// is timed by itself, as "unmarshal". A batch counts with its best time, which
// leaves out the garbage collector and whatever else the machine was doing.
func BenchmarkAgainstSpanMetrics(b *testing.B) {
	var messages [][]byte
	spans := 0
	for _, name := range []string{"basic", "mixed", "chunked_prefill", "spec_decode"} {
		for _, batch := range replayed(b, recordingPath(name)).batches {
			message, err := new(ptrace.ProtoMarshaler).MarshalTraces(batch)
			check(b, err)
			messages, spans = append(messages, message), spans+batch.SpanCount()
		}
	}
	stock := spanmetricsconnector.NewFactory()
	labelled := stock.CreateDefaultConfig().(*spanmetricsconnector.Config)
	labelled.Dimensions = []spanmetricsconnector.Dimension{
		{Name: string(semconv.Model)}, {Name: string(semconv.EngineName)}, {Name: string(semconv.Outcome)},
	}
	labelled.Exemplars.Enabled = true
	connectors := map[string]connector.Traces{
		"otelllm":        startForBenchmark(b, NewFactory(), defaultConfig()),
		"stock":          startForBenchmark(b, stock, stock.CreateDefaultConfig()),
		"stock-labelled": startForBenchmark(b, stock, labelled),
	}

	times := map[string][][]time.Duration{"unmarshal": make([][]time.Duration, len(messages))}
	for name := range connectors {
		times[name] = make([][]time.Duration, len(messages))
	}
	for b.Loop() {
		for i, message := range messages {
			for name, c := range connectors {
				began := time.Now()
				batch, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(message)
				received := time.Now()
				if err == nil {
					err = c.ConsumeTraces(b.Context(), batch)
				}
				times[name][i] = append(times[name][i], time.Since(received))
				times["unmarshal"][i] = append(times["unmarshal"][i], received.Sub(began))
				check(b, err)
			}
		}
	}

	rates := map[string]float64{}
	for name, byBatch := range times {
		var total time.Duration
		for _, runs := range byBatch {
			total += slices.Min(runs)
		}
		rates[name] = float64(spans) / total.Seconds()
		b.ReportMetric(rates[name], name+"-spans/s")
	}
	b.ReportMetric(0, "ns/op")
	received := func(name string) float64 { return 1 / (1/rates[name] + 1/rates["unmarshal"]) }
	b.ReportMetric(received("otelllm")/received("stock-labelled"), "ratio-received")
	b.ReportMetric(rates["otelllm"]/rates["stock"], "ratio")
	b.ReportMetric(rates["otelllm"]/rates["stock-labelled"], "ratio-labelled")
}

func startForBenchmark(b *testing.B, factory connector.Factory, config component.Config) connector.Traces {
	c, err := factory.CreateTracesToMetrics(b.Context(), connectortest.NewNopSettings(factory.Type()), config, consumertest.NewNop())
	check(b, err)
	check(b, c.Start(b.Context(), componenttest.NewNopHost()))
	b.Cleanup(func() { check(b, c.Shutdown(context.Background())) })
	return c
}
