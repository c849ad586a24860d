package advice

import (
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/spans"
)

// A Record is how all the recorded requests did against the SLO, even those that no replay covers.
type Record struct {
	// Met and Failed are shares of the requests that were judged.
	Met, Failed float64
	// Obstacle took the most of the time that missed a limit, of the causes that no
	// setting governs, if that was more than those that one does. Otherwise it is empty.
	Obstacle spans.Cause
}

func judge(p *whatif.Predictor) Record {
	var results analysis.Totals[spans.SLOResult]
	// The causes that a setting governs are summed as the empty one.
	var spent analysis.Totals[spans.Cause]
	for _, run := range p.Runs {
		for _, r := range run.Requests {
			verdict := p.SLO.Judge(r)
			if verdict.Result.Judged() {
				results.Add(verdict.Result, 1)
			}
			for _, delay := range missed(r, verdict) {
				if delay.Cause.Info().Tunable {
					delay.Cause = ""
				}
				spent.Add(delay.Cause, delay.Time.Seconds())
			}
		}
	}
	obstacle, _ := spent.Top()
	if obstacle == spans.CauseUnknown {
		obstacle = ""
	}
	judged := max(results.Sum().Value, 1)
	return Record{results[spans.SLOMet].Value / judged, results[spans.SLOFailed].Value / judged, obstacle}
}

// missed returns the causes of the stretch of a request that took too long, if any did.
func missed(r *spans.Request, verdict spans.Verdict) []spans.Delay {
	switch {
	case verdict.Result != spans.SLOMissed:
		return nil
	case slices.Contains(verdict.Missed, spans.ObjectiveTTFT):
		return analysis.FirstToken.Causes(r)
	case slices.Contains(verdict.Missed, spans.ObjectiveWorstGap):
		return analysis.WorstGap.Causes(r)
	}
	return analysis.Whole.Causes(r)
}
