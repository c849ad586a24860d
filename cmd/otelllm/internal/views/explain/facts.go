package explain

import (
	"cmp"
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
	var facts human.Phrases
	missed := r.Cache.MissedTokens.Value
	facts.If(r.Outcome != "" && r.Ended.IsZero(), "open, after ")
	facts.Add("%v", cmp.Or(r.Outcome, "open"))
	facts.If(r.FinishReason != "", " (%v)", r.FinishReason)
	if tokens, known := r.PromptTokens.Get(); known {
		facts.Add(" · %v", human.Of(tokens, "prompt token"))
		facts.If(missed > 0, " (%v cached, %v missed)", r.CachedTokens.Value, missed)
		facts.If(missed <= 0 && r.CachedTokens.Known, " (%v cached)", r.CachedTokens.Value)
	}
	facts.If(r.OutputTokens.Known, " · %v", human.Of(r.OutputTokens.Value, "output token"))
	facts.If(r.Tenant != "", " · tenant %v", r.Tenant)
	facts.If(r.Session != "", " · session %v", r.Session)
	facts.If(r.Adapter != "", " · adapter %v", r.Adapter)
	facts.If(r.Role == spans.Sequence && r.ParentID != "", " · a sequence of %v", r.ParentID)
	for _, alias := range r.Aliases {
		facts.Add(" · also known as %v", alias)
	}
	facts.If(r.Weight == 0 && !analysis.IsOpen(r), " · kept, not sampled")
	facts.If(r.Weight > 1, " · sampled 1 in %v", human.Number(r.Weight))
	return facts.Join("")
}

// standing says how far an open request has come, or how one failed.
func standing(r *spans.Request) string {
	switch {
	case r.Outcome.Success() && r.Ended.IsZero():
		return "The engine has finished it, and its handler has yet to end it."
	case r.Outcome.Success():
		return ""
	case r.Outcome != "":
		return ending(r)
	}
	text := human.Phrases{cmp.Or(states[r.State], "It is waiting")}
	text.If(r.OutputTokens.Value > 0, ", after %v", human.Of(r.OutputTokens.Value, "token"))
	text.If(!r.LastToken.IsZero(), ", the last %v ago", analysis.End(r).Sub(r.LastToken))
	text.If(r.WaitingFor != "", "; at present its time goes to %v", Meaning(r.WaitingFor))
	return text.Join("") + "."
}

var (
	states   = map[spans.State]string{spans.StateRunning: "It is running", spans.StateArrived: "It has not reached the scheduler"}
	outcomes = map[spans.Outcome]string{spans.Abort: "Aborted", spans.Error: "Failed", spans.Rejected: "Rejected", spans.Abandoned: "Abandoned"}
)

// ending describes a request that did not run to its end.
func ending(r *spans.Request) string {
	length := max(cmp.Or(r.Finished, analysis.End(r)).Sub(r.Arrived), 0)
	text := human.Phrases{outcomes[r.Outcome]}
	text.If(analysis.ErrorType(r) != string(r.Outcome), " (%v)", r.ErrorType)
	text.Add(" after %v", length)
	text.If(r.OutputTokens.Value > 0, " and %v", human.Of(r.OutputTokens.Value, "token"))
	switch silence := length - r.LastToken.Sub(r.Arrived); {
	case r.Outcome == spans.Rejected:
	case len(r.Evictions) > 0 && r.Evictions[len(r.Evictions)-1].Resumed.IsZero():
		text.Add(", while preempted")
	case !r.LastToken.IsZero() && isNotable(silence, length):
		text.Add(", with no output for the last %v", silence)
	case !r.FirstToken.IsZero() || r.OutputTokens.Value > 0:
	case !r.Scheduled.IsZero():
		text.Add(", during its prefill")
	case !r.Queued.IsZero():
		text.Add(", still in the queue")
	default:
		text.Add(", before any output")
	}
	text.If(r.Outcome == spans.Abandoned, ": the engine never said how it ended")
	return text.Join("") + "."
}

// remarks has what else bears on a request's time, or on how far to trust its figures.
func remarks(r *spans.Request) (sentences human.Phrases) {
	for _, delay := range r.Causes {
		sentences.If(delay.Where != "", "During its %v the engine was in %v.", delay.Cause, delay.Where)
	}
	if c := &r.Cache; c.MissedTokens.Value > 0 {
		sentences.Add("%v could have been cached, but %v%v.", human.Of(c.MissedTokens.Value, "token"), c.Reason.Info().Phrase+c.Place(), when(c.Estimated, " (estimated)"))
	}
	for _, stage := range r.Stages {
		sentences.If(isNotable(stage.Duration, r.Duration()), "Its stage %v took %v.", stage.Name, stage.Duration)
	}
	var missed human.Phrases
	for _, objective := range r.Verdict.Missed {
		missed.Add("%v", cmp.Or(objectives[objective], string(objective)))
	}
	sentences.If(r.Preemptions > 0, "It was preempted %v.", human.Of(r.Preemptions, "time"))
	sentences.If(len(missed) > 0, "It missed its SLO on %v.", missed.Join(" and "))
	sentences.If(r.Corrupted, "Its logits held a NaN, so its output may be wrong.")
	sentences.If(r.PriorTokens > 0, "It had put out %v before this span began.", human.Of(r.PriorTokens, "token"))
	sentences.If(r.Role == spans.Whole && r.N > 1, "This span holds all %v of its sequences.", r.N)
	sentences.If(r.Estimated, "Some of these figures are estimates, not measurements.")
	return sentences
}

var objectives = map[spans.Objective]string{
	spans.ObjectiveTTFT:         "time to first token",
	spans.ObjectiveWorstGap:     "worst gap",
	spans.ObjectiveTimePerToken: "time per token",
	spans.ObjectiveEndToEnd:     "end-to-end time",
}
