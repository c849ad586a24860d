package otelllm_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

func TestSeveralTokensInAnOutputAreOneSample(t *testing.T) {
	for name, output := range map[string]func(*rig.Rig, *otelllm.Request, int, float64){
		"in steps": func(g *rig.Rig, r *otelllm.Request, n int, at float64) {
			g.Step(at-0.01, at, func(s otelllm.Step) { s.Schedule(r, n); s.Output(r, n) })
		},
		"token by token in a step": func(g *rig.Rig, r *otelllm.Request, n int, at float64) {
			g.Step(at-0.01, at, func(s otelllm.Step) {
				for range n {
					s.Schedule(r, 1)
					s.Output(r, 1)
				}
			})
		},
		"without steps": func(g *rig.Rig, r *otelllm.Request, n int, at float64) { r.Output(n, g.At(at)) },
	} {
		t.Run(name, func(t *testing.T) {
			g := rig.New(t)
			r := g.Queue("r", 10, 0)
			output(g, r, 1, 1)
			output(g, r, 4, 1.03)
			output(g, r, 3, 1.06)
			g.Want(rig.Samples{
				"vllm:inter_token_latency_seconds_count":              2,
				"vllm:inter_token_latency_seconds_sum":                0.06,
				"otelllm_inter_token_latency_seconds_bucket{le=0.02}": 0,
				"otelllm_inter_token_latency_seconds_bucket{le=0.03}": 2,
				"vllm:generation_tokens_total":                        8,
			})
			g.CheckInvariant()
		})
	}
}

func TestChunkedPrefillIsOnePrefill(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 900, 0)
	g.Step(0, 1, func(s otelllm.Step) { s.Schedule(r, 400) })
	g.Step(1, 2, func(s otelllm.Step) { s.Schedule(r, 400) })
	g.Want(rig.Samples{"vllm:prompt_tokens_total": 0})
	g.Step(2, 3, func(s otelllm.Step) { s.Schedule(r, 100); s.Output(r, 1); s.Finish(r, otelllm.Stop) })
	r.End()
	g.Want(rig.Samples{
		"vllm:prompt_tokens_total":                         900,
		"vllm:time_to_first_token_seconds_count":           1,
		"vllm:iteration_tokens_total_count":                1,
		"otelllm_prefill_chunks_sum":                       3,
		"vllm:request_time_per_output_token_seconds_count": 1,
		"otelllm_time_per_output_token_seconds_count":      0,
	})
	var sizes []int64
	for _, step := range g.Spans("step") {
		sizes = append(sizes, attr(step.Attributes, "otelllm.step.prefill_tokens").AsInt64())
	}
	if !slices.Equal(sizes, []int64{400, 400, 100}) || len(g.Span("prefill").Links) != 2 {
		t.Errorf("the steps prefill %v, and prefill has %d links; want 400, 400, 100 and 2", sizes, len(g.Span("prefill").Links))
	}
}

func TestSequencesOfOneRequest(t *testing.T) {
	for _, c := range []struct {
		name         string
		lengths      []int
		abortLast    bool
		want         rig.Samples
		requestSpans int
	}{
		{name: "all finish", lengths: []int{5, 7, 9}, requestSpans: 4, want: rig.Samples{
			"otelllm_requests_total{outcome=stop}": 3, "vllm:e2e_request_latency_seconds_count": 3, "vllm:prompt_tokens_total": 60,
			"vllm:request_params_n_count": 1, "vllm:request_params_n_sum": 3,
			"vllm:request_max_num_generation_tokens_count": 1, "vllm:request_max_num_generation_tokens_sum": 9,
		}},
		{name: "one is aborted", lengths: []int{5, 7, 9}, abortLast: true, requestSpans: 4, want: rig.Samples{
			"otelllm_requests_total{outcome=stop}": 2, "vllm:request_params_n_count": 0, "vllm:request_max_num_generation_tokens_count": 0,
		}},
		{name: "fewer start", lengths: []int{5}, requestSpans: 2, want: rig.Samples{"otelllm_requests_started_total": 1, "vllm:request_params_n_sum": 3}},
		{name: "none starts", requestSpans: 1, want: rig.Samples{"otelllm_requests_started_total": 1, "otelllm_requests_total{outcome=abandoned}": 1}},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := rig.New(t)
			_, parent := g.Engine.StartParent(t.Context(), otelllm.RequestInfo{ID: "p", N: 3})
			for i, length := range c.lengths {
				r := g.Start(otelllm.RequestInfo{PromptTokens: 20, Parent: parent}, 0)
				r.Output(length, g.At(1))
				if !c.abortLast || i < len(c.lengths)-1 {
					r.Finish(otelllm.Stop)
				}
				r.Abort()
			}
			parent.End()
			g.Want(c.want)
			if got := len(g.Spans("llm_request")); got != c.requestSpans {
				t.Errorf("got %d request spans, want %d", got, c.requestSpans)
			}
			g.CheckInvariant()
			checkTrees(t, g.Spans(""))
		})
	}
}

func TestPreemptionResetsNoClock(t *testing.T) {
	for name, play := range map[string]func(*rig.Rig, *otelllm.Request, func()){
		"in steps": func(g *rig.Rig, r *otelllm.Request, atThree func()) {
			g.Decode(1, 2, r)
			g.Step(3, 4, func(s otelllm.Step) { s.Preempt(r); atThree() })
			g.Decode(6, 7, r)
		},
		"without steps": func(g *rig.Rig, r *otelllm.Request, atThree func()) {
			r.Scheduled(g.At(1))
			r.Output(1, g.At(2))
			r.Preempted(g.At(3))
			atThree()
			r.Scheduled(g.At(6))
			r.Output(1, g.At(7))
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := rig.New(t)
			r := g.Queue("r", 10, 0)
			play(g, r, func() { g.Want(rig.Samples{"vllm:num_preemptions_total": 1, "vllm:num_requests_waiting": 1}) })
			r.Finish(otelllm.Stop)
			r.End()
			g.Want(rig.Samples{
				"vllm:request_queue_time_seconds_sum": 1, "vllm:request_prefill_time_seconds_sum": 1, "vllm:request_decode_time_seconds_sum": 5,
				"vllm:inter_token_latency_seconds_count": 1, "vllm:inter_token_latency_seconds_sum": 5, "vllm:request_num_preemptions_sum": 1,
				"otelllm_request_time_seconds_total{part=preempted}": 3, "otelllm_request_time_seconds_total{part=recompute}": 1,
			})
			if span := g.Span("preempted"); !span.StartTime.Equal(rig.Time(3)) || !span.EndTime.Equal(rig.Time(6)) {
				t.Errorf("the preempted span runs from %v to %v, want 3 to 6", span.StartTime, span.EndTime)
			}
			g.CheckInvariant()
		})
	}
}

func TestRecomputeAttendsToWhatWasFoundAgain(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 100, 0)
	g.Step(1, 2, func(s otelllm.Step) { s.Schedule(r, 100); s.Cached(r, 0); s.Output(r, 1) })
	g.Step(2, 3, func(s otelllm.Step) { s.Preempt(r) })
	g.Step(3, 4, func(s otelllm.Step) { s.Schedule(r, 20); s.Cached(r, 80) })
	r.End()
	if got := attr(g.Spans(semconv.SpanStep)[2].Attributes, "otelllm.step.prefill_attention").AsInt64(); got != 20*90 {
		t.Errorf("tokens 80 to 100 have an attention of %d, want %d", got, 20*90)
	}
}

func TestPrefixLookupsCountAtTheFirstAdmission(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 100, 0)
	g.Step(0, 1, func(otelllm.Step) {})
	g.Step(1, 2, func(otelllm.Step) {})
	g.Want(rig.Samples{"vllm:prompt_tokens_cached_total": rig.Absent})
	g.Step(2, 3, func(s otelllm.Step) { s.Cached(r, 64); s.Schedule(r, 20) })
	g.Step(3, 4, func(s otelllm.Step) { s.Preempt(r) })
	g.Step(4, 5, func(s otelllm.Step) { s.Schedule(r, 20); s.Cached(r, 80); s.Output(r, 1); s.Finish(r, otelllm.Stop) })
	g.Want(rig.Samples{
		"vllm:prefix_cache_queries_total": 100, "vllm:prefix_cache_hits_total": 64, "vllm:prompt_tokens_total": 100,
		"vllm:prompt_tokens_cached_total": 64, "vllm:prompt_tokens_by_source_total{source=local_compute}": 36,
		"vllm:request_prefill_kv_computed_tokens_sum": 36, "otelllm_wasted_tokens_total{cause=recompute}": 20,
	})
	g.CheckInvariant()
}

func TestSeriesThatNeedTheEnginesWord(t *testing.T) {
	want := rig.Samples{
		"vllm:external_prefix_cache_queries_total": 100, "vllm:external_prefix_cache_hits_total": 70,
		"vllm:mm_cache_queries_total": 2, "vllm:mm_cache_hits_total": 1,
		"vllm:num_requests_swapped": 3, "vllm:cpu_cache_usage_perc": 0.5, "vllm:corrupted_requests_total": 1,
		"vllm:prompt_tokens_by_source_total{source=external_kv_transfer}": 70,
		"vllm:spec_decode_num_drafts_total":                               1,
	}
	g := rig.New(t)
	for name := range want {
		g.Want(rig.Samples{name: rig.Absent})
	}
	r := g.Queue("r", 100, 0)
	g.Step(0, 1, func(s otelllm.Step) {
		s.Schedule(r, 30)
		s.Transferred(r, 70)
		s.Lookups(otelllm.ExternalCache, 100, 70)
		s.Lookups(otelllm.MultimodalCache, 2, 1)
		s.Swapped(3, 0.5)
		s.Draft(r, 2, 1)
		s.Output(r, 1)
	})
	r.Update(otelllm.Facts{Corrupted: true})
	r.Fail("")
	g.Want(want)
	g.CheckInvariant()
}

func TestFactsThatArriveLate(t *testing.T) {
	for _, c := range []struct {
		name string
		play func(*rig.Rig, *otelllm.Request)
		want rig.Samples
	}{
		{"prompt size after a step's output", func(g *rig.Rig, r *otelllm.Request) {
			g.Decode(0, 1, r)
			r.Update(otelllm.Facts{PromptTokens: 12})
			r.Update(otelllm.Facts{PromptTokens: 13})
		}, rig.Samples{"vllm:prompt_tokens_total": 12, "vllm:request_prompt_tokens_sum": 12}},
		{"prompt size after the cache hit", func(g *rig.Rig, r *otelllm.Request) {
			g.Step(0, 1, func(s otelllm.Step) { s.Schedule(r, 36); s.Cached(r, 64); s.Output(r, 1) })
			r.Update(otelllm.Facts{PromptTokens: 100})
		}, rig.Samples{"vllm:prefix_cache_queries_total": 100, "vllm:prefix_cache_hits_total": 64}},
		{"its own output during its step", func(g *rig.Rig, r *otelllm.Request) {
			r.Queued()
			g.Step(1, 2, func(s otelllm.Step) { s.Schedule(r, 100); r.Output(1, g.At(1.9)) })
		}, rig.Samples{"otelllm_request_time_seconds_total{part=queue}": 1, "otelllm_request_time_seconds_total{part=prefill}": 0.9}},
		{"running totals", func(g *rig.Rig, r *otelllm.Request) {
			for i, total := range []int{2, 5, 9} {
				r.Chunk(g.At(float64(i + 1)))
				r.Update(otelllm.Facts{PromptTokens: 10, OutputTokens: spans.Known(total)})
			}
		}, rig.Samples{"vllm:prompt_tokens_total": 10, "vllm:generation_tokens_total": 9, "vllm:request_queue_time_seconds_count": 0}},
		{"all tokens in one chunk", func(g *rig.Rig, r *otelllm.Request) {
			r.Chunk(g.At(1))
			r.Update(otelllm.Facts{OutputTokens: spans.Known(3)})
		}, rig.Samples{"otelllm_time_per_output_token_seconds_count": 0, "vllm:request_time_per_output_token_seconds_count": 1}},
		{"no count at all", func(g *rig.Rig, r *otelllm.Request) { r.Chunk(g.At(1)) },
			rig.Samples{"vllm:time_to_first_token_seconds_sum": 1, "vllm:request_generation_tokens_count": 0, "vllm:request_prompt_tokens_count": 0}},
		{"timings of an unstreamed reply", func(_ *rig.Rig, r *otelllm.Request) {
			r.Update(otelllm.Facts{OutputTokens: spans.Known(5), Queued: rig.Time(0), Scheduled: rig.Time(1), FirstToken: rig.Time(3), LastToken: rig.Time(7)})
		}, rig.Samples{
			"vllm:request_queue_time_seconds_sum": 1, "vllm:time_to_first_token_seconds_sum": 3, "otelllm_time_per_output_token_seconds_sum": 1,
			"vllm:inter_token_latency_seconds_count":          0,
			"otelllm_request_time_seconds_total{part=decode}": 4, "otelllm_request_time_seconds_total{part=frontend}": 3,
		}},
		{"timings that contradict the outputs", func(g *rig.Rig, r *otelllm.Request) {
			r.Chunk(g.At(2))
			r.Update(otelllm.Facts{Scheduled: rig.Time(4), FirstToken: rig.Time(5)})
		}, rig.Samples{"vllm:time_to_first_token_seconds_sum": 2, "vllm:time_to_first_token_seconds_count": 1, "vllm:request_prefill_time_seconds_sum": 0}},
		{"outputs that were missed", func(g *rig.Rig, r *otelllm.Request) {
			g.Decode(0, 1, r)
			r.Update(otelllm.Facts{MissedTokens: 6})
			g.Decode(7, 8, r)
			g.Decode(8, 9, r)
		}, rig.Samples{"vllm:generation_tokens_total": 9, "vllm:request_generation_tokens_sum": 9, "vllm:inter_token_latency_seconds_sum": 1}},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := rig.New(t)
			r := g.Start(otelllm.RequestInfo{}, 0)
			c.play(g, r)
			r.Finish(otelllm.Stop, g.At(10))
			r.End()
			g.Want(c.want)
			g.CheckInvariant()
			checkTrees(t, g.Spans(""))
		})
	}
}

func TestProvisionalRequestIsCountedOnce(t *testing.T) {
	finish := func(r *otelllm.Request) {
		r.Output(1)
		r.Finish(otelllm.Stop)
		r.End()
	}
	for _, c := range []struct {
		name     string
		handler  func(context.Context, *otelllm.Engine)
		requests float64
	}{
		{"found in the context", func(ctx context.Context, _ *otelllm.Engine) { finish(otelllm.FromContext(ctx)) }, 1},
		{"started again", func(ctx context.Context, e *otelllm.Engine) {
			_, r := e.StartRequest(ctx, otelllm.RequestInfo{ID: "own", Adapter: "sql"})
			finish(r)
		}, 1},
		{"started as a parent", func(ctx context.Context, e *otelllm.Engine) {
			ctx, parent := e.StartParent(ctx, otelllm.RequestInfo{N: 2})
			for range 2 {
				_, r := e.StartRequest(ctx, otelllm.RequestInfo{Parent: parent})
				finish(r)
			}
		}, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := rig.New(t)
			ctx, r := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{Provisional: true})
			g.Want(rig.Samples{"vllm:num_requests_running": 1})
			before := r.Reported()
			if c.handler(ctx, g.Engine); before || !r.Reported() {
				t.Errorf("Reported is %v before the handler and %v after it", before, r.Reported())
			}
			r.End()
			g.Want(rig.Samples{"otelllm_requests_started_total": c.requests, "otelllm_requests_total{outcome=stop}": c.requests, "vllm:num_requests_running": 0})
			g.CheckInvariant()
		})
	}
}

func TestDisaggregatedPrefillCountsNothingTwice(t *testing.T) {
	g := rig.New(t)
	decoder := g.Tel.Engine(otelllm.EngineInfo{Model: "m", Name: "decode"})

	ctx, first := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{ID: "r", PromptTokens: 500})
	first.Queued()
	g.Step(0, 1, func(s otelllm.Step) { s.Schedule(first, 500); s.Output(first, 1); s.Finish(first, otelllm.Length) })

	_, rest := decoder.StartRequest(ctx, otelllm.RequestInfo{ID: "r", PromptTokens: 500, PriorTokens: 1})
	rest.StartStage(semconv.StageKVTransfer).End(g.At(1.5))
	rest.Queued()
	for at := 2.0; at < 5; at++ {
		s := decoder.StartStep(g.At(at))
		s.Schedule(rest, 1)
		s.Transferred(rest, 500)
		s.Output(rest, 1)
		s.End(g.At(at + 1))
	}
	rest.Finish(otelllm.Stop)
	rest.End()
	first.End()

	const second = "{engine=decode,model_name=m}"
	g.Want(rig.Samples{
		"vllm:prompt_tokens_total": 500, "vllm:prompt_tokens_total" + second: 0,
		"vllm:request_prompt_tokens_count": 1, "vllm:request_prompt_tokens_count" + second: 0,
		"vllm:generation_tokens_total": 1, "vllm:generation_tokens_total" + second: 3,
		"vllm:time_to_first_token_seconds_count": 1, "vllm:time_to_first_token_seconds_count" + second: 0,
		"otelllm_stage_duration_seconds_sum{engine=decode,model_name=m,stage=kv_transfer}": 0.5,
		"otelllm_request_time_seconds_total{engine=decode,model_name=m,part=decode}":       3,
	})
	if a, b := first.Stats().Span.TraceID, rest.Stats().Span.TraceID; a != b {
		t.Errorf("the two halves are in traces %v and %v", a, b)
	}
	g.Span("prefill")
	g.CheckInvariant()
}

func TestRequestThatLeavesAStepsRestAndComesBackCountsOnce(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 10, 0)
	g.Decode(0, 1, r)
	earlier, short, later := g.Engine.StartStep(g.At(1)), g.Engine.StartStep(), g.Engine.StartStep()
	later.Preempt(r)
	earlier.Schedule(r, 1)
	earlier.End(g.At(2))
	short.DecodeRest()
	short.End(g.At(3))
	g.Want(rig.Samples{"vllm:generation_tokens_total": 2})
}

// Falling gaps are the worst case for the streak, which keeps each until a longer one comes.
func TestWorstGapWhileStepsKeepGettingShorter(t *testing.T) {
	g := rig.New(t, setup.WithSampleRatio(0))
	const steps = 200
	var all []*otelllm.Request
	now := 0.0
	for i := range steps {
		all = append(all, g.Queue("", 10, now))
		end := now + float64(steps-i)/1000
		g.Decode(now, end, all...)
		now = end
	}
	for i, r := range all[:steps-1] {
		gap, want := r.Stats().WorstGap, time.Duration(steps-i-1)*time.Millisecond
		if gap.Duration.Round(time.Microsecond) != want || gap.Token != 2 || gap.Step.Number != int64(i+2) {
			t.Fatalf("request %d has the worst gap %+v, want its first, of %v", i, gap, want)
		}
	}
}

func TestStepSumsItsCallsForAMemberInAnyOrder(t *testing.T) {
	var records collector
	g := rig.New(t, setup.WithSinks(&records))
	a, b, c := g.Queue("a", 10, 0), g.Queue("b", 10, 0), g.Queue("c", 10, 0)
	g.Decode(0, 1, a, b, c)
	g.Decode(1, 2, a, b, c)
	g.Step(2, 3, func(s otelllm.Step) {
		s.DecodeRest()
		s.PassOver(a)
		s.Output(a, 2)
		s.Schedule(a, 1)
		s.Schedule(b, 2) // with no output
		s.Schedule(a, 3)
		s.Schedule(b, 1)
		s.Output(a, 2)
	})
	if s := records.steps[2]; s.BatchSize != 3 || s.DecodeTokens != 8 || s.Outputs != 2 || s.Tally.OutputTokens != 5 {
		t.Errorf("the step is %+v, want 3 members, 8 tokens computed, and 2 outputs of 5 tokens", s)
	}
	for r, want := range map[*otelllm.Request][2]int{a: {3, 6}, b: {2, 2}, c: {3, 3}} {
		if got := r.Stats(); [2]int{got.Outputs, got.OutputTokens.Value} != want {
			t.Errorf("%s has %d outputs of %d tokens, want %v", got.ID, got.Outputs, got.OutputTokens.Value, want)
		}
	}
}
