package findings

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// failures finds the requests that failed or were refused, by type, but for those of a crash.
func failures(report *Report, run *analysis.Run) {
	report.checked(Errors)
	report.checked(Crash)
	wentWrong := func(r *spans.Request) bool { return r.Outcome.Failure() || r.Outcome == spans.Rejected }
	if !slices.ContainsFunc(run.Requests, wentWrong) {
		return
	}
	byEnd := slices.SortedStableFunc(slices.Values(run.Requests), func(a, b *spans.Request) int { return a.Ended.Compare(b.Ended) })
	byEnd = slices.DeleteFunc(byEnd, func(r *spans.Request) bool { return r.FinishReason == spans.IngestStopped })
	byType := map[string][]*spans.Request{}
	for _, r := range byEnd[:len(byEnd)-crash(report, run, byEnd)] {
		if wentWrong(r) {
			byType[errorType(r)] = append(byType[errorType(r)], r)
		}
	}
	for name, failed := range byType {
		f := Finding{Kind: Errors, Reason: name, Examples: failed}
		var points []point
		var byTenant analysis.Totals[string]
		for _, r := range failed {
			weight := 1.0 // Every failure is exported, sampled or not.
			if r.Outcome == spans.Rejected || run.Stats.Sampling.Thinned {
				weight = max(r.Weight, 1)
			}
			f.Requests += weight
			f.Lost += time.Duration(weight * float64(r.Duration()))
			byTenant.Add(r.Tenant, weight)
			points = append(points, point{r.Ended, weight})
		}
		words := failureWords[failed[0].Outcome]
		f.Summary, f.Remedy, f.Since = human.Of(f.Requests, "request")+" "+words.what, words.remedy, began(run, points)
		if name != string(failed[0].Outcome) {
			f.Summary += " (" + human.Text(name) + ")"
		}
		if tenant, share := byTenant.Top(); tenant != "" {
			f.Summary += fmt.Sprintf(", %s of them from tenant %s", human.Percent(share), human.Text(tenant))
		}
		f.Summary += "."
		report.add(run, f)
	}
}

var failureWords = map[spans.Outcome]struct{ what, remedy string }{
	spans.Error:     {"failed", "Look for the example's id in the engine's log."},
	spans.Rejected:  {"got a refusal", "Check what the client sends against the engine's models and limits."},
	spans.Abandoned: {"never got an outcome", "Look in the engine's log for a restart, and check that its code ends every request."},
}

func errorType(r *spans.Request) string {
	if r.ErrorType == "_OTHER" { // OpenTelemetry's type for an error that has none
		return string(r.Outcome)
	}
	return cmp.Or(r.ErrorType, string(r.Outcome))
}
