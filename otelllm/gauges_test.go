package otelllm_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
)

func TestGaugesFallWithoutAStep(t *testing.T) {
	g := rig.New(t)
	var requests []*otelllm.Request
	for range 120 {
		requests = append(requests, g.Queue("", 10, 0))
	}
	g.Decode(0, 1, requests[:100]...)
	g.Want(rig.Samples{"vllm:num_requests_running": 100, "vllm:num_requests_waiting": 20})
	for _, r := range requests {
		r.Abort()
	}
	g.Want(rig.Samples{"vllm:num_requests_running": 0, "vllm:num_requests_waiting": 0})
}

func TestKVUsageMayBeFullAndNoMore(t *testing.T) {
	g := rig.New(t)
	g.Engine.KVUsage(1)
	g.Engine.KVUsage(1.01)
	g.Want(rig.Samples{"vllm:kv_cache_usage_perc": 1, "otelllm_sdk_misuse_total{reason=out_of_range}": 1})
}

func TestAdapterInfoNamesOnlyWhatIsInUse(t *testing.T) {
	g := rig.NewEngine(t, otelllm.EngineInfo{Model: "m", MaxAdapters: 2})
	other := g.Tel.Engine(otelllm.EngineInfo{Model: "m", Name: "1", MaxAdapters: 2})
	want := func(labels string, at float64) {
		t.Helper()
		want := rig.Samples{"vllm:lora_requests_info{max_lora=2," + labels + "}": float64(rig.Time(at).Unix())}
		if diff := cmp.Diff(want, rig.Read(t, g.Tel).Matching("vllm:lora_requests_info")); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
	want("running_lora_adapters=,waiting_lora_adapters=", 0)

	a := g.Start(otelllm.RequestInfo{Adapter: "a", PromptTokens: 7}, 1)
	g.Step(1, 2, func(s otelllm.Step) { s.Schedule(a, 7); s.Output(a, 2); s.Finish(a, otelllm.Stop) })
	b := g.Start(otelllm.RequestInfo{Adapter: "b"}, 3)
	g.Decode(3, 4, b)
	want("running_lora_adapters=b,waiting_lora_adapters=", 3)
	g.Want(rig.Samples{
		"otelllm_adapter_prompt_tokens_total{adapter=a}": 7, "otelllm_adapter_output_tokens_total{adapter=a}": 2,
		"otelllm_adapter_time_to_first_token_seconds_sum{adapter=a}": 1,
	})

	for _, adapter := range []string{"z", "c"} {
		_, r := other.StartRequest(t.Context(), otelllm.RequestInfo{Adapter: adapter})
		r.Queued(g.At(5))
	}
	want("running_lora_adapters=b,waiting_lora_adapters=c,z", 5)
}

func TestHungEngineIsScrapedAsItIs(t *testing.T) {
	g := rig.New(t)
	a, b := g.Queue("a", 10, 0), g.Queue("b", 10, 0)
	g.Decode(0, 1, a)
	step := g.Engine.StartStep()
	step.Schedule(a, 1)
	step.Schedule(b, 10)
	for range 3 {
		g.Queue("", 10, 30)
	}
	g.Set(61)
	g.Engine.Tick()
	g.Want(noFinishSamples)
	g.Want(rig.Samples{"vllm:num_requests_running": 2, "vllm:num_requests_waiting": 3, "vllm:generation_tokens_total": 1, "otelllm_stalled_seconds": 60})
	step.End()
	g.Want(rig.Samples{"otelllm_stalled_seconds": 0})
}

func TestIdleTimeIsNoStall(t *testing.T) {
	g := rig.New(t)
	g.Queue("", 10, 500)
	g.Set(502)
	g.Engine.Tick()
	g.Want(rig.Samples{"otelllm_stalled_seconds": 2})
}

func TestUnitsAndBucketsAreVLLMs(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 10, 0)
	g.Step(0, 400, func(s otelllm.Step) {
		s.Schedule(r, 10)
		s.Output(r, 1)
		s.Finish(r, otelllm.Stop)
		s.KVUsage(250.0 / 1000)
	})
	g.Want(rig.Samples{
		"vllm:kv_cache_usage_perc":                        0.25,
		"vllm:e2e_request_latency_seconds_bucket{le=240}": 0,
		"vllm:e2e_request_latency_seconds_bucket{le=480}": 1,
		"vllm:request_prompt_tokens_bucket{le=1000}":      1,
		"vllm:request_prompt_tokens_bucket{le=2000}":      rig.Absent,
	})
}
