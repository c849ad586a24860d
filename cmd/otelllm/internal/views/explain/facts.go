package explain

import (
	"cmp"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// notable is the share of a wait from which a cause is worth a mention.
const notable = 0.2

func isNotable(part, whole time.Duration) bool {
	return part > 0 && float64(part) >= notable*float64(whole)
}

// Facts lists what a request asked for and got, in a line.
func Facts(r *spans.Request) string {
	facts := []string{cmp.Or(string(r.Outcome), "open")}
	if r.Outcome != "" && r.Ended.IsZero() {
		facts[0] = "open, after " + facts[0]
	}
	if r.FinishReason != "" {
		facts[0] += " (" + human.Text(r.FinishReason) + ")"
	}
	if tokens, known := r.PromptTokens.Get(); known {
		prompt := human.Of(tokens, "prompt token")
		if missed := r.Cache.MissedTokens.Value; missed > 0 {
			prompt += " (" + human.Count(r.CachedTokens.Value) + " cached, " + human.Count(missed) + " missed)"
		} else if r.CachedTokens.Known {
			prompt += " (" + human.Count(r.CachedTokens.Value) + " cached)"
		}
		facts = append(facts, prompt)
	}
	if tokens, known := r.OutputTokens.Get(); known {
		facts = append(facts, human.Of(tokens, "output token"))
	}
	if r.Tenant != "" {
		facts = append(facts, "tenant "+human.Text(r.Tenant))
	}
	if r.Session != "" {
		facts = append(facts, "session "+human.Text(r.Session))
	}
	if r.Adapter != "" {
		facts = append(facts, "adapter "+human.Text(r.Adapter))
	}
	if r.Role == spans.Sequence && r.ParentID != "" {
		facts = append(facts, "a sequence of "+human.Text(r.ParentID))
	}
	for _, alias := range r.Aliases {
		facts = append(facts, "also known as "+human.Text(alias))
	}
	if r.Weight == 0 && !analysis.IsOpen(r) {
		facts = append(facts, "kept, not sampled")
	} else if r.Weight > 1 {
		facts = append(facts, "sampled 1 in "+human.Number(r.Weight))
	}
	return strings.Join(facts, " · ")
}

// ending describes a request that did not run to its end.
func ending(r *spans.Request) string {
	sentence := map[spans.Outcome]string{
		spans.Abort: "Aborted", spans.Error: "Failed", spans.Rejected: "Rejected", spans.Abandoned: "Abandoned",
	}[r.Outcome]
	// _OTHER is OpenTelemetry's type for an error that has none.
	if r.ErrorType != "" && r.ErrorType != "_OTHER" && r.ErrorType != string(r.Outcome) {
		sentence += " (" + human.Text(r.ErrorType) + ")"
	}
	length := decidedAfter(r)
	sentence += " after " + human.Duration(length)
	if r.OutputTokens.Value > 0 {
		sentence += " and " + human.Of(r.OutputTokens.Value, "token")
	}
	switch silence := length - r.LastToken.Sub(r.Arrived); {
	case r.Outcome == spans.Rejected:
	case len(r.Evictions) > 0 && r.Evictions[len(r.Evictions)-1].Resumed.IsZero():
		sentence += ", while preempted"
	case !r.LastToken.IsZero() && isNotable(silence, length):
		sentence += ", with no output for the last " + human.Duration(silence)
	case !r.FirstToken.IsZero() || r.OutputTokens.Value > 0:
	case !r.Scheduled.IsZero():
		sentence += ", during its prefill"
	case !r.Queued.IsZero():
		sentence += ", still in the queue"
	default:
		sentence += ", before any output"
	}
	if r.Outcome == spans.Abandoned {
		sentence += ": the engine never said how it ended"
	}
	return sentence + "."
}

// decidedAfter is the time from arrival until the outcome was decided.
func decidedAfter(r *spans.Request) time.Duration {
	if length, known := r.EndToEnd(); known {
		return max(length, 0)
	}
	return r.Duration()
}

func caveats(r *spans.Request) []string {
	var sentences []string
	say := func(when bool, sentence string) {
		if when {
			sentences = append(sentences, sentence)
		}
	}
	var missed []string
	for _, objective := range r.Verdict.Missed {
		missed = append(missed, cmp.Or(objectives[objective], human.Text(string(objective))))
	}
	say(len(missed) > 0, "It missed its SLO on "+strings.Join(missed, " and ")+".")
	say(r.Corrupted, "Its logits held a NaN, so its output may be wrong.")
	say(r.PriorTokens > 0, "It had put out "+human.Of(r.PriorTokens, "token")+" before this span began.")
	say(r.Role == spans.Whole && r.N > 1, "This span holds all "+human.Count(r.N)+" of its sequences.")
	say(r.Estimated, "Some of these figures are estimates, not measurements.")
	return sentences
}

var objectives = map[spans.Objective]string{
	spans.ObjectiveTTFT:         "time to first token",
	spans.ObjectiveWorstGap:     "worst gap",
	spans.ObjectiveTimePerToken: "time per token",
	spans.ObjectiveEndToEnd:     "end-to-end time",
}
