package tracefile

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/otelllm/otelllm-go/spans"
)

func TestARecordWithoutCausesGetsEstimatedOnes(t *testing.T) {
	const ms = time.Millisecond
	start := time.Unix(1_790_000_000, 0)
	stepped := spans.Request{
		Arrived: start, Queued: start.Add(2 * ms), FirstToken: start.Add(62 * ms), Ended: start.Add(1000 * ms), Steps: []spans.StepRange{{First: 1, Last: 9}},
		Budget:   spans.Budget{spans.PartFrontend: 5 * ms, spans.PartQueue: 40 * ms, spans.PartPrefill: 20 * ms, spans.PartDecode: 235 * ms, spans.PartDecodeShared: 400 * ms, spans.PartPreempted: 200 * ms, spans.PartRecompute: 100 * ms},
		WorstGap: spans.WorstGap{Token: 2, Duration: 402 * ms, Step: spans.KeyStep{Duration: 400 * ms, Heaviest: spans.Share{ID: "long", Tokens: 900}}},
	}
	proxied, paused := stepped, stepped
	proxied.Steps, proxied.Budget = nil, spans.Budget{spans.PartPrefill: 62 * ms, spans.PartDecode: 938 * ms}
	paused.WorstGap.Step.Duration = 10 * ms
	inSteps := func(by string) []spans.Delay {
		return []spans.Delay{
			{Cause: "prefill", Time: 400 * ms, By: by}, {Cause: "kv", Time: 300 * ms}, {Cause: "own", Time: 255 * ms, ToFirstToken: 20 * ms},
			{Cause: "unknown", Time: 40 * ms, ToFirstToken: 40 * ms}, {Cause: "frontend", Time: 5 * ms, ToFirstToken: 2 * ms},
		}
	}
	for name, test := range map[string]struct {
		request spans.Request
		causes  []spans.Delay
		ofGap   spans.Cause
	}{
		"in steps":                 {stepped, inSteps("long"), "prefill"},
		"a gap outside its step":   {paused, inSteps(""), "unknown"},
		"no step shows whose work": {proxied, []spans.Delay{{Cause: "unknown", Time: 1000 * ms, ToFirstToken: 62 * ms}}, "unknown"},
	} {
		r := &test.request
		estimateCauses(r)
		if diff := cmp.Diff(test.causes, r.Causes); diff != "" || !r.CausesEstimated || r.WorstGap.Cause != test.ofGap {
			t.Errorf("%s: estimated is %v, and the gap's cause %s (-want +got):\n%s", name, r.CausesEstimated, r.WorstGap.Cause, diff)
		}
	}
}
