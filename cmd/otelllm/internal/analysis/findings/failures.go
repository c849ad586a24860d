package findings

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

var failureWords = map[spans.Outcome]struct{ what, remedy string }{
	spans.Error:     {"failed", "Look for the example's id in the engine's log."},
	spans.Rejected:  {"got a refusal", "Check what the client sends against the engine's models and limits."},
	spans.Abandoned: {"never got an outcome", "Look in the engine's log for a restart, and check that its code ends every request."},
}

// failures finds the requests that failed or were refused, by type, but for those of a crash.
func failures(e *engine) {
	e.check(Errors, "")
	e.check(Crash, "")
	if e.Stats.Failed.Value == 0 && e.Stats.Sampling.Kept == 0 {
		return
	}
	byEnd := slices.SortedStableFunc(slices.Values(e.Requests), func(a, b *spans.Request) int { return a.Ended.Compare(b.Ended) })
	byEnd = slices.DeleteFunc(byEnd, func(r *spans.Request) bool { return r.FinishReason == spans.IngestStopped })
	byType := map[string][]*spans.Request{}
	for _, r := range crash(e, byEnd) {
		if analysis.Failed(r) {
			byType[analysis.ErrorType(r)] = append(byType[analysis.ErrorType(r)], r)
		}
	}
	if len(byType)+len(e.findings) == 0 && e.Stats.Sampling.Thinned && e.Stats.Failed.Value > 0 {
		failed := e.Stats.Failed.Value
		e.add(Finding{
			Kind: Errors, Requests: failed, Summary: human.Of(failed, "request") + " failed or got a refusal, none of them in the sample.",
			Remedy: "Narrow the time with --since and --until to see them.",
		})
	}
	for name, failed := range byType {
		words := failureWords[failed[0].Outcome]
		f := Finding{Kind: Errors, Reason: name, Remedy: words.remedy}
		var points []point
		var byTenant analysis.Totals[string]
		for _, r := range failed {
			weight := 1.0 // Every failure is exported, sampled or not.
			if r.Outcome == spans.Rejected || e.Stats.Sampling.Thinned {
				weight = max(r.Weight, 1)
			}
			f.hit(r, weight, r.Duration())
			byTenant.Add(r.Tenant, weight)
			points = append(points, point{r.Ended, weight})
		}
		tenant, share := byTenant.Top()
		text := human.Phrases{human.Of(f.Requests, "request") + " " + words.what}
		text.If(name != string(failed[0].Outcome), " (%v)", name)
		text.If(tenant != "", ", %v of them from tenant %v", human.Percent(share), tenant)
		f.Summary, f.Since = text.Join("")+".", e.began(points)
		e.add(f)
	}
}

// crash finds an engine whose last act was to lose its open requests. It takes the
// requests in the order of their ends, and returns those that it did not lose so.
func crash(e *engine, byEnd []*spans.Request) []*spans.Request {
	first := len(byEnd)
	for first > 0 && byEnd[first-1].Outcome.Failure() && e.End.Sub(byEnd[first-1].Ended) < time.Second {
		first--
	}
	lost := byEnd[first:]
	abandoned := slices.ContainsFunc(lost, func(r *spans.Request) bool { return r.Outcome == spans.Abandoned })
	// A source may just happen to end on an error or two.
	if e.Status.Known || !abandoned && len(lost) < 3 {
		return byEnd
	}
	f := Finding{
		Kind: Crash, Since: lost[0].Ended, Summary: "The engine stopped with " + human.Of(len(lost), "request") + " unfinished.",
		Remedy: "Read the end of its log, and look for a kill for lack of memory. If it was stopped on purpose, drain it first.",
	}
	for _, r := range lost {
		f.hit(r, 1, r.Duration())
	}
	e.add(f)
	return byEnd[:first]
}
