package setup_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

// runOnce serves one request in one step, so that the spans have parents and links.
func runOnce(t *testing.T, id string, opts ...setup.Option) {
	t.Helper()
	tel, engine := start(t, opts...)
	_, r := engine.StartRequest(t.Context(), otelllm.RequestInfo{ID: id, PromptTokens: 10})
	r.Queued()
	step := engine.StartStep()
	step.Schedule(r, 10)
	step.Output(r, 1)
	step.Finish(r, otelllm.Stop)
	step.End()
	r.End()
	if err := tel.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestTraceFileHoldsWhatTheCollectorWouldWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "traces.jsonl")
	var want strings.Builder
	runOnce(t, "r1", setup.WithTraceFile(path), setup.WithSpanWriter(&want))

	written, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(written)
	if err != nil {
		t.Fatal(err)
	}
	got, err := new(ptrace.JSONMarshaler).MarshalTraces(traces)
	if err != nil || !strings.Contains(string(got), `"links"`) {
		t.Fatalf("want spans with links, got %s, %v", got, err)
	}
	if diff := cmp.Diff(want.String(), string(got)+"\n"); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestTraceFileKeepsEarlierRuns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "traces.jsonl")
	runOnce(t, "first", setup.WithTraceFile(path))
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	runOnce(t, "crashed", setup.WithTraceFile(path))
	if err := os.Truncate(path, info.Size()+100); err != nil {
		t.Fatal(err)
	}
	runOnce(t, "third", setup.WithTraceFile(path))

	var ids []string
	err = tracefile.ReadAll(t.Context(), []string{path}, tracefile.Observer{}, func(e tracefile.Entry) {
		if r, ok := e.Record.(*spans.Request); ok {
			ids = append(ids, r.ID)
		}
	})
	if diff := cmp.Diff([]string{"first", "third"}, ids); diff != "" || err != nil {
		t.Errorf("error %v; requests -want +got:\n%s", err, diff)
	}
}

func TestTraceFileIsRotated(t *testing.T) {
	path := filepath.Join(t.TempDir(), "traces.jsonl")
	runOnce(t, "first", setup.WithTraceFile(path))
	if err := os.Truncate(path, rotate.DefaultSize); err != nil { // which takes no space
		t.Fatal(err)
	}
	runOnce(t, "second", setup.WithTraceFile(path))
	if earlier := rotate.Earlier(path); len(earlier) != 1 {
		t.Errorf("got the rotated files %q", earlier)
	}
}

func TestBadTraceFileIsRefused(t *testing.T) {
	dir := t.TempDir()
	model := filepath.Join(dir, "model.gguf")
	if err := os.WriteFile(model, []byte("GGUF"), 0o666); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir, filepath.Join(dir, "missing", "traces.jsonl"), model} {
		if _, err := setup.New(t.Context(), setup.WithTraceFile(path), setup.WithOffline()); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want an error that names the path", path, err)
		}
		if path != model {
			runOnce(t, "served all the same", setup.WithTraceFile(path))
		} else if _, err := setup.New(t.Context(), setup.WithTraceFile(path)); err == nil {
			t.Error("a file of another kind was taken")
		}
	}
	if got, _ := os.ReadFile(model); string(got) != "GGUF" {
		t.Errorf("the file of another kind now holds %q", got)
	}
	if _, err := setup.New(t.Context(), setup.WithTraceFile("-"), setup.WithTracerProvider(noop.NewTracerProvider())); err == nil {
		t.Error("a trace file that would stay empty beside the program's own provider was accepted")
	}
}
