package bridge_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

func TestLabelsGoToTheHeavyUsersAndTotalsStayExact(t *testing.T) {
	b, engine, random := newBridge(t, bridge.WithMaxLabelValues(8)), &spans.Engine{Model: "m", Name: "0"}, rand.New(rand.NewPCG(1, 2))
	var samples rig.Samples
	for round := 1; round <= 5; round++ {
		for range 200 {
			name := fmt.Sprint("small", random.IntN(50))
			if round > 1 && random.IntN(4) == 0 {
				name = "late"
			}
			r := finished(engine)
			r.Tenant, r.Adapter, r.Stages, r.OutputTokens = name, name, []spans.Interval{{Name: name}}, spans.Known(1)
			b.Add(r)
		}
		before := samples
		samples = rig.Read(t, b)
		for _, metric := range []string{
			"otelllm_tenant_requests_total", "otelllm_tenant_output_tokens_total",
			"otelllm_adapter_request_duration_seconds_count", "otelllm_stage_duration_seconds_count",
		} {
			total := 0.0
			for series, value := range samples.Matching(metric) {
				total += value
				// A light one may have been displaced, and have started again.
				if value < before[series] && value > 5 {
					t.Errorf("%s fell from %v to %v", series, before[series], value)
				}
			}
			if found := len(samples.Matching(metric)); found != 9 || total != float64(200*round) {
				t.Errorf("%s has %d series that count %v, want 9 that count %d", metric, found, total, 200*round)
			}
		}
	}
	for _, series := range []string{
		"otelllm_tenant_output_tokens_total{tenant=late}", "otelllm_adapter_requests_total{adapter=late}", "otelllm_stage_duration_seconds_count{stage=late}",
	} {
		if samples[series] < 150 {
			t.Errorf("%s is %v, of about 200", series, samples[series])
		}
	}
}

func TestAnEngineThatNamesNoCacheHasNoUsageUntilItReportsOne(t *testing.T) {
	g := rig.New(t)
	g.Decode(0, 1, g.Queue("r", 1, 0))
	g.Want(rig.Samples{"vllm:kv_cache_usage_perc": rig.Absent})
	g.Engine.KVUsage(0)
	g.Want(rig.Samples{"vllm:kv_cache_usage_perc": 0})
}

func TestWhatMiddlewareCannotKnowIsNotServed(t *testing.T) {
	g := rig.New(t)
	serve := func(facts otelllm.Facts) {
		r := g.Start(otelllm.RequestInfo{Provisional: true, Tenant: "a"}, 0)
		r.Chunk(g.At(1))
		r.Update(facts)
		r.Finish(otelllm.Stop)
		r.End()
	}
	serve(otelllm.Facts{OutputTokens: spans.Known(50)})
	want := rig.Samples{"vllm:generation_tokens_total": 50, "vllm:request_decode_time_seconds_count": 0, "vllm:request_time_per_output_token_seconds_count": 0}
	for _, series := range []string{
		"vllm:num_requests_waiting", "vllm:kv_cache_usage_perc", "vllm:prompt_tokens_total", "vllm:prefix_cache_hits_total",
		"vllm:num_preemptions_total", "vllm:request_num_preemptions_count", "otelllm_busy_seconds_total",
		"otelllm_tenant_prompt_tokens_total{tenant=a}", "otelllm_tenant_engine_seconds_total{tenant=a}",
	} {
		want[series] = rig.Absent
	}
	g.Want(want)

	serve(otelllm.Facts{PromptTokens: 9, CachedTokens: spans.Known(0)})
	held := g.Start(otelllm.RequestInfo{Provisional: true}, 2)
	held.Waiting(spans.CauseSlots)
	held.Abort()
	g.Want(rig.Samples{"vllm:prompt_tokens_total": 9, "vllm:prefix_cache_hits_total": 0, "vllm:num_requests_waiting": 0})
	g.CheckInvariant()
}

// A row is made under the lock that every engine needs, and there can be thousands.
func TestTheCellsOfANewRowShareTheirLabelsAndBounds(t *testing.T) {
	b, err := bridge.New(bridge.WithMaxLabelValues(1000))
	if err != nil {
		t.Fatal(err)
	}
	r := &spans.Request{Engine: &spans.Engine{Model: "m"}, Outcome: spans.Stop, Export: spans.Export{Weight: 1}}
	allocs := testing.AllocsPerRun(100, func() {
		r.Tenant += "x"
		r.Adapter = r.Tenant
		b.Add(r)
	})
	if allocs > 16 {
		t.Errorf("the rows of a tenant and an adapter take %v allocations", allocs)
	}
}
