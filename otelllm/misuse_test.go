package otelllm_test

import (
	"math"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

func TestMisuseIsCountedAndIgnored(t *testing.T) {
	type call = func(*rig.Rig, otelllm.Step, *otelllm.Request)
	for reason, calls := range map[string][]call{
		"negative_count": {
			func(_ *rig.Rig, s otelllm.Step, r *otelllm.Request) { s.Output(r, -3) },
			func(_ *rig.Rig, s otelllm.Step, r *otelllm.Request) { s.Schedule(r, -3) },
			func(_ *rig.Rig, s otelllm.Step, r *otelllm.Request) { s.Cached(r, -3) },
			func(_ *rig.Rig, s otelllm.Step, r *otelllm.Request) { s.Draft(r, -3, 0) },
			func(_ *rig.Rig, s otelllm.Step, _ *otelllm.Request) { s.Lookups(otelllm.PrefixCache, 3, -3) },
			func(_ *rig.Rig, _ otelllm.Step, r *otelllm.Request) { r.Output(-3) },
			func(_ *rig.Rig, _ otelllm.Step, r *otelllm.Request) {
				r.Update(otelllm.Facts{OutputTokens: spans.Known(-3)})
			},
			func(g *rig.Rig, _ otelllm.Step, _ *otelllm.Request) {
				g.Start(otelllm.RequestInfo{PromptTokens: -3}, 0)
			},
		},
		"out_of_range": {
			func(_ *rig.Rig, s otelllm.Step, _ *otelllm.Request) { s.KVUsage(25) },
			func(_ *rig.Rig, s otelllm.Step, _ *otelllm.Request) { s.KVUsage(math.NaN()) },
			func(_ *rig.Rig, s otelllm.Step, r *otelllm.Request) { s.Draft(r, 1, 2) },
			func(_ *rig.Rig, s otelllm.Step, _ *otelllm.Request) { s.Lookups(99, 1, 1) },
		},
		"unknown_outcome": {
			func(_ *rig.Rig, s otelllm.Step, r *otelllm.Request) { s.Finish(r, "tool_calls") },
			func(_ *rig.Rig, _ otelllm.Step, r *otelllm.Request) { r.Finish("") },
		},
		"preempted_while_not_running": {func(_ *rig.Rig, s otelllm.Step, r *otelllm.Request) { s.Preempt(r) }},
		"request_of_other_engine": {func(g *rig.Rig, _ otelllm.Step, r *otelllm.Request) {
			s := g.Tel.Engine(otelllm.EngineInfo{Model: "m"}).StartStep()
			s.Output(r, 1)
			s.End()
		}},
		"step_already_ended": {func(g *rig.Rig, s otelllm.Step, r *otelllm.Request) {
			s.End()
			reused := g.Engine.StartStep()
			s.Output(r, 1)
			s.End()
			reused.End()
		}},
	} {
		t.Run(reason, func(t *testing.T) {
			g := rig.New(t)
			for _, call := range calls {
				r := g.Queue("r", 10, 0)
				g.Step(0, 1, func(s otelllm.Step) { call(g, s, r) })
			}
			g.Want(rig.Samples{
				"otelllm_sdk_misuse_total{reason=" + reason + "}": float64(len(calls)),
				"vllm:generation_tokens_total":                    0, "vllm:prefix_cache_hits_total": 0, "vllm:kv_cache_usage_perc": rig.Absent,
				"vllm:num_preemptions_total": 0, "vllm:num_requests_running": 0,
			})
		})
	}
}

func TestAStepThatIsUsedForEverLogsOnlySoManyCalls(t *testing.T) {
	const limit = 1 << 20
	g := rig.New(t)
	r := g.Queue("r", 10, 0)
	g.Step(0, 1, func(s otelllm.Step) {
		for range limit + 2 {
			s.Schedule(r, 1)
			s.Output(r, 1)
			s.PassOver(r)
		}
	})
	g.Want(rig.Samples{"otelllm_sdk_misuse_total{reason=out_of_range}": 6, "vllm:generation_tokens_total": limit})
}

// useEverything calls the whole API.
func useEverything(t *testing.T, e *otelllm.Engine) *spans.Request {
	ctx, parent := e.StartParent(t.Context(), otelllm.RequestInfo{N: 2})
	_, r := e.StartRequest(ctx, otelllm.RequestInfo{Parent: parent, PromptTokens: 3})
	r.StartStage("tokenize").End()
	r.Queued()
	s := e.StartStep()
	s.StartPhase("forward").OnRank(1).End()
	s.Schedule(r, 3)
	s.Cached(r, 0)
	s.Transferred(r, 0)
	s.Output(r, 1)
	s.Draft(r, 1, 1)
	s.Lookups(otelllm.PrefixCache, 1, 1)
	s.KVUsage(1)
	s.Swapped(1, 1)
	s.CacheReset()
	s.Profiled()
	s.Operator("matmul", 1)
	s.Fail("x")
	s.Preempt(r)
	s.End()
	r.Scheduled()
	r.Chunk()
	r.Output(1)
	r.Preempted()
	r.Update(otelllm.Facts{ID: "x"})
	r.Reported()
	r.Alias("y")
	r.Waiting(spans.CauseKV)
	r.Finish(otelllm.Stop)
	r.Abort()
	r.Fail("")
	r.Reject("")
	r.End()
	parent.End()
	e.Dropped("x", 1)
	e.Tick()
	e.Now()
	e.KVUsage(0)
	for range e.OpenRequests() {
		break
	}
	return r.Stats()
}

func TestNilHandlesDoNothing(t *testing.T) {
	if stats := useEverything(t, nil); stats.Outcome != "" || stats.PromptTokens.Known {
		t.Errorf("a nil request has stats %+v", stats)
	}
}

func TestManyGoroutinesBesideScrapes(t *testing.T) {
	g := rig.New(t)
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			for range 20 {
				useEverything(t, g.Engine)
			}
		})
	}
	for range 3 {
		rig.Read(t, g.Tel)
	}
	wg.Wait()
	g.Want(rig.Samples{"otelllm_requests_total{outcome=stop}": 320, "vllm:generation_tokens_total": 640, "vllm:num_requests_waiting": 0})
	g.CheckInvariant()
}

type panickingSink struct{}

func (panickingSink) Request(*spans.Request) { panic("request") }
func (panickingSink) Step(*spans.Step)       { panic("step") }

func TestPanickingSinkHarmsNobody(t *testing.T) {
	g := rig.New(t, setup.WithSinks(panickingSink{}))
	r := g.Queue("r", 1, 0)
	g.Decode(0, 1, r)
	r.Abort()
	g.Want(rig.Samples{"otelllm_sdk_misuse_total{reason=sink_panic}": 2, "otelllm_requests_total{outcome=abort}": 1})
	g.CheckInvariant()
}

func TestLimitsDropAndCount(t *testing.T) {
	g := rig.New(t, setup.WithEngineOptions(otelllm.WithMaxOpenRequests(1)))
	r := g.Queue("\xff"+strings.Repeat("é", 5000), 1, 0)
	if g.Queue("one too many", 1, 0) != nil {
		t.Error("a request past the limit got a handle")
	}
	for range 70 {
		r.StartStage("detokenize").End()
	}
	for at := 0.0; at < 1100; at++ {
		g.Decode(at, at+0.5, r)
		g.Step(at+0.5, at+1, func(s otelllm.Step) { s.Preempt(r) })
	}
	r.Abort()
	g.Want(rig.Samples{
		"otelllm_sdk_dropped_total{reason=open_request_limit}": 1,
		"otelllm_sdk_dropped_total{reason=stage_limit}":        6,
		"vllm:num_preemptions_total":                           1100,
	})
	stats := r.Stats()
	if len(stats.ID) > 256 || !utf8.ValidString(stats.ID) {
		t.Errorf("the id is kept as %q", stats.ID)
	}
	if last := stats.Steps[len(stats.Steps)-1]; len(stats.Steps) != 1024 || last.Last != 2199 || len(stats.Evictions) != 32 {
		t.Errorf("got %d ranges up to %v and %d evictions, want 1024 up to step 2199, and 32", len(stats.Steps), last, len(stats.Evictions))
	}
	if dropped := g.Span("llm_request").DroppedEvents; dropped > 0 {
		t.Errorf("the span dropped %d events", dropped)
	}
	g.CheckInvariant()
}
