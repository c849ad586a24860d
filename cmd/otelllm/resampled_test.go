package main

import (
	"strings"
	"testing"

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
