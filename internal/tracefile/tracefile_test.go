package tracefile

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/text/lines"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// sample returns a file of three lines: another service's span, a request and
// a step.
func sample(t testing.TB) (file string, records []spans.Record) {
	t.Helper()
	at := func(ms int) time.Time { return time.Unix(1.7e9, int64(ms)*1e6).UTC() }
	engine := &spans.Engine{Model: "m", Run: "run"}
	export := spans.Export{Exported: true, Weight: 4}
	request := &spans.Request{
		Engine: engine, Export: export, ID: "r1", Outcome: spans.Stop, Estimated: true,
		Arrived: at(0), Scheduled: at(1), Finished: at(9), Ended: at(9),
		FirstStep: spans.KeyStep{Number: 7, Duration: time.Millisecond, BatchSize: 2},
		Stages:    []spans.Interval{{Name: "tokenize", Start: at(0), Duration: time.Second}},
	}
	step := &spans.Step{
		Engine: engine, Export: export, Number: 7, Start: at(1), End: at(2),
		Tally: spans.Tally{Gaps: []spans.Gaps{{Count: 2, Total: time.Second}}},
	}

	var out bytes.Buffer
	tracer := sdktrace.NewTracerProvider(
		sdktrace.WithSyncer(NewExporter(&out)),
		sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "engine"))),
	).Tracer("test")
	start := func(name string, at time.Time, attrs []attribute.KeyValue) (trace.Span, spans.Ref) {
		_, span := tracer.Start(t.Context(), name, trace.WithTimestamp(at), trace.WithAttributes(attrs...))
		return span, spans.Ref{TraceID: span.SpanContext().TraceID(), SpanID: span.SpanContext().SpanID()}
	}
	span, _ := start(semconv.SpanStep, at(0), []attribute.KeyValue{attribute.BoolSlice("theirs", []bool{true})})
	span.End()
	span, request.Span = start(semconv.SpanRequest, request.Arrived, request.AppendAttributes(nil))
	for event := range request.Events(nil) {
		span.AddEvent(event.Name, trace.WithTimestamp(event.Time), trace.WithAttributes(event.Attributes...))
	}
	span.End(trace.WithTimestamp(request.Ended))
	span, step.Span = start(semconv.SpanStep, step.Start, step.AppendAttributes(nil))
	span.End(trace.WithTimestamp(step.End))
	return out.String(), []spans.Record{request, step}
}

func readText(t *testing.T, text string) (records []spans.Record, warnings string, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	err = ReadAll(t.Context(), []string{path}, Observer{Warn: func(err error) { warnings += err.Error() }}, func(e Entry) {
		if name, _ := e.Resource.Attributes().Get("service.name"); name.Str() != "engine" {
			t.Errorf("service.name = %q, want engine", name.Str())
		}
		records = append(records, e.Record)
	})
	return records, warnings, err
}

func zip(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestRecordsComeBack(t *testing.T) {
	file, want := sample(t)
	zipped := zip(file)
	for name, test := range map[string]struct{ text, warning string }{
		"clean":                    {text: file},
		"delivered twice":          {text: file + file},
		"as Windows saves it":      {text: "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n\r\n")},
		"no last newline":          {text: strings.TrimSpace(file)},
		"gzipped":                  {text: zipped},
		"with other signals":       {text: `{"resourceMetrics":[{}]}` + "\n{}\n" + file},
		"cut off":                  {text: file + file[:100], warning: "t.jsonl:4: the last line is cut off"},
		"cut off, then a newline":  {text: file + file[:100] + "\r\n\r\n", warning: "t.jsonl:4: the last line is cut off"},
		"cut off, and appended to": {text: file[:100] + file, warning: "t.jsonl:1: a batch was cut off"},
		"gzipped and cut off":      {text: zipped[:len(zipped)-4], warning: "stops short"},
	} {
		t.Run(name, func(t *testing.T) {
			got, warning, err := readText(t, test.text)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("records (-want +got):\n%s", diff)
			}
			if !strings.Contains(warning, test.warning) || (warning == "") != (test.warning == "") {
				t.Errorf("warning %q, want %q", warning, test.warning)
			}
		})
	}
}

func TestACutAtAnyByteLosesOnlyItsLine(t *testing.T) {
	file, want := sample(t)
	line, _, _ := strings.Cut(file, "\n")
	for cut := 1; cut < len(line); cut++ {
		for _, text := range []string{file + line[:cut], line[:cut] + file} {
			if got, warning, err := readText(t, text); err != nil || len(got) != len(want) || !strings.Contains(warning, "cut off") {
				t.Fatalf("cut after %q: %d records, warning %q, error %v", line[:cut], len(got), warning, err)
			}
		}
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	file, _ := sample(t)
	foreign, _, _ := strings.Cut(file, "\n")
	for name, test := range map[string]struct{ text, want string }{
		"only a cut line":   {file[:100], "t.jsonl: holds no spans before the cut"},
		"others' spans":     {foreign, "holds spans, but no request"},
		"events":            {`{"type":"engine","model":"m"}`, ":1: this is an event recording"},
		"Prometheus":        {"# HELP up Whether it is.\n", "Prometheus text"},
		"bare Prometheus":   {`vllm:x{a="b"} 1`, "Prometheus text"},
		"Jaeger's UI":       {`{"data":[{"traceID":"1"}]}`, "Jaeger's UI"},
		"Jaeger's API":      {`{"result":{"resourceSpans":[]}}`, "jq -c .result"},
		"indented":          {"{\n  \"resourceSpans\": []\n}", "indented JSON"},
		"metrics":           {`{"resourceMetrics":[]}`, "OTLP metrics or logs"},
		"protobuf":          {"\x00\x00\x01\xf2\n", "binary data"},
		"CSV":               {"a,b\n1,2\n", "not JSON"},
		"cut in the middle": {file[:100] + "\n" + file, ":1: the line stops in the middle"},
		"two on a line":     {foreign + file, ":1: more text follows"},
		"deep":              {`{"a":` + strings.Repeat("[", 1e5), "exceeded max depth"},
		"bad id":            {strings.Replace(file, `"spanId":"`, `"spanId":"x`, 1), ":1: not OTLP JSON"},
		"bad attribute":     {strings.ReplaceAll(file, `"stop"`, `"halt"`), ":2: llm_request span"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, _, err := readText(t, test.text); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("error %v, want %q", err, test.want)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	file, _ := sample(f)
	for line := range strings.Lines(file) {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, text string) {
		src := lines.NewReader(strings.NewReader(text), "f", MaxLine)
		r := reader{src: src, each: func(Entry) {}, seen: map[spans.Ref]struct{}{}}
		if err := r.read(t.Context()); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("error %q does not name its place", err)
		}
	})
}
