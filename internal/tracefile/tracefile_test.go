package tracefile

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/otelllm/otelllm-go/internal/otlpjson"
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
		Engine: engine, Export: export, ID: "r1", State: spans.StateDone, Outcome: spans.Stop, Estimated: true,
		Arrived: at(0), Scheduled: at(1), Finished: at(9), Ended: at(9),
		FirstStep: spans.KeyStep{Number: 7, Duration: time.Millisecond, BatchSize: 2},
		Stages:    []spans.Interval{{Name: "tokenize", Start: at(0), Duration: time.Second}},
		Causes:    []spans.Delay{{Cause: spans.CauseOwn, Time: 9 * time.Millisecond}},
	}
	step := &spans.Step{
		Engine: engine, Export: export, Number: 7, Start: at(1), End: at(2),
		Tally: spans.Tally{Gaps: []spans.Gaps{{Count: 2, Total: time.Second}}},
	}

	var out bytes.Buffer
	tracer := sdktrace.NewTracerProvider(
		sdktrace.WithSyncer(otlptrace.NewUnstarted(lineClient{out: &out})),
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

// A lineClient writes what an exporter that was never started gives it.
type lineClient struct {
	otlptrace.Client
	out *bytes.Buffer
}

func (c lineClient) UploadTraces(_ context.Context, batch []*tracepb.ResourceSpans) error {
	c.out.Write(otlpjson.AppendLine(nil, batch))
	return nil
}

func readText(t *testing.T, text string) (records []spans.Record, warnings string, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	err = ReadAll(t.Context(), []string{path}, Observer{Warn: func(err error) { warnings += err.Error() }}, func(e Entry) {
		if name := e.Resource.Text("service.name"); name != "engine" {
			t.Errorf("service.name = %q, want engine", name)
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

// reshape parses each line of a file, and writes it again with its keys sorted.
func reshape(t *testing.T, file, indent string) (out string) {
	t.Helper()
	for line := range strings.Lines(file) {
		var value any
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatal(err)
		}
		text, _ := json.Marshal(value)
		if indent != "" {
			text, _ = json.MarshalIndent(value, "", indent)
		}
		out += string(text) + "\n"
	}
	return out
}

func TestRecordsComeBack(t *testing.T) {
	file, want := sample(t)
	zipped, joined := zip(file), strings.ReplaceAll(strings.TrimSpace(file), "\n", ",\n")
	for name, test := range map[string]struct{ text, warning string }{
		"clean":                      {text: file},
		"delivered twice":            {text: file + file},
		"as Windows saves it":        {text: "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n\r\n")},
		"no newlines":                {text: strings.ReplaceAll(file, "\n", "")},
		"gzipped":                    {text: zipped},
		"with other signals":         {text: `{"resourceMetrics":[{}]}` + "\n{}\n" + file},
		"with sorted keys":           {text: reshape(t, file, "")},
		"indented":                   {text: reshape(t, file, "  ")},
		"in a list":                  {text: "[\n" + joined + "\n]"},
		"numbers without quotes":     {text: regexp.MustCompile(`"(\d{1,3}|\d{19})"`).ReplaceAllString(file, "$1")},
		"a whole number for a float": {text: strings.ReplaceAll(file, `{"doubleValue":4}`, `{"intValue":"4"}`)},
		"cut off":                    {text: file + file[:100], warning: "t.jsonl:4: the line is cut off"},
		"cut off in the middle":      {text: file[:100] + "\r\n\r\n" + file, warning: "t.jsonl:1: the line is cut off"},
		"cut off at its first byte":  {text: "{\n" + file, warning: "t.jsonl:1: the line is cut off"},
		"cut off, and appended to":   {text: file[:100] + file, warning: "t.jsonl:1: a batch was cut off"},
		"cut after its last span":    {text: file[:len(file)-4], warning: "t.jsonl:3: the line is cut off"},
		"indented and cut off":       {text: strings.TrimRight(reshape(t, file, " "), "}\n"), warning: "cut off"},
		"zeros from a power cut":     {text: strings.ReplaceAll(file, "\n", "\x00\x00\x00"), warning: "t.jsonl:1: "},
		"lines of a log":             {text: strings.Repeat("level=INFO msg=hello\n", 20) + file, warning: "t.jsonl: 20 damaged lines in all"},
		"too deep":                   {text: file + `{"data":` + strings.Repeat("[", 1e5), warning: "t.jsonl:4: malformed JSON"},
		"gzipped and cut off":        {text: zipped[:len(zipped)-4], warning: "stops short"},
		"gzipped, with a bad sum":    {text: zipped[:len(zipped)-4] + "oops", warning: "gzip file is damaged"},
		"gzipped, cut and appended":  {text: zipped[:len(zipped)/4] + zipped, warning: "gzip file"},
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

// read gives the records of a text, and its warnings.
func read(t *testing.T, text string) (entries []Entry, warnings string) {
	t.Helper()
	observer := Observer{Warn: func(err error) { warnings += err.Error() + "\n" }}
	if err := Read(t.Context(), strings.NewReader(text), "f", observer, func(e Entry) { entries = append(entries, e) }); err != nil {
		t.Fatal(err)
	}
	return entries, warnings
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	file, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(file)
}

func ids(entries []Entry) string {
	var ids []string
	for _, e := range entries {
		if request, ok := e.Record.(*spans.Request); ok {
			ids = append(ids, request.ID)
		}
	}
	return strings.Join(ids, " ")
}

func TestCrashesCostOnlyTheirSpans(t *testing.T) {
	if entries, warnings := read(t, testdata(t, "cut-twice.traces.jsonl")); ids(entries) != "r1 r4 r5" || !strings.Contains(warnings, "f:2:") {
		t.Errorf("cut twice: got %q and %q", ids(entries), warnings)
	}
	if entries, _ := read(t, testdata(t, "lost-newline.traces.jsonl")); ids(entries) != "r1 r2 r3" {
		t.Errorf("a lost newline: got %q", ids(entries))
	}
	file, want := sample(t)
	line := strings.Split(file, "\n")[1]
	for cut := 1; cut < len(line); cut++ {
		for _, text := range []string{file + line[:cut], line[:cut] + file, line[:cut] + line[:len(line)-cut] + "\n" + file} {
			if got, warning := read(t, text); len(got) != len(want) || !cmp.Equal(got[0].Record, want[0]) || warning == "" {
				t.Fatalf("cut after %q: %d records, warning %q", line[:cut], len(got), warning)
			}
		}
	}
}

func TestDamageWithinABatchCostsOneSpan(t *testing.T) {
	src := lines.Decompress(strings.NewReader(testdata(t, "sent-to-jaeger.jsonl.gz")), "f", MaxLine)
	batch, err := src.Next()
	if err != nil {
		t.Fatal(err)
	}
	whole, _ := read(t, string(batch))
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		at := random.IntN(len(batch))
		got, warning := read(t, string(batch[:at])+"\x00"+string(batch[at+1:]))
		if len(got) < len(whole)-1 || warning == "" {
			t.Fatalf("a zero at byte %d left %d of %d records, with the warning %q", at, len(got), len(whole), warning)
		}
	}
}

func TestABadFieldCostsOnlyItself(t *testing.T) {
	file, _ := sample(t)
	for name, test := range map[string]struct{ old, bad, ids, warning string }{
		"an id":             {`"spanId":"`, `"spanId":"x`, "r1", "neither hex nor base64; the field was left out"},
		"a count":           {`{"intValue":"7"}`, `{"intValue":"-7"}`, "r1", "is negative; the field was left out"},
		"a type":            {`{"boolValue":true}}`, `{"stringValue":"yes"}}`, "r1", "not a BOOL; the field was left out"},
		"one of some lists": {`[{"doubleValue":1}]`, `[{"doubleValue":1},{"doubleValue":2}]`, "r1", "wrong length; the field was left out"},
		"the outcome":       {`"stop"`, `"halt"`, "", "f:2: llm_request span"},
		"the name":          {`"llm_request"`, `"chat"`, "", `renamed to "chat"; the span was left out`},
		"no name":           {`"name":"llm_request",`, ``, "", `renamed to ""`},
		"a time":            {`"1700000000009000000"`, `"noon"`, "", "not a time; the span was left out"},
	} {
		t.Run(name, func(t *testing.T) {
			entries, warnings := read(t, strings.ReplaceAll(file, test.old, test.bad))
			if _, step := entries[len(entries)-1].Record.(*spans.Step); ids(entries) != test.ids || !step || !strings.Contains(warnings, test.warning) {
				t.Errorf("got %q and the warnings\n%swant %q, the step and %q", ids(entries), warnings, test.ids, test.warning)
			}
		})
	}
}

func TestTempo(t *testing.T) {
	v1 := testdata(t, "tempo.json")
	for name, text := range map[string]string{
		"/api/traces":    v1,
		"/api/v2/traces": `{"trace":` + strings.Replace(v1, "batches", "resourceSpans", 1) + `,"metrics":{}}`,
		"Tempo 1":        strings.Replace(v1, "scopeSpans", "instrumentationLibrarySpans", 1),
	} {
		entries, warnings := read(t, strings.ReplaceAll(text, "\n", ""))
		if ids(entries) != "r1" || warnings != "" {
			t.Fatalf("%s: got %q and the warnings %q", name, ids(entries), warnings)
		}
		if id := entries[0].Record.(*spans.Request).Span.TraceID.String(); id != "0123456789abcdef01fedcba98765432" {
			t.Errorf("%s: the trace id is %s", name, id)
		}
	}
}

// The files are the replies of a real Jaeger 2, and what a replay had sent to it.
func TestJaeger(t *testing.T) {
	byID := func(name string) map[spans.Ref]spans.Record {
		entries, warnings := read(t, testdata(t, name))
		if len(entries) < 9 || warnings != "" {
			t.Fatalf("%s: %d records, and the warnings %q", name, len(entries), warnings)
		}
		records := map[spans.Ref]spans.Record{}
		for _, e := range entries {
			if service := e.Resource.Text("service.name"); service != "otelllm-replay" {
				t.Errorf("%s: the service is %q", name, service)
			}
			switch r := e.Record.(type) {
			case *spans.Request:
				records[r.Span] = r
			case *spans.Step:
				records[r.Span] = r
			}
		}
		return records
	}
	want := byID("sent-to-jaeger.jsonl.gz")
	for _, name := range []string{"jaeger.json.gz", "jaeger-v3.json.gz"} {
		got := byID(name)
		// The replay moved the spans in time, and Jaeger keeps microseconds.
		var shift *time.Duration
		moved := cmp.Comparer(func(a, b time.Time) bool {
			if a.IsZero() || b.IsZero() || a.Equal(b) {
				return a.Equal(b)
			}
			if shift == nil {
				shift = new(a.Sub(b).Abs())
			}
			return (a.Sub(b).Abs() - *shift).Abs() <= 2*time.Microsecond
		})
		if diff := cmp.Diff(want, got, moved); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestRotatedFilesAreReadOnceAndInOrder(t *testing.T) {
	line, _, _ := strings.Cut(testdata(t, "cut-twice.traces.jsonl"), "\n")
	// Without span ids, only the names of the files can prevent counting twice.
	line = regexp.MustCompile(`"spanId":"\w+",`).ReplaceAllString(line, "")
	path := filepath.Join(t.TempDir(), "t.jsonl")
	for ending, text := range map[string]string{
		".20250101T000000.000Z":                "a",
		"-2026-01-01T00-00-00.000-size.gz":     "b",
		"-2026-01-02T00-00-00.000-size":        "c",
		"-2026-01-02T00-00-00.000-size.gz.tmp": "half",
		"":                                     "d",
	} {
		if err := os.WriteFile(path+ending, []byte(zip(strings.Replace(line, "r1", text, 1))), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	globbed, _ := filepath.Glob(path + "*")
	for _, paths := range [][]string{{path}, globbed} {
		var entries []Entry
		if err := ReadAll(t.Context(), paths, Observer{}, func(e Entry) { entries = append(entries, e) }); err != nil || ids(entries) != "a b c d" {
			t.Fatalf("%v: got %q and the error %v", paths, ids(entries), err)
		}
		if entries[0].Path != path {
			t.Errorf("the path is %s, want the one named", entries[0].Path)
		}
	}
}

func TestManyChunksStayInOrder(t *testing.T) {
	line, _, _ := strings.Cut(testdata(t, "cut-twice.traces.jsonl"), "\n")
	line = regexp.MustCompile(`"spanId":"\w+",`).ReplaceAllString(line, "")
	var file strings.Builder
	var want []string
	for i := 0; file.Len() < 8*chunkSize; i++ {
		want = append(want, strconv.Itoa(i))
		file.WriteString(strings.Replace(line, "r1", want[i], 1) + "\n")
	}
	entries, warnings := read(t, file.String()+"oops")
	if ids(entries) != strings.Join(want, " ") || !strings.Contains(warnings, fmt.Sprintf("f:%d:", len(want)+1)) {
		t.Errorf("got %d of %d records, or out of order, and the warnings %q", len(entries), len(want), warnings)
	}
}

func TestASilentInputDoesNotOutwaitTheContext(t *testing.T) {
	silent, w := io.Pipe()
	defer w.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = w.Write([]byte("{")) // which returns once the reading has begun
		cancel()
	}()
	if err := Read(ctx, silent, "f", Observer{}, func(Entry) {}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	file, _ := sample(t)
	foreign, _, _ := strings.Cut(file, "\n")
	for name, test := range map[string]struct{ text, want string }{
		"only a cut line": {file[:100], "t.jsonl: holds no whole request"},
		"others' spans":   {foreign, "holds spans, but no request"},
		"events":          {`{"type":"engine","model":"m"}`, ":1: this is an event recording"},
		"Prometheus":      {"# HELP up Whether it is.\n", "Prometheus text"},
		"bare Prometheus": {`vllm:x{a="b"} 1`, "Prometheus text"},
		"Jaeger's error":  {`{"data":null,"errors":[{"code":404,"msg":"trace not found"}]}`, `"trace not found"`},
		"Tempo's search":  {`{"traces":[{"traceID":"1"}]}`, "a search in Tempo"},
		"metrics":         {`{"resourceMetrics":[]}`, "OTLP metrics or logs"},
		"protobuf":        {"\x00\x00\x01\xf2\n", "binary data"},
		"CSV":             {"a,b\n1,2\n", "not JSON"},
		"deep":            {`{"a":` + strings.Repeat("[", 1e5), "exceeded max depth"},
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
	f.Add(`{"data":[{"spans":[{"traceID":"1","spanID":"2","operationName":"llm_request","startTime":1,"duration":1,"tags":[{"key":"otelllm.engine.run","type":"string","value":"r"}]}]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if err := Read(t.Context(), strings.NewReader(text), "f", Observer{}, func(Entry) {}); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("error %q does not name its place", err)
		}
	})
}
