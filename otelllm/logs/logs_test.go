package logs_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/logs"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func TestEngineLine(t *testing.T) {
	var out bytes.Buffer
	g := rig.New(t, setup.WithSinks(logs.NewEngines(slog.New(slog.NewTextHandler(&out, nil)), 10*time.Second)))
	tick := func(at float64) {
		g.Set(at)
		g.Engine.Tick()
	}
	tick(10)

	first, second := g.Queue("first", 100, 10), g.Queue("second", 50, 10)
	g.Step(11, 12, func(s otelllm.Step) {
		s.Schedule(first, 25)
		s.Cached(first, 75)
		s.Output(first, 5)
		s.Draft(first, 8, 4)
		s.KVUsage(0.25)
	})
	tick(20)
	g.Step(21, 22, func(s otelllm.Step) {
		s.CacheReset()
		s.Schedule(second, 50)
		s.Cached(second, 0)
	})
	second.Output(20, g.At(23))
	first.Abort(g.At(24))
	second.Abort(g.At(24))
	tick(30)
	tick(40)
	g.Shutdown()

	want := []string{
		"time=2026-01-01T00:00:20.000Z level=INFO msg=engine model=m engine=0 prompt_tokens_per_s=10 output_tokens_per_s=0.5 running=1 waiting=1 kv_usage=0.25 prefix_hit_rate=0.75 draft_acceptance=0.5",
		"time=2026-01-01T00:00:30.000Z level=INFO msg=engine model=m engine=0 prompt_tokens_per_s=5 output_tokens_per_s=2 running=0 waiting=0 kv_usage=0.25 prefix_hit_rate=0",
	}
	if diff := cmp.Diff(want, strings.Split(strings.TrimSpace(out.String()), "\n")); diff != "" {
		t.Errorf("lines (-want +got):\n%s", diff)
	}
}

func TestRequestLineHasItsTraceID(t *testing.T) {
	var out bytes.Buffer
	g := rig.New(t, setup.WithSinks(logs.NewRequests(slog.New(slog.NewTextHandler(&out, nil)))))
	r := g.Queue("two\nlines", 10, 0)
	r.Fail("out_of_memory", g.At(1))
	g.Shutdown()
	for _, want := range []string{"level=WARN", `id="two\nlines"`, "error_type=out_of_memory", "trace_id=" + r.Stats().Span.TraceID.String() + " exported=true\n"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the line %q lacks %q", out.String(), want)
		}
	}
}

type blockedLog struct {
	bytes.Buffer
	entered, release chan struct{}
}

func (b *blockedLog) Write(p []byte) (int, error) {
	if b.Len() == 0 {
		close(b.entered)
	}
	<-b.release
	return b.Buffer.Write(p)
}

func TestBlockedLogDropsLinesAndSaysSo(t *testing.T) {
	out := &blockedLog{entered: make(chan struct{}), release: make(chan struct{})}
	sink := logs.NewRequests(slog.New(slog.NewTextHandler(out, nil)))
	g := rig.New(t, setup.WithSinks(sink), setup.WithSampleRatio(0))
	g.Queue("r", 1, 0).Abort()
	<-out.entered
	for range 4096 + 100 {
		g.Queue("r", 1, 0).Abort()
	}
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	if err := sink.Flush(expired); err == nil {
		t.Error("Flush of a blocked log gave no error")
	}
	close(out.release)
	g.Shutdown()
	if lines := strings.Count(out.String(), "msg=request"); lines != 4097 || !strings.Contains(out.String(), `msg="log lines dropped" count=100`) {
		t.Errorf("got %d lines, ending in %q; want 4097 and a count of 100 dropped", lines, out.String()[out.Len()-100:])
	}
}
