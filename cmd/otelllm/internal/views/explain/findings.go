package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// A Tail is the slowest requests by one measure.
type Tail struct {
	Name string
	*analysis.Band
}

// Size is the tail's share of all requests, as in "1%".
func (t Tail) Size() string { return fmt.Sprintf("%.0f%%", 100*(t.To-t.From)) }

// Tails lists those that are known, with their causes.
func (o *Overview) Tails() []Tail {
	return slices.DeleteFunc([]Tail{
		{"first token", &o.Slowest[analysis.FirstToken]}, {"worst gap", &o.Slowest[analysis.WorstGap]}, {"whole request", &o.Slowest[analysis.Whole]},
	}, func(t Tail) bool { return !t.Known })
}

// Findings says what made the slowest requests slow, and who delayed whom.
func (o *Overview) Findings() []string {
	var findings []string
	for _, tail := range o.Tails() {
		var shares []string
		for i, cause := range tail.Causes() {
			if _, share := tail.Cause(cause); i == 0 || share >= notable {
				shares = append(shares, human.Percent(share)+" to "+Meaning(cause))
			}
		}
		findings = append(findings, fmt.Sprintf("The slowest %s by %s took %s, which went %s.",
			tail.Size(), tail.Name, Estimate(tail.Length, tail.Margin, human.Duration), english.WordSeries(shares, "and")))
	}
	if len(findings) == 0 && o.Sampling.Sampled > 0 {
		findings = append(findings, "The sample is too small to say what made the slowest requests slow.")
	}
	for _, i := range o.Interferences[:min(len(o.Interferences), listed)] {
		victims := "tenant " + human.Text(i.Of)
		switch i.Of {
		case i.By:
			victims = "its own requests"
		case "":
			victims = "requests without a tenant"
		}
		findings = append(findings, fmt.Sprintf("Tenant %s delayed %s by %s in all (%s).", human.Text(i.By), victims, Seconds(i.Seconds), human.Text(string(i.Cause))))
	}
	if cause, ok := o.curable(); ok {
		findings = append(findings, fmt.Sprintf("Another setting may cut the time lost to %s: try \"otelllm advise\" on this input.", Meaning(cause)))
	}
	return findings
}

// curable returns a cause that rules the run and that the engine's limits govern.
func (o *Overview) curable() (spans.Cause, bool) {
	const rules = 0.5
	for _, tail := range o.Tails() {
		cause, share := tail.MainCause()
		spent, _ := tail.Cause(cause)
		if share >= rules && spent >= 100*time.Millisecond && !o.anyRequest(hasEstimatedCauses) && cause.Info().Tunable {
			return cause, true
		}
	}
	return "", false
}

// InsideSteps says how a step's time divides, and which worker is slowest.
func (o *Overview) InsideSteps() []string {
	var sentences, shares []string
	a := &o.Anatomy
	for i, spent := range []time.Duration{a.Scheduler, a.Model} {
		if spent > 0 {
			shares = append(shares, fmt.Sprintf("%s (%s) in the %s", human.Duration(spent/time.Duration(a.Steps)),
				human.Percent(float64(spent)/float64(max(a.Time, 1))), []string{"scheduler", "model"}[i]))
		}
	}
	if len(shares) > 0 {
		sentences = append(sentences, fmt.Sprintf("The mean step took %s: %s.", human.Duration(a.Time/time.Duration(a.Steps)), strings.Join(shares, " and ")))
	}
	if ranks := a.Ranks(); len(ranks) > 0 {
		slowest, fastest := ranks[0], ranks[len(ranks)-1]
		if slowest.Mean()-fastest.Mean() <= slowest.Mean()/100 {
			sentences = append(sentences, fmt.Sprintf("The forward passes of its %s are within 1%% of each other.", human.Of(len(ranks), "rank")))
		} else {
			sentences = append(sentences, fmt.Sprintf("Rank %d is the slowest of %d: its forward pass took %s against %s on rank %d, and was the longest in %s of steps.",
				slowest.Number, len(ranks), human.Duration(slowest.Mean()), human.Duration(fastest.Mean()), fastest.Number,
				human.Percent(float64(slowest.Slowest)/float64(slowest.Steps))))
		}
	}
	if a.Profiled > 0 {
		sentences = append(sentences, fmt.Sprintf("A profiler slowed %s. Only the operators are taken from there, and the time lost counts as unknown.", human.Of(a.Profiled, "step")))
	}
	return sentences
}
