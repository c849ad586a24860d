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

// An Overview puts a run's summary into words, for a terminal or a page.
type Overview struct {
	*analysis.Run
	*analysis.Summary
}

// NewOverview sums up a run.
func NewOverview(run *analysis.Run) *Overview { return &Overview{Run: run, Summary: run.Summarize()} }

// Estimate writes a value as it is or, if it has a margin, as in "~750 ±300".
func Estimate[N float64 | time.Duration](value, margin N, write func(N) string) string {
	if margin > 0 {
		return "~" + write(value) + " ±" + write(margin)
	}
	return write(value)
}

// Count writes a total of requests or tokens.
func Count(t analysis.Total) string { return Estimate(t.Value, t.Margin(), human.Count) }

// Tokens writes a total of tokens that some requests may not have told.
func Tokens(t analysis.Total, uncounted int) string {
	switch {
	case uncounted == 0:
		return Count(t)
	case t.Value == 0:
		return "unknown"
	default:
		return "at least " + Count(t)
	}
}

// Seconds writes a total of seconds.
func Seconds(t analysis.Total) string {
	return Estimate(time.Duration(t.Value*1e9), time.Duration(t.Margin()*1e9), human.Duration)
}

// EngineTime writes a tenant's, which only steps can tell.
func EngineTime(t *analysis.Tenant) string {
	if t.EngineTime.Value == 0 {
		return "unknown"
	}
	return Seconds(t.EngineTime)
}

// Quantile writes a quantile and, if it is from a sample, the range that it lies
// in. Both are empty if the sample is too small to tell.
func Quantile(d *analysis.Distribution, q float64) (value, within string) {
	switch low, high, ok := d.Bounds(q); {
	case !ok:
		return "", ""
	case d.Sampled():
		return "~" + human.Duration(d.Quantile(q)), human.Duration(low) + " to " + human.Duration(high)
	default:
		return human.Duration(d.Quantile(q)), ""
	}
}

// SLO writes the share that met the SLO, and how that is known. Both are empty if
// it is not.
func (o *Overview) SLO() (share, detail string) {
	switch met, low, high, ok := o.MetShare(); {
	case !ok:
		return "", ""
	case low < high:
		return "~" + human.Percent(met), human.Percent(low) + " to " + human.Percent(high)
	default:
		return human.Percent(met), Count(o.Met) + " of " + Count(o.Judged)
	}
}

// Wasted writes a total that steps add to, and which may lack some steps' part.
func (o *Overview) Wasted(t analysis.Total) string {
	if o.Sampling.MissingSteps > 0 && t.Value > 0 && t.Margin() == 0 {
		return "~" + Count(t)
	}
	return Count(t)
}

// Endings lists the outcomes with their counts, as in "38 stop, 2 abort".
func (o *Overview) Endings() string {
	var words []string
	for _, outcome := range spans.Outcomes() {
		switch n, seen := o.Outcomes[outcome]; {
		case seen && len(o.Outcomes) == 1 && o.Sampling.Sampled > 0:
			return "all in the sample ended as " + string(outcome)
		case seen && len(o.Outcomes) == 1:
			return "all ended as " + string(outcome)
		case n.Value > 0:
			words = append(words, Count(n)+" "+string(outcome))
		case seen:
			words = append(words, "some "+string(outcome))
		}
	}
	return strings.Join(words, ", ")
}

// Waste lists the tokens that were computed in vain.
func (o *Overview) Waste() string {
	var words []string
	add := func(tokens analysis.Total, why string) {
		if tokens.Value > 0 {
			words = append(words, o.Wasted(tokens)+" "+why)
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

func (o *Overview) anyRequest(is func(*spans.Request) bool) bool {
	return slices.ContainsFunc(o.Run.Requests, is)
}

func hasEstimatedCauses(r *spans.Request) bool { return r.CausesEstimated && r.Outputs > 0 }

// Notes says what the input lacks, and what that does to the figures.
func (o *Overview) Notes() []string {
	notes := []string{}
	note := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	for _, why := range o.Incomplete {
		notes = append(notes, "The input is incomplete: "+why.Error()+".")
	}
	s, requests, steps := o.Sampling, len(o.Run.Requests), len(o.Steps)
	note(s.Sampled > 0, "The input was sampled: it has %s of about %s. Totals and percentiles are weighted estimates, "+
		"within their margins about 19 times in 20. What the sample is too small for is left out, and lists and maxima miss what it lacks.",
		human.Of(requests-s.Kept, "request"), human.Count(o.Summary.Requests.Value))
	note(s.Kept > 0 && !s.OnlyKept, "The input also has %s kept only for failing or missing an SLO; these count in lists and maxima, not in totals or percentiles.",
		human.Of(s.Kept, "request"))
	note(s.OnlyKept, "The input was sampled, and has only the %s kept for failing or missing an SLO. The figures describe these, not the whole run.",
		human.Of(s.Kept, "request"))
	note(requests == 0, "The input has no requests: they were not sampled, or had not ended.")
	note(o.Status.Value.Stalled >= analysis.LongSilence, "The engine has work, but has made no step and no output for %s.", human.Duration(o.Status.Value.Stalled))
	note(o.From.After(o.Start), "The input was read back to %s, and what had ended by then is left out.", human.Time(o.From))
	note(len(o.Open) > 0, "It has %s, in lists but not in totals or percentiles.", human.Of(len(o.Open), "open request"))
	note(o.Tenant != "", "These are the requests of tenant %s. The steps, with their inter-token gaps and waste, are those of all tenants.", human.Text(o.Tenant))
	note(s.MissingSteps > 0, "Of at least %[2]s steps it has %[1]s; the others were not sampled, or were lost. Requests explain themselves without them.",
		human.Count(steps), human.Count(int64(steps)+s.MissingSteps))
	note(o.anyRequest(hasEstimatedCauses), "The causes of requests that were in no step, as behind a proxy, are estimates.")
	note(o.anyRequest(func(r *spans.Request) bool { return r.Scheduled.IsZero() && r.Budget[spans.PartPrefill] > 0 }),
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

// Titles head the list of the worst requests by each measure.
var Titles = [...]string{analysis.Whole: "Slowest requests", analysis.FirstToken: "Slowest first tokens", analysis.WorstGap: "Longest gaps"}

// storyOf is equal for requests that have the same one by a measure, of which a list
// shows only the worst. One slow step would otherwise fill it with its members.
func storyOf(r *spans.Request, m analysis.Measure) any {
	switch {
	case m == analysis.WorstGap && r.WorstGap.Step.Number > 0:
		return r.WorstGap.Step.Number
	case m != analysis.WorstGap && r.ParentID != "":
		return r.ParentID
	default:
		return r
	}
}

// ranking returns up to n of the worst requests by a measure.
func (o *Overview) ranking(m analysis.Measure, n int) (worst []*spans.Request) {
	told := map[any]bool{}
	for _, r := range o.Worst(m) {
		if story := storyOf(r, m); !told[story] && len(worst) < n {
			told[story], worst = true, append(worst, r)
		}
	}
	return worst
}
