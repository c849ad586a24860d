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

// An Overview puts a group's stats into words, for a terminal or a page.
type Overview struct{ *analysis.Group }

// Estimate writes a value as it is or, if it has a margin, as in "~750 ±300".
func Estimate(value, margin float64, write func(float64) string) string {
	if margin > 0 {
		return "~" + write(value) + " ±" + write(margin)
	}
	return write(value)
}

// total writes a total that may be from a sample, and that some records may not have told.
func total(t analysis.Total, write func(float64) string) string {
	switch {
	case t.Untold > 0 && t.Value == 0:
		return "unknown"
	case !t.Reliable():
		return "some"
	case t.Untold > 0:
		return "at least " + Estimate(t.Value, t.Margin(), write)
	default:
		return Estimate(t.Value, t.Margin(), write)
	}
}

// Count writes a total of requests or tokens.
func Count(t analysis.Total) string { return total(t, human.Count) }

// Seconds writes a total of seconds, of which a few requests can make most.
func Seconds(t analysis.Total) string {
	if !t.Precise() {
		return "some"
	}
	return total(t, human.Seconds)
}

// Mean writes the mean length of some requests, with a margin if they are a sample.
func (o Overview) Mean(band *analysis.Band) string {
	return Estimate(band.Length().Seconds(), band.Time.Margin()/band.Count.Value, human.Seconds)
}

// roughly is the mark of a figure that is from a sample, and has no margin.
func (o Overview) roughly() string {
	if o.Sampling.Sampled > 0 {
		return "~"
	}
	return ""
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
func (o Overview) SLO() (share, detail string) {
	switch met, low, high, ok := o.MetShare(); {
	case !ok:
		return "", ""
	case low < high:
		return "~" + human.Percent(met), human.Percent(low) + " to " + human.Percent(high)
	default:
		return human.Percent(met), Count(o.Met) + " of " + Count(o.Judged)
	}
}

// Endings lists the outcomes with their counts, as in "38 stop, 2 abort".
func (o Overview) Endings() string {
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

// WastedTokens lists the tokens that were computed in vain.
func (o Overview) WastedTokens() string {
	var words []string
	add := func(tokens analysis.Total, why string) {
		if tokens.Value > 0 && tokens.Margin() == 0 && o.Sampling.MissingSteps > 0 {
			words = append(words, "~"+Count(tokens)+" "+why) // It lacks the part of the missing steps.
		} else if tokens.Value > 0 {
			words = append(words, Count(tokens)+" "+why)
		}
	}
	add(o.Waste.Unfinished, "in unfinished requests")
	add(o.Waste.Recomputed, "recomputed")
	add(o.Waste.RejectedDrafts, "in rejected drafts")
	if o.Steps.Count.Value == 0 {
		return cmp.Or(strings.Join(words, ", "), "none in unfinished requests") + "; the rest needs steps"
	}
	return cmp.Or(strings.Join(words, ", "), "none seen")
}

// Notes says what the input lacks, and what that does to the figures.
func (o Overview) Notes() []string {
	notes := []string{}
	note := func(when bool, format string, args ...any) {
		text := fmt.Sprintf(format, args...)
		if when && !slices.Contains(notes, text) {
			notes = append(notes, text)
		}
	}
	var from time.Time
	var held int
	for _, run := range o.Runs {
		for _, why := range run.Incomplete {
			note(true, "The input is incomplete: %s.", why)
		}
		held += len(run.Requests)
		if run.From.After(run.Start) {
			from = analysis.Later(from, run.From)
		}
	}
	s, tenant := o.Sampling, o.Runs[0].Tenant
	note(s.Sampled > 0, "The input was sampled: it has %s of about %s. Totals and percentiles are weighted estimates, "+
		"within their margins about 19 times in 20. Lists and maxima are those of the sample, and what it is too small for is left out.",
		human.Of(s.Records-s.Kept, "request"), human.Count(o.Requests.Value))
	note(s.Kept > 0 && !s.OnlyKept(), "The input also has %s kept only for failing or missing an SLO; these count in lists and maxima, not in totals or percentiles.",
		human.Of(s.Kept, "request"))
	note(s.OnlyKept(), "The input was sampled, and has only the %s kept for failing or missing an SLO. The figures describe these, not the whole run.",
		human.Of(s.Kept, "request"))
	note(s.Records == 0, "The input has no requests: they were not sampled, or had not ended.")
	note(!from.IsZero(), "The input was read back to %s, and what had ended by then is left out.", human.Time(from))
	note(o.Open.Count() > 0, "It has %s, in lists but not in totals or percentiles.", human.Of(o.Open.Count(), "open request"))
	note(tenant != "", "These are the requests of tenant %s. The steps, with their inter-token gaps and waste, are those of all tenants.", human.Text(tenant))
	note(s.MissingSteps > 0, "Of at least %s steps it has %s; the others were not sampled, or were lost. Requests explain themselves without them.",
		human.Count(s.Steps+s.MissingSteps), human.Count(s.Steps))
	note(s.Thinned, "The input is too large to hold. Totals and percentiles count all of it, but findings, lists and charts are from a sample of %s; --since and --until give exact ones for a part.", human.Of(held, "request"))
	note(slices.ContainsFunc(o.Members, func(r *spans.Request) bool { return r.CausesEstimated && r.Served() && len(r.Steps) == 0 }),
		"The causes of requests that were in no step, as behind a proxy, are estimates.")
	note(slices.ContainsFunc(o.Members, func(r *spans.Request) bool { return r.Estimated }), "Some requests' times or counts are estimates.")
	return notes
}

// A Tail is the slowest 1% by one measure.
type Tail struct {
	Name string
	*analysis.Band
}

// Tails lists those that are known.
func (o Overview) Tails() []Tail {
	return slices.DeleteFunc([]Tail{
		{"first token", o.Slowest(analysis.FirstToken)}, {"worst gap", o.Slowest(analysis.WorstGap)}, {"whole request", o.Slowest(analysis.Whole)},
	}, func(t Tail) bool { return !t.Known })
}

// A Latency is a distribution with its name.
type Latency struct {
	Name string
	*analysis.Distribution
}

// Latencies lists the run's distributions, empty ones too.
func (o Overview) Latencies() []Latency {
	return []Latency{
		{"Queue", &o.Queue}, {"First token", &o.FirstToken}, {"Inter-token gap", &o.Gap},
		{"Worst gap", &o.WorstGap}, {"Time per token", &o.PerToken}, {"End to end", &o.EndToEnd},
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
func (o Overview) ranking(m analysis.Measure, n int) (worst []*spans.Request) {
	told := map[any]bool{}
	for _, r := range o.Worst(m) {
		if story := storyOf(r, m); !told[story] && len(worst) < n {
			told[story], worst = true, append(worst, r)
		}
	}
	return worst
}
