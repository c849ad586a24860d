// Package explain says in plain sentences why a request or a run took its time,
// and prints that for a terminal or as JSON. All its text is safe to print.
package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/findings"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// Meaning words a cause so that it can follow "went to".
func Meaning(cause spans.Cause) string { return findings.Phrase(cause, "") }

// Headline is [spans.Request.Summary], with clients' text made safe to print.
func Headline(r *spans.Request) string {
	safe := *r
	safe.Causes = slices.Clone(r.Causes)
	clean := func(cause *spans.Cause, by, tenant *string) {
		*cause, *by, *tenant = spans.Cause(human.Text(string(*cause))), human.Text(*by), human.Text(*tenant)
	}
	for i := range safe.Causes {
		clean(&safe.Causes[i].Cause, &safe.Causes[i].By, &safe.Causes[i].ByTenant)
		safe.Causes[i].Reason, safe.Causes[i].Where = spans.Reason(human.Text(string(safe.Causes[i].Reason))), human.Text(safe.Causes[i].Where)
	}
	clean(&safe.WorstGap.Cause, &safe.WorstGap.By, &safe.WorstGap.ByTenant)
	safe.Cache.Part, safe.Cache.Replica = human.Text(r.Cache.Part), human.Text(r.Cache.Replica)
	return safe.Summary()
}

// Sentences explains a request. There is at least one, and the first says why the
// request took as long as it did.
func Sentences(run *analysis.Run, r *spans.Request) []string {
	sentences := []string{Headline(r), standing(r), Sentence(run, r, analysis.FirstToken), Sentence(run, r, analysis.WorstGap)}
	for _, delay := range r.Causes {
		if delay.Where != "" {
			sentences = append(sentences, "During its "+human.Text(string(delay.Cause))+" the engine was in "+human.Text(delay.Where)+".")
		}
	}
	if c := &r.Cache; c.MissedTokens.Value > 0 {
		sentence := human.Of(c.MissedTokens.Value, "token") + " could have been cached, but " + human.Text(c.Reason.Info().Phrase+c.Place())
		if c.Estimated {
			sentence += " (estimated)"
		}
		sentences = append(sentences, sentence+".")
	}
	for _, stage := range r.Stages {
		if isNotable(stage.Duration, r.Duration()) {
			sentences = append(sentences, "Its stage "+human.Text(stage.Name)+" took "+human.Duration(stage.Duration)+".")
		}
	}
	if r.Preemptions > 0 {
		sentences = append(sentences, "It was preempted "+human.Of(r.Preemptions, "time")+".")
	}
	sentences = slices.DeleteFunc(append(sentences, caveats(r)...), func(s string) bool { return s == "" })
	if len(sentences) == 0 {
		return []string{Sentence(run, r, analysis.Whole)}
	}
	return sentences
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
	sentence := "It is waiting"
	switch r.State {
	case spans.StateRunning:
		sentence = "It is running"
	case spans.StateArrived:
		sentence = "It has not reached the scheduler"
	}
	if tokens := r.OutputTokens.Value; tokens > 0 {
		sentence += ", after " + human.Of(tokens, "token")
	}
	if !r.LastToken.IsZero() {
		sentence += ", the last " + human.Duration(analysis.End(r).Sub(r.LastToken)) + " ago"
	}
	if r.WaitingFor != "" {
		sentence += "; at present its time goes to " + Meaning(r.WaitingFor)
	}
	return sentence + "."
}

// Sentence explains one measure of a request. It is empty if there is no such time.
func Sentence(run *analysis.Run, r *spans.Request, m analysis.Measure) string {
	_, length, known := m.Of(r)
	if m == analysis.Whole {
		return cmp.Or(Headline(r), "Took "+human.Duration(length)+".")
	}
	if !known {
		return ""
	}
	sentence := human.Duration(length) + " to the first token"
	if m == analysis.WorstGap {
		sentence = fmt.Sprintf("%s gap at token %s%s", human.Duration(length), human.Count(r.WorstGap.Token), inStep(run, r.WorstGap.Step.Number))
	}
	var shares []string
	for i, delay := range run.Causes(r, m) {
		if i == 0 {
			shares = append(shares, human.Duration(delay.Time)+" went to "+findings.Phrase(delay.Cause, delay.Reason)+by(delay))
		} else if isNotable(delay.Time, length) {
			shares = append(shares, human.Duration(delay.Time)+" to "+findings.Phrase(delay.Cause, delay.Reason)+by(delay))
		}
	}
	if len(shares) > 0 {
		sentence += ": " + strings.Join(shares, ", ")
	}
	if r.CausesEstimated {
		sentence += " (estimated)"
	}
	return sentence + "."
}

func inStep(run *analysis.Run, number int64) string {
	switch step := run.Step(number); {
	case number == 0:
		return ""
	case step != nil && step.Profiled:
		return fmt.Sprintf(", ended by step %d, which was profiled", number)
	default:
		return fmt.Sprintf(", ended by step %d", number)
	}
}

// by names the request with the largest hand in a delay, which need not have caused all of it.
func by(delay spans.Delay) string {
	if delay.By == "" {
		return ""
	}
	return " (above all " + who(delay.By, delay.ByTenant) + ")"
}

// owed says what a delay owes to the request that it names, if it names one.
func owed(delay spans.Delay) string {
	if delay.By == "" {
		return ""
	}
	if delay.ByTime == 0 {
		return "above all " + who(delay.By, delay.ByTenant)
	}
	return human.Duration(delay.ByTime) + " of it by " + who(delay.By, delay.ByTenant)
}

func who(id, tenant string) string {
	if tenant == "" {
		return human.Text(id)
	}
	return human.Text(id) + " of tenant " + human.Text(tenant)
}

// Blame says what a culprit of a run did.
func Blame(c analysis.Culprit) string {
	sentence := "Named by " + human.Of(c.Victims, "request")
	if c.Tenant != "" {
		sentence = "Of tenant " + human.Text(c.Tenant) + ", and named by " + human.Of(c.Victims, "request")
	}
	sentence += " for " + Meaning(c.Cause)
	if c.Total > 0 {
		sentence += "; it cost them " + human.Duration(c.Total) + " in all"
	}
	return sentence + "."
}
