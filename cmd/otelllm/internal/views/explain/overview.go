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

// An Overview puts a run's summary into words, for a terminal or a page. All
// its text is safe to print.
type Overview struct {
	*analysis.Run
	*analysis.Summary
}

// NewOverview sums up a run.
func NewOverview(run *analysis.Run) *Overview { return &Overview{Run: run, Summary: run.Summarize()} }

// Total writes a weighted total, marked if it is an estimate.
func (o *Overview) Total(n float64) string {
	if o.Sampling.Sampled > 0 && n > 0 {
		return "~" + human.Count(n)
	}
	return human.Count(n)
}

// WasteTotal is [Overview.Total] for a total that steps add to, since they are
// sampled apart from requests.
func (o *Overview) WasteTotal(n float64) string {
	if o.Sampling.MissingSteps > 0 && n > 0 {
		return "~" + human.Count(n)
	}
	return o.Total(n)
}

// Endings lists the outcomes with their counts, as in "38 stop, 2 abort".
func (o *Overview) Endings() string {
	var words []string
	for _, outcome := range spans.Outcomes() {
		if n, seen := o.Outcomes[outcome]; seen && len(o.Outcomes) == 1 {
			return "all ended as " + string(outcome)
		} else if n > 0 {
			words = append(words, o.Total(n)+" "+string(outcome))
		} else if seen {
			words = append(words, "some "+string(outcome))
		}
	}
	return strings.Join(words, ", ")
}

// Waste lists the tokens that were computed in vain.
func (o *Overview) Waste() string {
	var words []string
	add := func(tokens float64, why string) {
		if tokens > 0 {
			words = append(words, o.WasteTotal(tokens)+" "+why)
		}
	}
	add(o.Summary.Waste.Unfinished, "in unfinished requests")
	add(o.Summary.Waste.Recomputed, "recomputed")
	add(o.Summary.Waste.RejectedDrafts, "in rejected drafts")
	if len(o.Steps) == 0 {
		return cmp.Or(strings.Join(words, ", "), "none in unfinished requests") + "; the rest needs steps"
	}
	return cmp.Or(strings.Join(words, ", "), "none seen")
}

// Notes says what the input lacks, and what that does to the figures.
func (o *Overview) Notes() []string {
	var notes []string
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	s, requests, steps := o.Sampling, len(o.Run.Requests), len(o.Steps)
	note(s.Sampled > 0, "The input was sampled: it has %s of about %s. Totals and percentiles are weighted estimates.",
		human.Of(requests-s.Kept, "request"), human.Count(o.Summary.Requests))
	note(s.Kept > 0 && !s.OnlyKept, "The input also has %s kept only for failing or missing an SLO; these count in lists and maxima, not in totals or percentiles.",
		human.Of(s.Kept, "request"))
	note(s.OnlyKept, "The input was sampled, and has only the %s kept for failing or missing an SLO. The figures describe these, not the whole run.",
		human.Of(s.Kept, "request"))
	note(requests == 0, "The input has no requests: they were not sampled, or had not ended.")
	note(s.MissingSteps > 0, "Of at least %[2]s steps it has %[1]s; the others were not sampled, or were lost. Requests explain themselves without them.",
		human.Count(steps), human.Count(int64(steps)+s.MissingSteps))
	note(steps == 0 && s.MissingSteps == 0, "The input has no steps, as behind a proxy, so shared steps and culprits are not known.")
	note(slices.ContainsFunc(o.Run.Requests, func(r *spans.Request) bool { return r.Scheduled.IsZero() && r.Budget[spans.PartPrefill] > 0 }),
		"Where it did not say when a request began to run, prefill includes the queue.")
	note(s.Estimated > 0, "Some times or counts are estimates in %s.", human.Of(s.Estimated, "request"))
	return notes
}

// A Latency is a distribution with its name.
type Latency struct {
	Name string
	*analysis.Distribution
}

// Latencies lists the run's distributions, empty ones too.
func (o *Overview) Latencies() []Latency {
	return []Latency{
		{"Queue", o.Queue}, {"First token", o.FirstToken}, {"Inter-token gap", o.Gaps},
		{"Worst gap", o.WorstGap}, {"Time per token", o.PerToken}, {"End to end", o.EndToEnd},
	}
}

// A Ranking lists the worst requests by one measure.
type Ranking struct {
	Title   string
	Entries []Entry
}

// An Entry is a request, with the sentence that says why it is in a [Ranking].
type Entry struct {
	Request        *spans.Request
	Name, Sentence string
}

// Rankings lists up to n requests by each measure that has any.
func (o *Overview) Rankings(n int) []Ranking {
	var rankings []Ranking
	for _, m := range measures {
		ranking, told := Ranking{Title: m.title}, map[any]bool{}
		for _, r := range o.Worst(m.of) {
			if story := m.story(r); !told[story] && len(ranking.Entries) < n {
				told[story] = true
				ranking.Entries = append(ranking.Entries, Entry{Request: r, Name: human.Text(analysis.Name(r)), Sentence: m.say(o.Run, r)})
			}
		}
		if len(ranking.Entries) > 0 {
			rankings = append(rankings, ranking)
		}
	}
	return rankings
}

var measures = []struct {
	title string
	of    func(*spans.Request) time.Duration
	say   func(*analysis.Run, *spans.Request) string
	// story is equal for requests that have the same one, of which only the worst
	// is listed. One slow step would otherwise fill a list with its members.
	story func(*spans.Request) any
}{
	{"Slowest requests", analysis.Duration, func(_ *analysis.Run, r *spans.Request) string { return overall(r) }, siblings},
	{"Slowest first tokens", timeToFirstToken, firstToken, siblings},
	{"Longest gaps", func(r *spans.Request) time.Duration { return r.WorstGap.Duration }, worstGap, stepMates},
}

func siblings(r *spans.Request) any {
	if r.ParentID != "" {
		return r.ParentID
	}
	return r
}

func stepMates(r *spans.Request) any {
	if r.WorstGap.Step.Number > 0 {
		return r.WorstGap.Step.Number
	}
	return r
}

// Blame says what a culprit did.
func Blame(c analysis.Culprit) string {
	if c.Victims == 1 {
		return fmt.Sprintf("Prefilled %s in the step that ended the worst gap of 1 request (%s).",
			human.Of(c.Tokens, "token"), human.Duration(c.Longest))
	}
	return fmt.Sprintf("Prefilled up to %s a step during the worst gaps of %s (%s in all, the longest %s).",
		human.Of(c.Tokens, "token"), human.Of(c.Victims, "request"), human.Duration(c.Total), human.Duration(c.Longest))
}

// Facts lists what a request asked for and got, in a line.
func Facts(r *spans.Request) string {
	facts := []string{string(r.Outcome)}
	if tokens, known := r.PromptTokens.Get(); known {
		prompt := human.Of(tokens, "prompt token")
		if cached := r.CachedTokens.Value; cached > 0 {
			prompt += " (" + human.Count(cached) + " cached)"
		}
		facts = append(facts, prompt)
	}
	if tokens, known := r.OutputTokens.Get(); known {
		facts = append(facts, human.Of(tokens, "output token"))
	}
	if r.Adapter != "" {
		facts = append(facts, "adapter "+human.Text(r.Adapter))
	}
	if r.Role == spans.Sequence && r.ParentID != "" {
		facts = append(facts, "a sequence of "+human.Text(r.ParentID))
	}
	if r.Weight == 0 {
		facts = append(facts, "kept, not sampled")
	} else if r.Weight > 1 {
		facts = append(facts, "sampled 1 in "+human.Number(r.Weight))
	}
	return strings.Join(facts, " · ")
}
