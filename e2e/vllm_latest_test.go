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
		cause  string
		prompt int
	}{{"slots", 5}, {"kv", 300}} {
		t.Run(c.cause, func(t *testing.T) {
			rig := runVLLM(t, nil, "--max-num-active-seqs=4", "--no-enable-prefix-caching", "--max-num-batched-tokens=512")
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
	if got := rig.stall(t, responses["gc"]); got.Reason != "gc" {
		t.Errorf("a collection gave %+v", got)
	}
	if got := rig.stall(t, responses["nap"]); !strings.HasPrefix(got.Where, "nap_in_the_worker ") {
		t.Errorf("a sleep gave %+v", got)
	}
	if got := rig.stall(t, responses["adapter_load"]); got.Reason != "adapter_load" {
		t.Errorf("an adapter's load gave %+v", got)
	}
	for _, row := range rig.export(t, "steps-csv") {
		if row["forward_s"] == "" {
			t.Fatalf("step %s lacks the worker's phases", row["step"])
		}
	}
}

type explainedCause struct{ Cause, Reason, Where string }

// stall returns what explain says of a response's stall.
func (r *vllmRig) stall(t *testing.T, of response) explainedCause {
	r.explain(t, of.ID)
	var request struct{ Causes []explainedCause }
	if err := json.Unmarshal([]byte(harness.Run(t, otelllmCommand(t, "explain", r.traces, "--json", "--request", of.ID))), &request); err != nil {
		t.Fatal(err)
	}
	for _, cause := range request.Causes {
		if cause.Cause == "stall" {
			return cause
		}
	}
	return explainedCause{}
}
