package tracefile

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// estimateCauses gives a request from before causes were computed those that its budget
// suggests. A budget does not say why a request was queued, so that is unknown.
func estimateCauses(r *spans.Request) {
	if len(r.Causes) > 0 || r.Role == spans.Parent || r.Duration() == 0 {
		return
	}
	b := &r.Budget
	frontend := spans.Delay{Cause: spans.CauseFrontend, Time: b[spans.PartFrontend]}
	kv := spans.Delay{Cause: spans.CauseKV, Time: b[spans.PartPreempted] + b[spans.PartRecompute]}
	prefill := spans.Delay{Cause: spans.CausePrefill, Time: b[spans.PartDecodeShared]}
	own := spans.Delay{Cause: spans.CauseOwn}
	if len(r.Steps) > 0 { // Without steps, a wait may hide in any part.
		own.Time = b[spans.PartPrefill] + b[spans.PartDecode]
	}
	unknown := spans.Delay{Cause: spans.CauseUnknown, Time: r.Duration() - frontend.Time - kv.Time - prefill.Time - own.Time}

	if left, known := r.TimeToFirstToken(); known {
		early := func(d *spans.Delay, most time.Duration) {
			taken := max(min(most, left, d.Time-d.ToFirstToken), 0)
			d.ToFirstToken, left = d.ToFirstToken+taken, left-taken
		}
		early(&frontend, cmp.Or(r.Queued, r.Scheduled, r.Arrived).Sub(r.Arrived)+r.Handover)
		early(&unknown, b[spans.PartQueue])
		early(&own, b[spans.PartPrefill])
		if len(r.Evictions) > 0 && r.Evictions[0].Preempted.Before(r.FirstToken) {
			early(&kv, left)
		}
		early(&unknown, left)
	}
	if r.WorstGap.Token > 0 {
		estimateGapCause(&r.WorstGap, len(r.Steps) > 0)
		prefill.By = r.WorstGap.By
	}
	r.Causes = slices.DeleteFunc([]spans.Delay{own, prefill, kv, frontend, unknown}, func(d spans.Delay) bool { return d.Time <= 0 })
	slices.SortStableFunc(r.Causes, func(a, b spans.Delay) int { return cmp.Compare(b.Time, a.Time) })
	r.CausesEstimated = true
}

func estimateGapCause(gap *spans.WorstGap, inSteps bool) {
	gap.Cause, gap.CauseTime = spans.CauseUnknown, gap.Duration
	mostlyInStep := gap.Duration <= 2*gap.Step.Duration
	switch {
	case gap.Preempted:
		gap.Cause = spans.CauseKV
	case inSteps && mostlyInStep && gap.Step.Heaviest.Tokens > 0:
		gap.Cause, gap.CauseTime, gap.By = spans.CausePrefill, min(gap.Duration, gap.Step.Duration), gap.Step.Heaviest.ID
	}
}
