package e2e

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/e2e/harness"
	"github.com/otelllm/otelllm-go/semconv"
)

const fileExporterConfig = `
receivers: {otlp: {protocols: {grpc: {endpoint: "${env:OTLP_ADDR}"}}}}
exporters: {file: {path: "${env:TRACES}"}}
service: {pipelines: {traces: {receivers: [otlp], exporters: [file]}}}
`

func TestFileOfTheCollectorReadsLikeOurOwn(t *testing.T) {
	dir := t.TempDir()
	theirs, ours := filepath.Join(dir, "collector.jsonl"), filepath.Join(dir, "otelllm.jsonl")
	otlpAddr, collector := startAgent(t, harness.WriteFile(t, "file.yaml", fileExporterConfig), "TRACES="+theirs)
	program := harness.Build(t, "cmd/otelllm")

	sendForeignSpans(t, otlpAddr)
	harness.Run(t, harness.Command(program, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + otlpAddr},
		"replay", recordingFile("mixed"), "--traces-out", ours))
	sendForeignSpans(t, otlpAddr)
	if err := collector.Stop(); err != nil {
		t.Fatal(err)
	}

	// On their way to a backend, a replay's spans are moved to the present.
	start := regexp.MustCompile(`"start":"[^"]*"`)
	for _, command := range [][]string{{"metrics"}, {"explain", "--json"}} {
		lines := func(file string) []string {
			out := harness.Run(t, harness.Command(program, nil, append(command, file)...))
			return slices.Sorted(strings.Lines(start.ReplaceAllString(out, "")))
		}
		want := lines(ours)
		if len(want) < 200 {
			t.Fatalf("%s printed only %d lines", command, len(want))
		}
		if diff := cmp.Diff(want, lines(theirs)); diff != "" {
			t.Errorf("%s (-our file +the Collector's):\n%.4000s", command, diff)
		}
	}
}

// sendForeignSpans sends those of another service, some with our names and some
// with vLLM's attributes.
func sendForeignSpans(t *testing.T, otlpAddr string) {
	t.Helper()
	exporter, err := otlptracegrpc.New(t.Context(), otlptracegrpc.WithEndpointURL("http://"+otlpAddr))
	if err != nil {
		t.Fatal(err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithSampler(sdktrace.AlwaysSample()),
		sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "shop"))))
	ctx := t.Context()
	for _, name := range []string{"GET /cart", semconv.SpanRequest, semconv.SpanScheduler, semconv.SpanStep, semconv.SpanQueue} {
		var span trace.Span
		ctx, span = provider.Tracer("shop").Start(ctx, name, trace.WithAttributes(
			semconv.Model.String("tiny-llama"), attribute.Int("gen_ai.usage.prompt_tokens", 7), attribute.Float64("gen_ai.latency.time_to_first_token", 1),
			attribute.BoolSlice("flags", []bool{true})))
		span.End()
	}
	if err := errors.Join(provider.ForceFlush(t.Context()), provider.Shutdown(t.Context())); err != nil {
		t.Fatal(err)
	}
}
