package bridge_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

func servePrompt(t *testing.T, engine *otelllm.Engine, promptTokens int) {
	_, r := engine.StartRequest(t.Context(), otelllm.RequestInfo{PromptTokens: promptTokens})
	r.Output(1)
	r.Finish(otelllm.Stop)
	r.End()
}

func started(model string) string {
	if model == "_other" {
		return "otelllm_requests_started_total{engine=_other,model_name=_other}"
	}
	return "otelllm_requests_started_total{engine=0,model_name=" + model + "}"
}

func TestGaugesAreClearedWhenTheLastRunCloses(t *testing.T) {
	g := rig.New(t)
	g.Step(0, 1, func(s otelllm.Step) {
		s.KVUsage(0.97)
		s.Swapped(3, 0.5)
	})
	r := g.Queue("r", 10, 1)
	for at := range 50 {
		g.Decode(float64(at+1), float64(at+2), r)
	}
	g.Tel.Engine(otelllm.EngineInfo{Model: "m"}).Close()
	g.Want(rig.Samples{"otelllm_engine_speed_ratio": 1, "vllm:kv_cache_usage_perc": 0.97, "vllm:num_requests_swapped": 3})
	g.Engine.Close()
	g.Want(rig.Samples{
		"vllm:kv_cache_usage_perc": 0, "vllm:gpu_cache_usage_perc": 0, "vllm:num_requests_swapped": 0, "vllm:cpu_cache_usage_perc": 0,
		"otelllm_steps_total{result=ok}": 51, "otelllm_engine_speed_ratio": rig.Absent,
	})
}

func TestClosedEnginesMakeRoomOldestFirst(t *testing.T) {
	g := rig.New(t, setup.WithBridgeOptions(bridge.WithMaxEngines(4)))
	for _, model := range strings.Fields("a b c a d e a") {
		engine := g.Tel.Engine(otelllm.EngineInfo{Model: model})
		servePrompt(t, engine, 1)
		engine.Close()
	}
	g.Want(rig.Samples{
		"otelllm_requests_started_total": 0, // The rig's own engine is open, and keeps its place.
		started("a"):                     3, started("d"): 1, started("e"): 1,
		started("b"): rig.Absent, started("c"): rig.Absent, started("_other"): rig.Absent,
	})
}

func gauge(name, model string) string {
	return strings.Replace(started(model), "otelllm_requests_started_total", name, 1)
}

func TestRunLeavesTheOverflowWithItsOpenRequests(t *testing.T) {
	g := rig.New(t, setup.WithBridgeOptions(bridge.WithMaxEngines(1)))
	late := g.Tel.Engine(otelllm.EngineInfo{Model: "late"})
	_, r := late.StartRequest(t.Context(), otelllm.RequestInfo{})
	r.Queued()
	late.Tick()
	g.Engine.Close()
	late.Tick()
	const waiting = "vllm:num_requests_waiting"
	g.Want(rig.Samples{started("_other"): 1, gauge(waiting, "_other"): 0, gauge(waiting, "late"): 1})
	r.Abort()
	g.Want(rig.Samples{gauge(waiting, "_other"): 0, gauge(waiting, "late"): 0})
}

func TestBusyEngineDisplacesAnIdleOne(t *testing.T) {
	g := rig.NewEngine(t, otelllm.EngineInfo{Model: "idle"}, setup.WithBridgeOptions(bridge.WithMaxEngines(1)))
	g.Start(otelllm.RequestInfo{Tenant: "t", PromptTokens: 7}, 0).Reject("busy")
	hung := g.Queue("hung", 1, 0)
	busy := g.Tel.Engine(otelllm.EngineInfo{Model: "busy"})
	for range 10 {
		servePrompt(t, busy, 1)
		busy.Tick()
	}
	g.Set(100)
	g.Engine.Tick()
	// Another engine's step must not hide the hang.
	g.Tel.Engine(otelllm.EngineInfo{Model: "third"}).StartStep().End()
	g.Want(rig.Samples{
		started("idle"): rig.Absent, started("busy"): 9, started("_other"): 3,
		gauge("vllm:num_requests_waiting", "_other"): 1, gauge("otelllm_stalled_seconds", "_other"): 100,
		"otelllm_tenant_requests_total{engine=_other,model_name=_other,tenant=t}": 1,
	})
	hung.Abort()
	g.Want(rig.Samples{gauge("vllm:num_requests_waiting", "_other"): 0})
}

func TestTotalsStayExactWhileEnginesDisplaceEachOther(t *testing.T) {
	b, err := bridge.New(bridge.WithMaxEngines(3))
	if err != nil {
		t.Fatal(err)
	}
	var feeders sync.WaitGroup
	for i := range 8 {
		feeders.Go(func() {
			for range 1 << i {
				b.Add(finished(&spans.Engine{Model: strconv.Itoa(i), Name: "0"}))
			}
		})
	}
	feeders.Wait()
	samples, total := rig.Read(t, b), 0.0
	for _, n := range samples.Matching("otelllm_requests_started_total") {
		total += n
	}
	if total != 255 || samples[started("7")] == 0 {
		t.Errorf("want 255 requests, and the busiest engine apart, in %v", samples.Matching("otelllm_requests_started_total"))
	}
}

func TestRestartedEngineHasItsNewFacts(t *testing.T) {
	small := otelllm.EngineInfo{Model: "m", MaxModelLen: 1024, MaxAdapters: 2, Provider: "one"}
	g := rig.NewEngine(t, small)
	servePrompt(t, g.Engine, 1010)
	g.Engine.Close()

	large := g.Tel.Engine(otelllm.EngineInfo{Model: "m", MaxModelLen: 32768, MaxAdapters: 8, DraftTokens: 1, Provider: "two"})
	servePrompt(t, large, 9000)
	g.Want(rig.Samples{
		"vllm:request_prompt_tokens_bucket{le=1000}": 0, "vllm:request_prompt_tokens_bucket{le=2000}": 1,
		"vllm:request_prompt_tokens_bucket{le=20000}": 2, "vllm:request_prompt_tokens_bucket{le=50000}": rig.Absent,
		"vllm:spec_decode_num_drafts_total": 0,
	})
	samples := rig.Read(t, g.Tel)
	for prefix, label := range map[string]string{"vllm:lora_requests_info": "max_lora=8", "gen_ai_": "gen_ai_provider_name=two"} {
		if found := fmt.Sprint(samples.Matching(prefix)); strings.Count(found, label) != max(len(samples.Matching(prefix)), 1) {
			t.Errorf("want %s on each of %s", label, found)
		}
	}

	large.Close()
	g.Tel.Engine(small)
	g.Want(rig.Samples{"vllm:request_prompt_tokens_bucket{le=2000}": rig.Absent, "vllm:request_prompt_tokens_bucket{le=+Inf}": 2})
}

func TestDecodedRunsKeepTheirOwnFactsInAnyOrder(t *testing.T) {
	runs := []*spans.Engine{{Model: "m", Name: "0", MaxModelLen: 1024, Provider: "one"}, {Model: "m", Name: "0", MaxModelLen: 32768, Provider: "two"}}
	for range 2 {
		b := newBridge(t, nil)
		for _, run := range runs {
			r := finished(run)
			r.PromptTokens = spans.Known(run.MaxModelLen / 2)
			b.Add(r)
		}
		samples := rig.Read(t, b)
		samples.Want(t, rig.Samples{"vllm:request_prompt_tokens_bucket{le=10000}": 1, "vllm:request_prompt_tokens_bucket{le=20000}": 2})
		if found := samples.Matching("gen_ai_server_request_duration_seconds_count"); len(found) != 2 {
			t.Errorf("want a series for each provider, got %v", found)
		}
		slices.Reverse(runs)
	}
}

func TestStatusWithoutALiveEngineIsServed(t *testing.T) {
	b, err := bridge.New()
	if err != nil {
		t.Fatal(err)
	}
	b.Status(&spans.Engine{Model: "m", Name: "0"}, spans.Status{Running: 3})
	rig.Read(t, b).Want(t, rig.Samples{"vllm:num_requests_running": 3})
}
