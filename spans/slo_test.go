package spans_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/otelllm/otelllm-go/spans"
)

func TestAnObjectiveThatWasNotMeasuredIsNotMet(t *testing.T) {
	const ms = time.Millisecond
	start := time.Unix(1_790_000_000, 0)
	unstreamed := spans.Request{Outcome: spans.Stop, Arrived: start, Finished: start.Add(300 * ms), OutputTokens: spans.Known(11)}
	with := func(change func(*spans.Request)) spans.Request {
		r := unstreamed
		change(&r)
		return r
	}
	timed := with(func(r *spans.Request) { r.FirstToken, r.LastToken = start.Add(100*ms), start.Add(300*ms) })
	streamed := timed
	streamed.Outputs, streamed.WorstGap = 11, spans.WorstGap{Token: 3, Duration: 40 * ms}
	for name, test := range map[string]struct {
		slo     spans.SLO
		request spans.Request
		want    spans.SLOResult
		missed  []spans.Objective
	}{
		"no SLO":                         {spans.SLO{}, streamed, "", nil},
		"streamed, at its limits":        {spans.SLO{TTFT: 100 * ms, WorstGap: 40 * ms, TimePerToken: 20 * ms, EndToEnd: 300 * ms}, streamed, spans.SLOMet, nil},
		"streamed, over two":             {spans.SLO{TTFT: 99 * ms, WorstGap: 39 * ms}, streamed, spans.SLOMissed, []spans.Objective{"ttft", "worst_gap"}},
		"first token unseen":             {spans.SLO{TTFT: 100 * ms}, unstreamed, spans.SLOUnknown, nil},
		"all of it within the first":     {spans.SLO{TTFT: 300 * ms}, unstreamed, spans.SLOMet, nil},
		"gaps unseen":                    {spans.SLO{WorstGap: 100 * ms}, timed, spans.SLOUnknown, nil},
		"all decoding within one gap":    {spans.SLO{WorstGap: 200 * ms}, timed, spans.SLOMet, nil},
		"pace unseen":                    {spans.SLO{TimePerToken: 29 * ms}, unstreamed, spans.SLOUnknown, nil},
		"pace within it even so":         {spans.SLO{TimePerToken: 30 * ms}, unstreamed, spans.SLOMet, nil},
		"a miss outweighs an unknown":    {spans.SLO{TTFT: ms, EndToEnd: ms}, unstreamed, spans.SLOMissed, []spans.Objective{"end_to_end"}},
		"one token has no gap":           {spans.SLO{WorstGap: ms, TimePerToken: ms}, with(func(r *spans.Request) { r.OutputTokens.Value = 1 }), spans.SLOMet, nil},
		"tokens uncounted":               {spans.SLO{TimePerToken: 30 * ms}, with(func(r *spans.Request) { r.OutputTokens = spans.Optional[int]{} }), spans.SLOUnknown, nil},
		"first token came from another":  {spans.SLO{TTFT: ms}, with(func(r *spans.Request) { r.PriorTokens = 1 }), spans.SLOMet, nil},
		"aborted with nothing, too late": {spans.SLO{TTFT: ms}, with(func(r *spans.Request) { r.Outcome, r.OutputTokens.Value = spans.Abort, 0 }), spans.SLOMissed, []spans.Objective{"ttft"}},
		"aborted after unseen tokens":    {spans.SLO{TTFT: ms}, with(func(r *spans.Request) { r.Outcome = spans.Abort }), "", nil},
		"failed":                         {spans.SLO{TTFT: time.Hour}, with(func(r *spans.Request) { r.Outcome = spans.Error }), spans.SLOFailed, nil},
	} {
		r := &test.request
		r.Verdict = test.slo.Judge(r)
		if diff := cmp.Diff(spans.Verdict{Result: test.want, Missed: test.missed}, r.Verdict); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if within := r.Outcome.Success() && test.slo.Strain(r) <= 1; within != r.Good() {
			t.Errorf("%s: the strain is %v, but Good() = %v", name, test.slo.Strain(r), r.Good())
		}
	}
}
