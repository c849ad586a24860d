// Package explain says in plain sentences why a request or a run took its time,
// and prints that for a terminal or as JSON. All its text is safe to print.
package explain

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/findings"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// Meaning words a cause so that it can follow "went to".
func Meaning(cause spans.Cause) string { return findings.Phrase(cause, "") }

// Headline is [spans.Request.Summary], with clients' text made safe to print. Each id is
// quoted by itself, since that is how the report finds it to make a link.
func Headline(r *spans.Request) string {
	safe := *r
	safe.Causes = slices.Clone(r.Causes)
	clean := func(texts ...*string) {
		for _, text := range texts {
			*text = human.Text(*text)
		}
	}
	gap := &safe.WorstGap
	clean(&gap.By, &gap.ByTenant, (*string)(&gap.Cause), &safe.Cache.Part, &safe.Cache.Replica)
	for i := range safe.Causes {
		d := &safe.Causes[i]
		clean(&d.By, &d.ByTenant, (*string)(&d.Cause), (*string)(&d.Reason), &d.Where)
	}
	return safe.Summary()
}

// Sentences explains a request. There is at least one, and the first says why the
// request took as long as it did.
func Sentences(run *analysis.Run, r *spans.Request) []string {
	sentences := []string{Headline(r), standing(r), Sentence(run, r, analysis.FirstToken), Sentence(run, r, analysis.WorstGap)}
	sentences = slices.DeleteFunc(append(sentences, remarks(r)...), func(s string) bool { return s == "" })
	if len(sentences) == 0 {
		return []string{Sentence(run, r, analysis.Whole)}
	}
	return sentences
}

// Sentence explains one measure of a request. It is empty if there is no such time.
func Sentence(run *analysis.Run, r *spans.Request, m analysis.Measure) string {
	var text human.Phrases
	_, length, known := m.Of(r)
	switch number := r.WorstGap.Step.Number; {
	case m == analysis.Whole:
		return cmp.Or(Headline(r), human.Sprintf("Took %v.", length))
	case !known:
		return ""
	case m == analysis.FirstToken:
		text.Add("%v to the first token", length)
	default:
		step := run.Step(number)
		text.Add("%v gap at token %v", length, r.WorstGap.Token)
		text.If(number != 0, ", ended by step %v", strconv.FormatInt(number, 10))
		text.If(step != nil && step.Profiled, ", which was profiled")
	}
	for i, delay := range run.Causes(r, m) {
		if i == 0 || isNotable(delay.Time, length) {
			text.If(i == 0, ": %v went to %v", delay.Time, findings.Phrase(delay.Cause, delay.Reason))
			text.If(i > 0, ", %v to %v", delay.Time, findings.Phrase(delay.Cause, delay.Reason))
			// That request had the largest hand in the delay, but need not have caused all of it.
			text.If(delay.By != "", " (above all %v)", who(delay))
		}
	}
	text.If(r.CausesEstimated, " (estimated)")
	return text.Join("") + "."
}

// owed says what a delay owes to the request that it names, if it names one.
func owed(delay spans.Delay) string {
	if delay.ByTime == 0 {
		return when(delay.By != "", "above all "+who(delay))
	}
	return when(delay.By != "", human.Sprintf("%v of it by %v", delay.ByTime, who(delay)))
}

func who(delay spans.Delay) string {
	return join(" of tenant ", human.Text(delay.By), human.Text(delay.ByTenant))
}

// blame says what a culprit of a run did.
func blame(c analysis.Culprit) string {
	text := human.Phrases{"Named"}
	if c.Tenant != "" {
		text[0] = human.Sprintf("Of tenant %v, and named", c.Tenant)
	}
	text.Add(" by %v for %v", human.Of(c.Victims, "request"), Meaning(c.Cause))
	text.If(c.Total > 0, "; it cost them %v in all", c.Total)
	return text.Join("") + "."
}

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
