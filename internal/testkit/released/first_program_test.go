package released

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// This file is a user's program, written against the first release. Do not edit it:
// testdata/first-program.txt is what it gave there.

// firstWatcher notes what it hears of open requests.
type firstWatcher struct{ lines []string }

func (w *firstWatcher) Progress(r *spans.Request, p spans.Progress) {
	w.lines = append(w.lines, fmt.Sprint("progress ", r.ID, p.Change, p.From, p.To, r.PromptTokens, r.Queued.IsZero(), r.Outcome))
}

func (w *firstWatcher) Request(r *spans.Request) {
	w.lines = append(w.lines, fmt.Sprint("request ", r.ID, " ", r.Outcome, r.Budget, r.Steps, r.Verdict))
}

func (w *firstWatcher) Step(s *spans.Step) {
	w.lines = append(w.lines, fmt.Sprint("step ", s.Number, s.BatchSize, s.PrefillTokens, s.Heaviest, s.Tally.OutputTokens))
}

func (*firstWatcher) Status(*spans.Engine, spans.Status) {}
func (*firstWatcher) Fault(spans.Fault)                  {}

// firstProgram returns a line for each thing that it heard, scraped and exported.
func firstProgram(t *testing.T) []string {
	ctx, origin := context.Background(), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	var elapsed atomic.Int64
	pass := func(ms time.Duration) { elapsed.Add(int64(ms * time.Millisecond)) }
	watcher, exporter := new(firstWatcher), tracetest.NewInMemoryExporter()
	tel, err := setup.New(ctx, setup.WithOffline(), setup.WithSpanExporter(exporter), setup.WithSinks(watcher))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = tel.Shutdown(ctx) }()
	engine := tel.Engine(otelllm.EngineInfo{Model: "m", MaxModelLen: 4096, MaxAdapters: 2, DraftTokens: 2},
		otelllm.WithClock(func() time.Time { return origin.Add(time.Duration(elapsed.Load())) }),
		otelllm.WithSLO(otelllm.SLO{WorstGap: 100 * time.Millisecond}))
	step := func(ms time.Duration, report func(otelllm.Step)) {
		s := engine.StartStep()
		forward := s.StartPhase(semconv.PhaseForward).OnRank(0)
		pass(ms)
		forward.End()
		report(s)
		s.End()
		pass(1)
	}

	_, chat := engine.StartRequest(ctx, otelllm.RequestInfo{ID: "chat", PromptTokens: 100, MaxTokens: 9, Adapter: "sql", Operation: "chat"})
	tokenize := chat.StartStage(semconv.StageTokenize)
	pass(2)
	tokenize.End()
	chat.Queued()
	step(20, func(s otelllm.Step) { s.Schedule(chat, 36); s.Cached(chat, 64); s.Output(chat, 1); s.KVUsage(0.1) })
	step(10, func(s otelllm.Step) { s.Schedule(chat, 3); s.Draft(chat, 2, 1); s.Output(chat, 2) })
	_, long := engine.StartRequest(ctx, otelllm.RequestInfo{ID: "long", PromptTokens: 3000})
	long.Queued()
	step(400, func(s otelllm.Step) {
		s.Schedule(chat, 1)
		s.Schedule(long, 2000)
		s.Cached(long, 0)
		s.Output(chat, 1)
	})
	step(200, func(s otelllm.Step) {
		s.Preempt(chat)
		s.Schedule(long, 1000)
		s.Output(long, 1)
		s.Finish(long, otelllm.Length)
	})
	long.End()
	step(30, func(s otelllm.Step) { s.Schedule(chat, 104); s.Output(chat, 1); s.Finish(chat, otelllm.Stop) })
	chat.End()

	_, pair := engine.StartParent(ctx, otelllm.RequestInfo{ID: "pair", N: 2})
	for i := range 2 {
		_, sequence := engine.StartRequest(ctx, otelllm.RequestInfo{ID: fmt.Sprint("pair-", i), PromptTokens: 5, Parent: pair})
		sequence.Scheduled()
		for range 2 + i {
			pass(7)
			sequence.Output(1)
		}
		sequence.Finish(otelllm.Stop)
		sequence.End()
	}
	pair.End()
	for id, end := range map[string]func(*otelllm.Request){
		"left":    func(r *otelllm.Request) { r.Abort() },
		"refused": func(r *otelllm.Request) { r.Reject("prompt_too_long") },
		"failed":  func(r *otelllm.Request) { r.Fail("out_of_memory") },
	} {
		_, r := engine.StartRequest(ctx, otelllm.RequestInfo{ID: id})
		r.Update(otelllm.Facts{PromptTokens: 10})
		end(r)
	}
	if err := tel.Flush(ctx); err != nil {
		t.Fatal(err)
	}

	lines := watcher.lines
	scrape := httptest.NewRecorder()
	tel.MetricsHandler().ServeHTTP(scrape, httptest.NewRequestWithContext(ctx, http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(scrape.Body.String()) {
		if line[0] != '#' && !strings.Contains(line, "_bucket{") && !strings.HasPrefix(line, "target_info") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	for _, span := range exporter.GetSpans() {
		name := fmt.Sprint(span.Name, " ", span.StartTime.Sub(origin), "-", span.EndTime.Sub(origin))
		lines = append(lines, fmt.Sprint(name, " has ", len(span.Links), " links and ", len(span.Events), " events"))
		for _, kv := range span.Attributes {
			if kv.Key != semconv.EngineRun {
				lines = append(lines, fmt.Sprint(name, " ", kv.Key, "=", kv.Value.AsInterface()))
			}
		}
	}
	return lines
}
