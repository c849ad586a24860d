//go:build vllm && vllm_latest

package e2e_test

import (
	"encoding/json"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// These tests need what vLLM 0.10.2 lacks.

func TestVLLMEndingsEqualItsOwn(t *testing.T) {
	rig := runVLLM(t, nil, fakeConnector...)
	rig.call(t, "endings", 0)
	ours, theirs := rig.settle(t)
	compareSeries(t, ours, theirs)

	rig.call(t, "lost_kv", 0)
	ours, theirs = rig.settle(t)
	// A declared difference: vLLM gives times to the steps and the token that this request never had.
	compareCounts(t, ours, theirs, "vllm:time_to_first_token_seconds_count")
	expectNoLoss(t, ours)
	for reason, want := range map[string]float64{"error": 2, "repetition": 1} {
		if got := ours.sum(`vllm:request_success_total{engine="0",finished_reason="` + reason); got != want {
			t.Errorf("%v requests ended with %s, want %v", got, reason, want)
		}
	}
	types := map[string]int{}
	for _, row := range rig.export(t, "requests-csv") {
		types[row["error_type"]]++
	}
	if want := map[string]int{"": 2, "grammar_rejected_token": 1, "kv_load_failed": 1}; !maps.Equal(types, want) {
		t.Errorf("the error types are %v, want %v", types, want)
	}
}

// The launcher sets torchrun's variables. Torchrun itself would listen on every interface.
func TestVLLMUnderTorchrunCountsEachRequestOnce(t *testing.T) {
	runOffline(t, "sh", "-c", `export WORLD_SIZE=2; RANK=1 LOCAL_RANK=1 "$@" & RANK=0 LOCAL_RANK=0 "$@" && wait $!`, "sh")
}

func TestVLLMSaysWhichLimitHoldsItsQueue(t *testing.T) {
	for _, c := range []struct {
		cause, slidingLayers string
		prompt               int
	}{{"slots", "0", 5}, {"kv", "5", 300}} {
		t.Run(c.cause, func(t *testing.T) {
			// The blocks would hold ten of the long prompts, but a hybrid model's layers leave room for one.
			t.Setenv("SLIDING_LAYERS", c.slidingLayers)
			rig := runVLLM(t, nil, "--max-num-active-seqs=4", "--no-enable-prefix-caching", "--max-num-batched-tokens=512", "--num-gpu-blocks-override=210")
			var clients sync.WaitGroup
			for range 24 {
				clients.Go(func() {
					rig.complete(t, completion{Prompt: strings.Repeat("a", c.prompt), MaxTokens: 10, N: 1, IgnoreEOS: true}, 0)
				})
			}
			clients.Wait()
			rig.settle(t)
			seconds := map[string]float64{}
			for _, row := range rig.export(t, "requests-csv") {
				for _, column := range []string{"cause_" + c.cause + "_s", "cause_unknown_s", "queue_s"} {
					s, _ := strconv.ParseFloat(row[column], 64)
					seconds[column] += s
				}
			}
			// A busy machine adds stalls to the wait, but nothing unknown.
			if named := seconds["cause_"+c.cause+"_s"]; named < seconds["queue_s"]/2 || seconds["cause_unknown_s"] > named/20 {
				t.Errorf("got %v", seconds)
			}
			t.Log(seconds)
		})
	}
}

// The worker has a process of its own, so its evidence must be joined to the scheduler's steps.
func TestVLLMNamesWhatStalledIt(t *testing.T) {
	rig := runVLLM(t, nil, "--distributed-executor-backend=mp", "--enable-lora", "--lora-modules", "slow="+adapter)
	responses := rig.call(t, "trouble", 2)
	ours, _ := rig.settle(t)
	expectNoLoss(t, ours)
	_ = rig.server.Stop()
	if got := rig.explained(t, responses["gc"]).cause("stall"); got.Reason != "gc" {
		t.Errorf("a collection gave %+v", got)
	}
	if got := rig.explained(t, responses["nap"]).cause("stall"); !strings.HasPrefix(got.Where, "nap_in_the_worker ") {
		t.Errorf("a sleep gave %+v", got)
	}
	if got := rig.explained(t, responses["adapter_load"]).cause("stall"); got.Reason != "adapter_load" {
		t.Errorf("an adapter's load gave %+v", got)
	}
	for _, row := range rig.export(t, "steps-csv") {
		if row["forward_s"] == "" {
			t.Fatalf("step %s lacks the worker's phases", row["step"])
		}
	}
}

func TestVLLMSaysWhyItsCacheMissed(t *testing.T) {
	_, rpcPort, _ := strings.Cut(harness.FreeAddr(t), ":")
	rig := runVLLM(t, nil, "--data-parallel-size=2", "--data-parallel-rpc-port="+rpcPort, "--distributed-executor-backend=uni",
		"--api-server-count=1", "--max-model-len=4096", "--num-gpu-blocks-override=400", "--max-num-batched-tokens=512")
	responses := rig.call(t, "misses", 6)
	ours, _ := rig.settle(t)
	expectNoLoss(t, ours)
	_ = rig.server.Stop()
	if got := rig.explained(t, responses["hit"]); got.Cache.Missed != 0 || got.Cache.Cached < 2500 || got.Session != "chat-7" {
		t.Errorf("a hit in a session gave %+v", got)
	}
	for reason, missed := range map[string]int{"changed": 500, "evicted": 2000, "other_replica": 2000} {
		got := rig.explained(t, responses[reason])
		if got.Cache.Reason != reason || got.Cache.Missed < missed {
			t.Errorf("%s gave %+v", reason, got)
		}
		// The time of day differs at token 1,020, and the engine's blocks have 16.
		if reason == "changed" && (got.Cache.At <= 1020-16 || got.Cache.At > 1020) {
			t.Errorf("the prompt is said to change at token %d", got.Cache.At)
		}
		if reason == "evicted" && got.cause("cache_miss").Tenant != "flood" {
			t.Errorf("the flood is not blamed in %+v", got)
		}
	}
}

// An explanation is a line of explain --json.
type explanation struct {
	Session string
	Causes  []explainedCause
	Cache   struct {
		Reason string
		Cached int `json:"cached_tokens"`
		Missed int `json:"missed_tokens"`
		At     int `json:"at_token"`
	}
}

type explainedCause struct {
	Cause, Reason, Where string
	Tenant               string `json:"by_tenant"`
}

func (e explanation) cause(name string) explainedCause {
	for _, cause := range e.Causes {
		if cause.Cause == name {
			return cause
		}
	}
	return explainedCause{}
}

func (r *vllmRig) explained(t *testing.T, of response) (e explanation) {
	r.explain(t, of.ID)
	if err := json.Unmarshal([]byte(harness.Run(t, otelllmCommand(t, "explain", r.traces, "--json", "--request", of.ID))), &e); err != nil {
		t.Fatal(err)
	}
	return e
}
