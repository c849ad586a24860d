package bridge_test

import (
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
)

func TestVLLMsSeriesCountEndingsAsVLLMDoes(t *testing.T) {
	g := rig.New(t)
	repeats, fails := g.Queue("repeats", 10, 0), g.Queue("fails", 20, 0)
	g.Step(1, 2, func(s otelllm.Step) {
		s.Schedule(repeats, 10)
		s.Output(repeats, 1)
		s.Schedule(fails, 20)
		s.Output(fails, 1)
	})
	g.Decode(2, 3, repeats, fails)
	repeats.Update(otelllm.Facts{FinishReason: "repetition"})
	repeats.Finish(otelllm.Stop, g.At(3))
	repeats.End(g.At(3))
	fails.Fail("grammar", g.At(4))
	g.Queue("fails in the queue", 30, 4).Fail("kv_load", g.At(5))
	g.Start(otelllm.RequestInfo{ID: "fails before the engine"}, 5).Fail("500", g.At(6))
	g.Start(otelllm.RequestInfo{ID: "refused", PromptTokens: 40}, 6).Reject("400", g.At(7))
	g.Want(rig.Samples{
		"vllm:request_success_total{finished_reason=stop}":       0,
		"vllm:request_success_total{finished_reason=repetition}": 1,
		"vllm:request_success_total{finished_reason=error}":      2,
		"vllm:request_success_total{finished_reason=rejected}":   rig.Absent,
		"vllm:e2e_request_latency_seconds_sum":                   3 + 4 + 1,
		"vllm:request_prompt_tokens_sum":                         10 + 20 + 30,
		"vllm:request_generation_tokens_count":                   3,
		"vllm:request_params_n_count":                            3,
		"vllm:request_queue_time_seconds_count":                  2,
		"vllm:request_decode_time_seconds_sum":                   2,
		"otelllm_requests_total{outcome=stop}":                   1,
		"otelllm_requests_total{outcome=error}":                  3,
		"otelllm_request_duration_seconds_count":                 1,
		"otelllm_queue_time_seconds_count":                       1,
	})
	g.CheckInvariant()
}
