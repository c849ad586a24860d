package explain

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// An Overview puts a group's stats into words, for a terminal or a page.
type Overview struct{ *analysis.Group }

// Name is a run's label, or says how many engines there are, and of what.
func Name(g *analysis.Group) string {
	if len(g.Runs) == 1 {
		return g.Runs[0].Label
	}
	return join(", ", human.Text(common(g.Runs, func(r *analysis.Run) string { return r.Engine.Model })), human.Of(len(g.Runs), "engine"))
}

// common returns what all runs have alike, or else "".
func common(runs []*analysis.Run, of func(*analysis.Run) string) string {
	if slices.ContainsFunc(runs, func(run *analysis.Run) bool { return of(run) != of(runs[0]) }) {
		return ""
	}
	return of(runs[0])
}

// Notes says what the input lacks, and what that does to the figures.
func (o Overview) Notes() []string {
	notes, s, first := human.Phrases{}, o.Sampling, o.Runs[0]
	for _, why := range first.Incomplete {
		notes.Add("The input is incomplete: %v.", why)
	}
	var from time.Time
	for _, run := range o.Runs {
		if run.From.After(run.Start) {
			from = spans.Later(from, run.From)
		}
	}
	sampled, kept := human.Of(s.Records-s.Kept, "request"), human.Of(s.Kept, "request")
	notes.If(s.Thinned, "The input is too large to hold. Totals and percentiles count all of it, but findings, lists and charts are from a sample of %v. "+
		"--since and --until give exact ones for a part.", human.Of(len(o.Members), "request"))
	notes.If(!s.Thinned && slices.ContainsFunc(o.Runs, (*analysis.Run).StepsThinned), "The input has too many steps to hold. Totals and percentiles count all, "+
		"but findings and charts have only a sample of them, and no remedy is replayed. --since and --until give all for a part.")
	notes.If(s.Sampled > 0, "The input was sampled: it has %v of about %v. Totals and percentiles are weighted estimates, "+
		"within their margins about 19 times in 20. Lists and maxima are those of the sample, and what it is too small for is left out.", sampled, o.Requests.Value)
	notes.If(s.Kept > 0 && !s.OnlyKept(), "The input also has %v kept only for failing or missing an SLO; these count in lists and maxima, not in totals or percentiles.", kept)
	notes.If(s.OnlyKept(), "The input was sampled, and has only the %v kept for failing or missing an SLO. The figures describe these, not the whole run.", kept)
	notes.If(s.Records == 0, "The input has no requests: they were not sampled, or had not ended.")
	notes.If(!from.IsZero(), "The input was read back to %v, and what had ended by then is left out.", from)
	notes.If(o.Open.Count() > 0, "It has %v, in lists but not in totals or percentiles.", human.Of(o.Open.Count(), "open request"))
	notes.If(first.Tenant != "", "These are the requests of tenant %v. The steps, with their inter-token gaps and waste, are those of all tenants.", first.Tenant)
	notes.If(s.MissingSteps > 0, "Of at least %v steps it has %v; the others were not sampled, or were lost. Requests explain themselves without them.", s.Steps+s.MissingSteps, s.Steps)
	notes.If(slices.ContainsFunc(o.Members, func(r *spans.Request) bool { return r.CausesEstimated && r.Served() && len(r.Steps) == 0 }),
		"The causes of requests that were in no step, as behind a proxy, are estimates.")
	notes.If(slices.ContainsFunc(o.Members, func(r *spans.Request) bool { return r.Estimated }), "Some requests' times or counts are estimates.")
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

// A Latency has the p50, p90, p99 and maximum of a time.
type Latency struct {
	Name  string
	Cells []Cell
}

// Latencies lists those that are known.
func (o Overview) Latencies() (all []Latency) {
	add := func(name string, d *analysis.Distribution) {
		if !d.Empty() {
			longest := Cell{Value: when(d.Sampled(), "≥ ") + human.Duration(d.Max)}
			all = append(all, Latency{name, []Cell{Quantile(d, 0.5), Quantile(d, 0.9), Quantile(d, 0.99), longest}})
		}
	}
	add("Queue", &o.Queue)
	add("First token", &o.FirstToken)
	add("Inter-token gap", &o.Gap)
	add("Worst gap", &o.WorstGap)
	add("Time per token", &o.PerToken)
	add("End to end", &o.EndToEnd)
	return all
}

// Titles head the list of the worst requests by each measure.
var Titles = [...]string{analysis.Whole: "Slowest requests", analysis.FirstToken: "Slowest first tokens", analysis.WorstGap: "Longest gaps"}

// ranking returns the few worst requests by a measure. Of one request's sequences, or of the
// members of one slow step, it has only the worst, since they would otherwise fill the list.
func (o Overview) ranking(m analysis.Measure) (worst []*spans.Request) {
	for _, r := range o.Worst(m) {
		sameStory := func(other *spans.Request) bool {
			if m == analysis.WorstGap {
				return r.WorstGap.Step.Number > 0 && r.WorstGap.Step.Number == other.WorstGap.Step.Number
			}
			return r.ParentID != "" && r.ParentID == other.ParentID
		}
		if len(worst) < listed && !slices.ContainsFunc(worst, sameStory) {
			worst = append(worst, r)
		}
	}
	return worst
}

// InsideSteps says how a step's time divides, and which worker is slowest.
func InsideSteps(a *analysis.Anatomy) (sentences human.Phrases) {
	var shares human.Phrases
	steps, all := time.Duration(max(a.Steps, 1)), a.Time.Seconds()
	shares.If(a.Scheduler > 0, "%v (%v) in the scheduler", a.Scheduler/steps, human.Percent(a.Scheduler.Seconds()/all))
	shares.If(a.Model > 0, "%v (%v) in the model", a.Model/steps, human.Percent(a.Model.Seconds()/all))
	sentences.If(len(shares) > 0, "The mean step took %v: %v.", a.Time/steps, shares.Join(" and "))
	if ranks := a.Ranks(); len(ranks) > 0 {
		slowest, fastest := ranks[0], ranks[len(ranks)-1]
		even := slowest.Mean-fastest.Mean <= slowest.Mean/100
		sentences.If(even, "The forward passes of its %v ranks are within 1%% of each other.", len(ranks))
		sentences.If(!even, "Rank %v is the slowest of %v: its forward pass took %v against %v on rank %v, and was the longest in %v of steps.",
			slowest.Number, len(ranks), slowest.Mean, fastest.Mean, fastest.Number, human.Percent(slowest.Slowest/slowest.Steps))
	}
	sentences.If(a.Profiled > 0, "A profiler slowed %v. Only the operators are taken from there, and the time lost counts as unknown.", human.Of(a.Profiled, "step"))
	return sentences
}
