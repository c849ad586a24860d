package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// firstToken explains the wait for a request's first token, even if none came.
// It is empty if nothing is known of that wait.
func firstToken(run *analysis.Run, r *spans.Request) string {
	wait, came := r.TimeToFirstToken()
	lead := human.Duration(wait) + " to the first token"
	if !came {
		// A reply that was not streamed has tokens, but no first one.
		if r.PriorTokens > 0 || r.OutputTokens.Value > 0 || r.Outcome.Success() && r.Scheduled.IsZero() || r.Outcome == spans.Rejected {
			return ""
		}
		wait = decidedAfter(r)
		lead = human.Duration(wait) + " without a token"
		if r.Outcome.Success() {
			lead = human.Duration(wait) + " to finish"
		}
	}
	clauses := stages(r, wait)
	if !r.Scheduled.IsZero() || !r.Queued.IsZero() && !came {
		admitted := wait
		if !r.Scheduled.IsZero() {
			admitted = min(r.Scheduled.Sub(r.Arrived), wait)
		}
		clauses = append(clauses, admission(r, admitted), prefill(r, wait-admitted))
	}
	clauses = slices.DeleteFunc(clauses, func(c clause) bool { return !isNotable(c.cost, wait) })
	switch {
	case len(clauses) > 0:
		clauses = append(clauses, clause{words: cmp.Or(stall(run, r.FirstTokenStep, wait), stall(run, r.FirstStep, wait))})
		return lead + ": " + strings.Join(costliestFirst(clauses), "; ") + "."
	case !came:
		return ""
	case r.Scheduled.IsZero():
		return lead + ": " + inFlight(r) + "the server did not say how much was queueing and how much prefill."
	default:
		return lead + "."
	}
}

func inFlight(r *spans.Request) string {
	if backlog, known := r.Backlog.Get(); known && backlog.Running+backlog.Waiting > 0 {
		return "it arrived with " + human.Of(backlog.Running+backlog.Waiting, "other request") + " in flight, but "
	}
	return ""
}

// stages lists the named stages that fell within the first wait of a request.
func stages(r *spans.Request, wait time.Duration) []clause {
	var clauses []clause
	for _, stage := range r.Stages {
		start := stage.Start.Sub(r.Arrived)
		if spent := min(start+stage.Duration, wait) - max(start, 0); spent > 0 {
			clauses = append(clauses, clause{human.Text(stage.Name) + " took " + human.Duration(spent), spent})
		}
	}
	return clauses
}

// admission says what a request waited behind until it was scheduled.
func admission(r *spans.Request, wait time.Duration) clause {
	// Stages have their own words, and are not waiting.
	for _, stage := range stages(r, wait) {
		wait -= stage.cost
	}
	words := "it waited " + human.Duration(wait)
	backlog := r.Backlog.Value
	queued, _ := r.QueueTime()
	if r.Scheduled.IsZero() {
		queued = decidedAfter(r) - r.Queued.Sub(r.Arrived)
	}
	switch ahead := backlog.Running + backlog.Waiting; {
	case backlog.Steps == 1 && !r.Scheduled.IsZero():
		words += " for the running step to end"
	case ahead > 0 && isNotable(queued, wait):
		words += " behind " + crowd(backlog)
	case !r.Queued.IsZero() && !isNotable(queued, wait):
		words += " to reach the queue"
	default:
		words += " to be scheduled"
	}
	return clause{words + meanwhile(backlog), wait}
}

// fullCache is the usage from which the cache may be why nobody is admitted.
const fullCache = 0.8

func crowd(b spans.Backlog) string {
	var words string
	switch {
	case b.Waiting == 0:
		words = human.Of(b.Running, "running request")
	case b.Running == 0:
		words = human.Of(b.Waiting, "waiting request")
	default:
		words = human.Count(b.Running) + " running and " + human.Count(b.Waiting) + " waiting requests"
	}
	if usage, known := b.KVUsage.Get(); known && usage >= fullCache {
		words += " (KV cache " + human.Percent(usage) + " full)"
	}
	return words
}

// meanwhile tells of the prefills that ran while a request waited.
func meanwhile(b spans.Backlog) string {
	if b.PrefillTokens == 0 {
		return ""
	}
	words := ", while the engine prefilled " + human.Of(b.PrefillTokens, "token")
	switch heaviest := b.Heaviest; {
	case heaviest.Tokens == 0 || heaviest.ID == "":
		return words + " for others"
	case b.Steps == 1 && heaviest.Tokens == b.PrefillTokens:
		return words + " for " + request(heaviest.ID)
	default:
		// The heaviest prefill may have begun before the wait did, so it is not a
		// part of the sum.
		return fmt.Sprintf("%s for others (the longest prefill: %s, %s)", words, request(heaviest.ID), human.Of(heaviest.Tokens, "token"))
	}
}

// prefill describes the time from a request's admission to its first token.
func prefill(r *spans.Request, spent time.Duration) clause {
	words := "its prefill"
	// PrefillTokens stops counting at an eviction.
	evicted := len(r.Evictions) > 0 && (r.FirstToken.IsZero() || r.Evictions[0].Preempted.Before(r.FirstToken))
	if r.PrefillTokens > 0 && !evicted {
		words += " of " + human.Of(r.PrefillTokens, "token")
	}
	if r.FirstToken.IsZero() && !r.Outcome.Success() {
		words += " had run for " + human.Duration(spent)
	} else {
		words += " took " + human.Duration(spent)
	}
	if evicted {
		return clause{words + ", interrupted by a preemption", spent}
	}
	if r.PrefillChunks > 1 {
		words += " over " + human.Of(r.PrefillChunks, "step")
	}
	shared := r.FirstStep
	if r.FirstTokenStep.Heaviest.Tokens > shared.Heaviest.Tokens {
		shared = r.FirstTokenStep
	}
	idle := spent - r.Budget[spans.PartPrefill]
	switch {
	case shared.Number > 0 && isNotable(idle, spent):
		words += ", " + human.Duration(idle) + " of it in no step"
	case float64(shared.Heaviest.Tokens) < notable*float64(r.PrefillTokens) || shared.Heaviest.Tokens == 0:
	case r.PrefillChunks > 1:
		words += fmt.Sprintf(", of which step %d %s", shared.Number, alsoPrefilled(shared.Heaviest))
	default:
		words += fmt.Sprintf(" in step %d, which %s", shared.Number, alsoPrefilled(shared.Heaviest))
	}
	return clause{words, spent}
}
