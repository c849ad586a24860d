package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestTheFirstFindingIsWhatWasPlanted(t *testing.T) {
	t.Parallel()
	for recording, want := range map[string]string{
		"causes/quiet-prefill_first-a":          "",
		"incidents/tenants":                     "",
		"incidents/slow_launch":                 "",
		"causes/long_prompt-round_robin-1024-a": "prefill",
		"causes/pause-overlap-a":                "stall",
		"causes/frontend-vllm-a":                "frontend",
		"causes/slots-vllm-a":                   "slots, with a gain",
		"causes/kv_evict-vllm-a":                "kv, with a gain",
		"incidents/gc-told":                     "stall gc",
		"incidents/slow_device-told":            "slowdown device_throttle",
		"incidents/long_context":                "batch",
		// From an H200, by python/rig/gpu.
		"gpu/healthy":       "",
		"gpu/gc":            "stall gc",
		"gpu/torch_compile": "stall compile",
		"gpu/long_prompt":   "prefill",
		"gpu/neighbour":     "slowdown",
	} {
		t.Run(recording, func(t *testing.T) {
			t.Parallel()
			traces, _ := tracesOf(t, "../../testdata/"+recording+".events.jsonl.gz")
			var line struct {
				Findings []struct {
					Kind, Reason string
					Gain         *struct {
						Figure         string
						Measured, High float64
					}
				}
			}
			if err := json.Unmarshal([]byte(outputOf(t, "explain", traces, "--json", "--summary")), &line); err != nil {
				t.Fatal(err)
			}
			var got string
			if len(line.Findings) > 0 {
				first := line.Findings[0]
				got = strings.TrimSpace(first.Kind + " " + first.Reason)
				if first.Gain != nil && first.Gain.Figure == "e2e_s.mean" && first.Gain.High < first.Gain.Measured {
					got += ", with a gain"
				}
			}
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestARemedyHasItsGain(t *testing.T) {
	t.Parallel()
	// The same requests, routed evenly, took 1.38 s. The idle replicas have shown only small steps.
	traces, _ := tracesOf(t, "../../testdata/incidents/fleet_imbalance.events.jsonl.gz")
	gain := gjson.Get(outputOf(t, "explain", traces, "--json", "--by", "fleet"), `findings.#(kind=="imbalance").gain`)
	if low, high := gain.Get("low").Num, gain.Get("high").Num; low > 1.38 || high < 1.38 || high > 1.4*low {
		t.Errorf("the gain of even routing is %s", gain)
	}
}

func TestASlowerEngineHasLargerBatchesAndIsStillSlower(t *testing.T) {
	t.Parallel()
	traces, _ := tracesOf(t, "../../testdata/incidents/slow_device-told.events.jsonl.gz")
	if speed := gjson.Get(outputOf(t, "compare", traces, "--at", "2026-09-21 14:13:30", "--json"), "speed").Num; speed < 0.45 || speed > 0.55 {
		t.Errorf("a device that halved its speed four seconds later has %v", speed)
	}
}

func TestTheMetricsHaveAReasonAndTheSpeed(t *testing.T) {
	t.Parallel()
	traces, live := tracesOf(t, "../../testdata/incidents/slow_device-told.events.jsonl.gz")
	if speed := seriesSum(t, live, "otelllm_engine_speed_ratio"); speed < 0.45 || speed > 0.55 {
		t.Errorf("a device at half its speed has the ratio %v", speed)
	}
	const series = `otelllm_request_cause_seconds_total{cause="slowdown",engine="0",model_name="sim-8b",reason="device_throttle"} 2`
	wantAll(t, live, series)
	wantAll(t, outputOf(t, "metrics", traces), series)
}
