package otelllm_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

func TestFinishIsProgressAndAbortIsNot(t *testing.T) {
	for _, provisional := range []bool{false, true} {
		for want, end := range map[float64]func(*otelllm.Request){
			5:   func(r *otelllm.Request) { finish(r) },
			305: func(r *otelllm.Request) { r.Abort() },
		} {
			g := rig.New(t)
			var last *otelllm.Request
			for at := 0.0; at <= 300; at += 10 {
				r := g.Start(otelllm.RequestInfo{Provisional: provisional}, at)
				if !provisional {
					r.Queued()
				}
				end(last)
				last = r
			}
			g.Set(305)
			g.Engine.Tick()
			g.Want(rig.Samples{"otelllm_stalled_seconds": want})
		}
	}
}

func TestStageOfAParentEndsWithIt(t *testing.T) {
	g := rig.New(t)
	ctx, provisional := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{Provisional: true})
	stage := provisional.StartStage("encode")
	_, parent := g.Engine.StartParent(ctx, otelllm.RequestInfo{N: 2, Tenant: "acme"})
	for _, r := range []*otelllm.Request{g.Start(otelllm.RequestInfo{Parent: parent}, 0), g.Start(otelllm.RequestInfo{Parent: parent}, 0)} {
		if r.Output(1, g.At(1)); finish(r).Tenant != "acme" {
			t.Error("a sequence does not have its parent's tenant")
		}
	}
	ended := provisional.Stats()
	stage.End(g.At(9))
	provisional.StartStage("late").End()
	provisional.Alias("late")
	if diff := cmp.Diff(ended, provisional.Stats()); diff != "" || len(ended.Stages) != 1 || ended.Stages[0].Duration != time.Second {
		t.Errorf("the record ended with stages %v, and then changed:\n%s", ended.Stages, diff)
	}
	g.Want(rig.Samples{"otelllm_stage_duration_seconds_sum{stage=encode}": 1})
	g.Span("encode")
	g.CheckInvariant()
}

type panickingProcessor struct {
	sdktrace.SpanProcessor
	onStart bool
}

func (p panickingProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) {
	if p.onStart {
		panic("start")
	}
}

func (panickingProcessor) OnEnd(sdktrace.ReadOnlySpan) { panic("end") }

func TestPanickingProcessorHarmsNobody(t *testing.T) {
	// Where a root fails to start, it has no children to fail.
	for onStart, panics := range map[bool]float64{true: 2, false: 7} {
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(panickingProcessor{tracetest.NewSpanRecorder(), onStart}))
		tel, err := setup.New(t.Context(), setup.WithTracerProvider(provider))
		if err != nil {
			t.Fatal(err)
		}
		engine := tel.Engine(otelllm.EngineInfo{Model: "m"})
		serialBatchLoop(t.Context(), engine, []*job{{id: "a", prompt: 10, left: 2}})
		engine.Close()
		rig.Read(t, tel).Want(t, rig.Samples{
			"otelllm_sdk_misuse_total{reason=sink_panic}": panics,
			"otelllm_requests_total{outcome=length}":      1, "vllm:generation_tokens_total": 2,
		})
	}
}

func TestKVUsageOutsideAStep(t *testing.T) {
	g := rig.New(t)
	g.Step(0, 1, func(s otelllm.Step) { s.KVUsage(0.97) })
	g.Engine.KVUsage(0.125)
	g.Engine.KVUsage(7)
	g.Want(rig.Samples{"vllm:kv_cache_usage_perc": 0.125, "otelllm_sdk_misuse_total{reason=out_of_range}": 1})
	g.Step(1, 2, func(s otelllm.Step) { s.KVUsage(0.5) })
	g.Engine.Tick()
	g.Want(rig.Samples{"vllm:kv_cache_usage_perc": 0.5})
}

func TestStepStartedAheadDoesNotLengthenARequest(t *testing.T) {
	for _, c := range []struct {
		name             string
		end              func(*otelllm.Request)
		output           int
		finishesInStep   bool
		wantEnd, wantOut float64
	}{
		{"a finish", func(r *otelllm.Request) { r.Finish(otelllm.Stop); r.End() }, 0, false, 0.01, 1},
		{"a finish that the step repeats", func(r *otelllm.Request) { r.Finish(otelllm.Stop); r.End() }, 0, true, 0.01, 1},
		{"an end alone", func(r *otelllm.Request) { r.End() }, 0, false, 0.01, 1},
		{"a token still counts", func(r *otelllm.Request) { r.Finish(otelllm.Stop); r.End() }, 1, false, 0.91, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := rig.New(t)
			r := g.Queue("r", 5, 0)
			first := g.Engine.StartStep()
			first.Schedule(r, 5)
			second := g.Engine.StartStep(g.At(0.005))
			second.Schedule(r, 1)
			first.Output(r, 1)
			first.End(g.At(0.01))
			c.end(r)
			if second.Output(r, c.output); c.finishesInStep {
				second.Finish(r, otelllm.Stop)
			}
			second.End(g.At(0.91))
			stats := r.Stats()
			if took, _ := stats.EndToEnd(); took != rig.Seconds(c.wantEnd) || !stats.Ended.Equal(rig.Time(c.wantEnd)) {
				t.Errorf("it took %v and ended at %v, want %v s", took, stats.Ended, c.wantEnd)
			}
			checkSums(t, stats)
			g.Want(rig.Samples{"vllm:generation_tokens_total": c.wantOut})
		})
	}
}

func TestBusyTimeCountsOverlapOnce(t *testing.T) {
	g := rig.New(t)
	last := g.Engine.StartStep(g.At(0))
	for i := 1; i <= 100; i++ {
		var next otelllm.Step
		if i < 100 {
			next = g.Engine.StartStep(g.At(float64(i) / 100))
		}
		last.End(g.At(float64(i+1) / 100))
		last = next
	}
	g.Want(rig.Samples{"otelllm_busy_seconds_total": 1.01, "otelllm_step_duration_seconds_sum": 1.01})
	g.CheckInvariant()
}

func TestShutdownPastItsDeadlineCountsTheSpansThatItGaveUp(t *testing.T) {
	g := rig.New(t)
	for range 1000 {
		g.Queue("", 10, 0)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_ = g.Tel.Shutdown(ctx)
	g.Want(rig.Samples{
		"otelllm_requests_total{outcome=abandoned}":                       1000,
		"otelllm_sdk_spans_produced_total{exporter=custom_0}":             2000,
		"otelllm_sdk_spans_total{exporter=custom_0,result=export_failed}": 2000,
	})
}

func TestSilentRequestLastsWhileItsClientWaits(t *testing.T) {
	g := rig.New(t)
	waits, stop := context.WithCancel(t.Context())
	defer stop()
	gone, leave := context.WithCancel(t.Context())
	start := func(ctx context.Context) *otelllm.Request {
		_, r := g.Engine.StartRequest(ctx, otelllm.RequestInfo{Provisional: true})
		return r
	}
	slow, neverEnded := start(waits), start(waits)
	start(gone)
	start(context.Background())
	leave()
	g.Set(7200)
	g.Engine.Tick()
	slow.Update(otelllm.Facts{OutputTokens: spans.Known(500)})
	finish(slow)
	g.Want(rig.Samples{"otelllm_requests_total{outcome=stop}": 1, "otelllm_requests_total{outcome=abandoned}": 2, "vllm:generation_tokens_total": 500})
	g.Set(25 * 3600)
	if g.Engine.Tick(); neverEnded.Stats().Outcome != spans.Abandoned {
		t.Error("a forgotten request is held for more than a day")
	}
}

func TestAliasesAndLateFacts(t *testing.T) {
	g := rig.New(t)
	ctx, _ := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{ID: "from the header", Provisional: true})
	_, r := g.Engine.StartRequest(ctx, otelllm.RequestInfo{ID: "the engine's"})
	for i := range 20 {
		r.Alias(fmt.Sprint("alias ", i/2))
	}
	r.Output(1, g.At(1))
	r.Output(4, g.At(3))
	r.Update(otelllm.Facts{Tenant: "acme", FinishReason: "tool_calls", OutputTokens: spans.Known(205), HiddenTokens: 200})
	stats := finish(r)
	perToken, _ := stats.TimePerToken()
	if len(stats.Aliases) != 8 || stats.Aliases[0] != "from the header" || stats.Tenant != "acme" || stats.FinishReason != "tool_calls" || perToken != time.Second/2 {
		t.Errorf("got aliases %q, tenant %q, reason %q and %v a token", stats.Aliases, stats.Tenant, stats.FinishReason, perToken)
	}
	g.Want(rig.Samples{"otelllm_sdk_dropped_total{reason=alias_limit}": 6})
	checkRoundTrip(t, g, []*otelllm.Request{r})
}

func TestFirstTokenCountsFromWhenTheFrontendGotIt(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 10, 0)
	r.Update(otelllm.Facts{FirstTokenSent: rig.Time(1.25)})
	g.Decode(0, 1, r)
	r.Update(otelllm.Facts{FirstTokenSent: rig.Time(1.5)})
	g.Decode(1, 2, r)
	g.Set(2.25)
	checkSums(t, finish(r))
	g.Want(rig.Samples{
		"vllm:time_to_first_token_seconds_sum": 1.25, "vllm:request_prefill_time_seconds_sum": 1, "vllm:inter_token_latency_seconds_sum": 1,
		"otelllm_first_token_cause_seconds_total{cause=frontend}": 0.25,
	})
	checkRoundTrip(t, g, []*otelllm.Request{r})
}

func TestStepHoldsAnEndedRequestAndTheOneThatTookItsPlace(t *testing.T) {
	var got collector
	g := rig.New(t, setup.WithSinks(&got))
	old := g.Queue("old", 10, 0)
	g.Decode(0, 1, old)
	old.Abort()
	fresh := g.Queue("fresh", 10, 1)
	g.Decode(1, 2, fresh)
	g.Step(2, 3, func(s otelllm.Step) {
		for range 2 {
			s.Schedule(fresh, 1)
			s.Schedule(old, 1)
			s.Output(fresh, 2)
			s.Output(old, 7)
		}
	})
	if step := got.steps[2]; step.BatchSize != 2 || step.DecodeTokens != 4 || step.Tally.OutputTokens != 4 || fresh.Stats().Outputs != 2 {
		t.Errorf("the step is %+v, and the request has %d outputs", step, fresh.Stats().Outputs)
	}
}

func TestStepsThatEndOutOfOrderKeepEachRequestsOwnSteps(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 1, 0)
	g.Decode(0, 1, r)
	g.Decode(1, 2, r)
	without := g.Engine.StartStep(g.At(2))
	g.Decode(2, 3, r)
	without.End(g.At(3))
	if got, want := finish(r).Steps, []spans.StepRange{{First: 1, Last: 2}, {First: 4, Last: 4}}; !slices.Equal(got, want) {
		t.Errorf("it was in steps %v, want %v", got, want)
	}
}
