package advice

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/spans"
)

// A Record is how the recorded requests did against the SLO.
type Record struct {
	// Met and Failed are shares of the requests that were judged.
	Met, Failed float64
	// Obstacle took the most of the time that missed a limit, of the causes that no
	// setting governs, if that was more than those that one does. Otherwise it is empty.
	Obstacle spans.Cause
}

func judge(p *whatif.Predictor) (record Record) {
	results, spent := map[spans.SLOResult]float64{}, map[spans.Cause]time.Duration{}
	var judged float64
	for _, run := range p.Runs {
		for _, r := range run.Requests {
			verdict := p.SLO.Judge(r)
			if verdict.Result.Judged() {
				judged++
				results[verdict.Result]++
			}
			if verdict.Result == spans.SLOMissed {
				for _, delay := range missed(verdict).Causes(r) {
					spent[delay.Cause] += delay.Time
				}
			}
		}
	}
	record.Met, record.Failed = results[spans.SLOMet]/max(judged, 1), results[spans.SLOFailed]/max(judged, 1)
	var tunable, most time.Duration
	for cause, took := range spent {
		switch {
		case cause.Info().Tunable:
			tunable += took
		case took > most || took == most && cause < record.Obstacle:
			record.Obstacle, most = cause, took
		}
	}
	if most <= tunable || record.Obstacle == spans.CauseUnknown {
		record.Obstacle = ""
	}
	return record
}

// missed returns the stretch of a request that took too long.
func missed(verdict spans.Verdict) analysis.Measure {
	switch {
	case slices.Contains(verdict.Missed, spans.ObjectiveTTFT):
		return analysis.FirstToken
	case slices.Contains(verdict.Missed, spans.ObjectiveWorstGap):
		return analysis.WorstGap
	}
	return analysis.Whole
}
