package main

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
)

// The file has one span, which a Collector has sampled at a quarter.
func TestSpanCountsByTheThresholdOfALaterSampler(t *testing.T) {
	const file = "testdata/resampled.traces.jsonl"
	rig.Parse(t, strings.NewReader(outputOf(t, "metrics", file))).Want(t, rig.Samples{
		"otelllm_requests_total{outcome=stop}": 4, "vllm:time_to_first_token_seconds_count": 4,
	})
	if got := outputOf(t, "explain", file); !strings.Contains(got, "1 request of about 4") {
		t.Errorf("explain does not say that the request stands for 4:\n%s", got)
	}
}

func TestSpansGiveTheLiveCausesAndTenants(t *testing.T) {
	path, text := tracesOf(t, rig.WithTenants(t, mixedEvents))
	live, derived := rig.Parse(t, strings.NewReader(text)), rig.Parse(t, strings.NewReader(outputOf(t, "metrics", path)))
	for prefix, atLeast := range map[string]int{
		"otelllm_request_cause_": 5, "otelllm_first_token_cause_": 5, "otelllm_tenant_": 3 * 6, "otelllm_busy_": 1,
	} {
		want := live.Matching(prefix)
		if diff := cmp.Diff(want, derived.Matching(prefix)); diff != "" {
			t.Errorf("%s (-live +from spans):\n%s", prefix, diff)
		}
		if maps.DeleteFunc(want, func(_ string, v float64) bool { return v == 0 }); len(want) < atLeast {
			t.Errorf("want at least %d series of %s above zero, got %v", atLeast, prefix, want)
		}
	}
}
