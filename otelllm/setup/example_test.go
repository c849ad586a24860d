package setup_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func Example() {
	ctx := context.Background()
	tel, err := setup.New(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer tel.Shutdown(ctx)
	mux := http.NewServeMux()
	mux.Handle("/metrics", tel.MetricsHandler())
	engine := tel.Engine(otelllm.EngineInfo{Model: "llama-3-8b", MaxModelLen: 8192})

	_, req := engine.StartRequest(ctx, otelllm.RequestInfo{ID: "r1", PromptTokens: 20})
	defer req.End()
	req.Queued()

	scrape := httptest.NewRecorder()
	mux.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if strings.HasPrefix(line, "vllm:num_requests_waiting") {
			fmt.Print(line)
		}
	}
	// Output: vllm:num_requests_waiting{engine="0",model_name="llama-3-8b"} 1
}

// A program with its own provider needs only WithTracerProvider. The sampler,
// the keep processor and WithTailKeep add weights and tail keep.
func ExampleWithTracerProvider() {
	ctx := context.Background()
	exporter := tracetest.NewInMemoryExporter()
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithSampler(setup.NewSampler(0, 0)),
		sdktrace.WithSpanProcessor(setup.NewKeepProcessor(sdktrace.NewSimpleSpanProcessor(exporter))),
	)
	tel, err := setup.New(ctx, setup.WithTracerProvider(provider), setup.WithEngineOptions(otelllm.WithTailKeep(10, 100)))
	if err != nil {
		log.Fatal(err)
	}
	defer tel.Shutdown(ctx)

	_, req := tel.Engine(otelllm.EngineInfo{Model: "llama-3-8b"}).StartRequest(ctx, otelllm.RequestInfo{})
	req.Queued()
	req.Fail("out_of_memory")
	for _, span := range exporter.GetSpans() {
		fmt.Println(span.Name, span.Status.Code)
	}
	// Output:
	// queue Unset
	// llm_request Error
}

func ExampleWithRegisterer() {
	ctx := context.Background()
	registry := prometheus.NewRegistry()
	tel, err := setup.New(ctx, setup.WithRegisterer(registry))
	if err != nil {
		log.Fatal(err)
	}
	defer tel.Shutdown(ctx)
	tel.Engine(otelllm.EngineInfo{Model: "llama-3-8b"})

	families, err := registry.Gather()
	fmt.Println(families[len(families)-1].GetName(), err)
	// Output: vllm:time_to_first_token_seconds <nil>
}

// Telemetry is a producer for any metric reader, such as a periodic one that
// pushes the program's other metrics.
func ExampleTelemetry_Produce() {
	ctx := context.Background()
	tel, err := setup.New(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer tel.Shutdown(ctx)
	tel.Engine(otelllm.EngineInfo{Model: "llama-3-8b"})

	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(tel))
	defer sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)).Shutdown(ctx)

	var collected metricdata.ResourceMetrics
	err = reader.Collect(ctx, &collected)
	fmt.Println(collected.ScopeMetrics[0].Scope.Name, err)
	// Output: github.com/otelllm/otelllm-go <nil>
}

// The file needs no Collector: `otelllm explain traces.jsonl` reads it.
func ExampleWithTraceFile() {
	folder, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	ctx, path := context.Background(), filepath.Join(folder, "traces.jsonl")
	tel, err := setup.New(ctx, setup.WithTraceFile(path))
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)

	_, req := tel.Engine(otelllm.EngineInfo{Model: "llama-3-8b"}).StartRequest(ctx, otelllm.RequestInfo{ID: "r1"})
	req.Reject("prompt_too_long")
	fmt.Println(tel.Shutdown(ctx))

	text, err := os.ReadFile(path)
	fmt.Println(strings.Count(string(text), `"llm_request"`), err)
	// Output:
	// <nil>
	// 1 <nil>
}
