package otelllm_test

import (
	"context"
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

var noFinishSamples = rig.Samples{
	"vllm:request_queue_time_seconds_count":     0,
	"vllm:request_prefill_time_seconds_count":   0,
	"vllm:request_decode_time_seconds_count":    0,
	"vllm:request_inference_time_seconds_count": 0,
	"vllm:e2e_request_latency_seconds_count":    0,
	"vllm:request_prompt_tokens_count":          0,
	"vllm:request_generation_tokens_count":      0,
	"vllm:request_params_n_count":               0,
}

func TestAbortKeepsWhatWasMeasuredAndFeedsNoFinishHistogram(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 600, 0)
	g.Step(0, 1, func(s otelllm.Step) { s.Schedule(r, 600); s.Output(r, 1) })
	g.Decode(1, 2, r)
	g.Decode(2, 3, r)
	r.Abort(g.At(3.5))
	g.Want(noFinishSamples)
	g.Want(rig.Samples{
		"otelllm_requests_total{outcome=abort}":             1,
		"vllm:request_success_total{finished_reason=abort}": 1,
		"vllm:prompt_tokens_total":                          600,
		"vllm:time_to_first_token_seconds_count":            1,
		"vllm:inter_token_latency_seconds_count":            2,
		"otelllm_wasted_tokens_total{cause=abort}":          603,
	})
	g.CheckInvariant()
}

func TestOutputAfterAbortIsOnlyTheStepsWork(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 10, 0)
	g.Step(0, 2, func(s otelllm.Step) {
		s.Schedule(r, 10)
		r.Abort(g.At(1))
		s.Output(r, 3)
		s.Draft(r, 4, 2)
		s.Finish(r, otelllm.Stop)
	})
	g.Want(rig.Samples{
		"otelllm_requests_total{outcome=stop}":              0,
		"vllm:generation_tokens_total":                      0,
		"vllm:prompt_tokens_total":                          0,
		"vllm:iteration_tokens_total_count":                 1,
		"vllm:iteration_tokens_total_sum":                   0,
		"vllm:spec_decode_num_accepted_tokens_total":        2,
		"otelllm_wasted_tokens_total{cause=rejected_draft}": 2,
		"otelllm_request_time_seconds_total{part=prefill}":  1,
	})
	g.CheckInvariant()
}

func TestCallsAfterARefusalAreIgnored(t *testing.T) {
	g := rig.New(t)
	r := g.Start(otelllm.RequestInfo{ID: "r", PromptTokens: 9999}, 0)
	r.Reject("prompt_too_long", g.At(1))
	r.End()
	r.End()
	r.Output(1)
	r.Queued()
	r.Finish(otelllm.Stop)
	g.Decode(2, 3, r)
	g.Want(rig.Samples{
		"otelllm_requests_total{outcome=rejected}": 1,
		"otelllm_requests_total{outcome=stop}":     0,
		"vllm:generation_tokens_total":             0,
		"vllm:num_requests_waiting":                0,
		"vllm:num_requests_running":                0,
		"gen_ai_server_request_duration_seconds_count{engine=0,error_type=prompt_too_long,gen_ai_operation_name=text_completion,gen_ai_provider_name=self_hosted,gen_ai_request_model=m}": 1,
	})
	g.Span("llm_request")
	g.CheckInvariant()
}

func TestEndRacingWithAStep(t *testing.T) {
	for _, c := range []struct {
		name                           string
		cancel, finishInStep, finishes bool
		want                           spans.Outcome
	}{
		{name: "the step's finish wins", cancel: true, finishInStep: true, want: spans.Stop},
		{name: "the handler's finish waits for the step", finishes: true, want: spans.Length},
		{name: "a done context means abort", cancel: true, want: spans.Abort},
		{name: "otherwise it is abandoned", want: spans.Abandoned},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := rig.New(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			_, r := g.Engine.StartRequest(ctx, otelllm.RequestInfo{PromptTokens: 5})
			r.Queued()
			step := g.Engine.StartStep()
			step.Schedule(r, 5)
			if c.cancel {
				cancel()
			}
			if c.finishes {
				r.Finish(otelllm.Length, g.At(1))
			}
			r.End(g.At(1))
			later := g.Engine.StartStep()
			if got := r.Stats().Outcome; got != "" {
				t.Errorf("the outcome is %q while the step is open", got)
			}
			step.Output(r, 1)
			if c.finishInStep {
				step.Finish(r, otelllm.Stop)
			}
			step.End(g.At(2))
			if got := r.Stats(); got.Outcome != c.want || got.OutputTokens.Value != 1 || !got.Ended.Equal(rig.Time(2)) {
				t.Errorf("got %q with %d tokens, ended %v; want %q with 1, at the step's end", got.Outcome, got.OutputTokens.Value, got.Ended, c.want)
			}
			later.End()
			g.CheckInvariant()
		})
	}
}

func TestEndWaitsForEveryStepThatIsOpen(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 5, 0)
	first, second := g.Engine.StartStep(), g.Engine.StartStep()
	first.Schedule(r, 5)
	second.Schedule(r, 1)
	r.End(g.At(1))
	first.Output(r, 1)
	first.End(g.At(2))
	second.Output(r, 1)
	second.Finish(r, otelllm.Stop)
	second.End(g.At(3))
	g.Want(rig.Samples{"otelllm_requests_total{outcome=stop}": 1, "vllm:generation_tokens_total": 2})
	g.CheckInvariant()
}

func TestAbortAfterAnEvictionInAStepStillOpen(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 5, 0)
	g.Decode(0, 1, r)
	step := g.Engine.StartStep(g.At(1))
	step.Preempt(r)
	r.Abort(g.At(4))
	step.End(g.At(5))
	g.Want(rig.Samples{
		"otelllm_request_time_seconds_total{part=preempted}": 3,
		"otelllm_request_time_seconds_total{part=queue}":     0,
	})
	g.CheckInvariant()
}

func TestStepThatNeverEndsHoldsNothingForEver(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 5, 0)
	g.Engine.StartStep()
	r.End()
	for range 64 {
		g.Engine.StartStep()
	}
	g.Want(rig.Samples{"otelllm_requests_total{outcome=abandoned}": 1, "otelllm_sdk_misuse_total{reason=step_never_ended}": 1})
}

func TestShutdownAbandonsOpenRequestsAndKeepsKnownOutcomes(t *testing.T) {
	g := rig.New(t)
	g.Queue("waiting", 5, 0)
	finished := g.Queue("finished", 5, 0)
	finished.Output(1, g.At(1))
	finished.Finish(otelllm.Stop)
	step := g.Engine.StartStep()
	g.Shutdown()
	step.End()
	if _, r := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{}); r != nil {
		t.Error("a closed engine took a request")
	}
	g.Want(rig.Samples{"otelllm_requests_total{outcome=abandoned}": 1, "otelllm_requests_total{outcome=stop}": 1, "vllm:num_requests_waiting": 0})
	g.CheckInvariant()
}

func TestEvictionAndLookupOfAnAbortedRequestStillCount(t *testing.T) {
	g := rig.New(t)
	running, queued := g.Queue("running", 10, 0), g.Queue("queued", 100, 0)
	g.Decode(0, 1, running)
	running.Abort(g.At(1.5))
	queued.Abort()
	g.Step(1, 2, func(s otelllm.Step) { s.Preempt(running); s.Schedule(queued, 36); s.Cached(queued, 64) })
	g.Want(rig.Samples{"vllm:num_preemptions_total": 1, "vllm:prefix_cache_queries_total": 100, "vllm:prefix_cache_hits_total": 64, "vllm:num_requests_waiting": 0})
	g.CheckInvariant()
}

func TestSchedulerThatHasNotHeardOfAnEndStillHasItsWorkCounted(t *testing.T) {
	var records collector
	g := rig.New(t, setup.WithSinks(&records), setup.WithSampleRatio(0))
	decodes, prefills, waits, evicted := g.Queue("decodes", 10, 0), g.Queue("prefills", 100, 0), g.Queue("waits", 7, 0), g.Queue("evicted", 5, 0)
	g.Step(0, 1, func(s otelllm.Step) {
		s.Schedule(decodes, 10)
		s.Output(decodes, 1)
		s.Schedule(prefills, 60)
		s.Schedule(evicted, 5)
	})
	for _, r := range []*otelllm.Request{decodes, prefills, waits, evicted} {
		r.Abort(g.At(1))
	}
	g.Queue("takes their parts", 1000, 1)
	g.Step(1, 2, func(s otelllm.Step) {
		s.Schedule(decodes, 1)
		s.Schedule(prefills, 40)
		s.Cached(waits, 3)
		s.Preempt(evicted)
	})
	step := records.steps[1]
	if step.ContextTokens != 11 || step.PrefillAttention != 40*(60+20) || step.Heaviest.ID != "prefills" ||
		step.Tally.PrefixCache != (spans.Lookups{Queries: 7, Hits: 3}) || step.PreemptedAborted != 1 {
		t.Errorf("the step is %+v", step)
	}
	if stats := decodes.Stats(); stats.ID != "decodes" || stats.OutputTokens != spans.Known(1) || stats.Engine.Model != "m" {
		t.Errorf("the stats after the end are %+v", stats)
	}
}
