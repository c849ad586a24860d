// Package explain says in plain sentences why a request or a run took its time,
// and prints that for a terminal or as JSON. All its text is safe to print.
package explain

import (
	"cmp"
	"slices"
	"strconv"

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
