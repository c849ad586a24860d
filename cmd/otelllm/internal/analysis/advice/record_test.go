package advice

import (
	"maps"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

func TestLateFirstTokenIsTheFrontends(t *testing.T) {
	const ms = time.Millisecond
	arrived := time.Unix(1, 0)
	r := &spans.Request{
		Arrived: arrived, FirstToken: arrived.Add(10 * ms), Handover: 200 * ms,
		Causes: []spans.Delay{{Cause: spans.CauseOwn, Time: 500 * ms, ToFirstToken: 180 * ms}, {Cause: spans.CauseFrontend, Time: 30 * ms, ToFirstToken: 30 * ms}},
	}
	spent := map[spans.Cause]time.Duration{}
	addCauses(spent, r, spans.Verdict{Missed: []spans.Objective{spans.ObjectiveTTFT}})
	want := map[spans.Cause]time.Duration{spans.CauseOwn: 10 * ms, spans.CauseFrontend: 200 * ms}
	if !maps.Equal(spent, want) {
		t.Errorf("got %v, want %v", spent, want)
	}
}
