package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

// A Tail is the slowest requests by one measure.
type Tail struct {
	Name string
	*analysis.Band
}

// Size is the tail's share of all requests, as in "1%".
func (t Tail) Size() string { return fmt.Sprintf("%.0f%%", 100*(t.To-t.From)) }

// Tails lists those that are known.
func (o Overview) Tails() []Tail {
	return slices.DeleteFunc([]Tail{
		{"first token", o.Slowest(analysis.FirstToken)}, {"worst gap", o.Slowest(analysis.WorstGap)}, {"whole request", o.Slowest(analysis.Whole)},
	}, func(t Tail) bool { return !t.Known })
}

// Findings says what made the slowest requests slow.
func (o Overview) Findings() []string {
	var findings []string
	for _, tail := range o.Tails() {
		var shares []string
		for i, cause := range tail.Causes.Largest() {
			if _, share := tail.Portion(tail.Causes[cause]); i == 0 || share >= notable {
				shares = append(shares, human.Percent(share)+" to "+Meaning(cause))
			}
		}
		findings = append(findings, fmt.Sprintf("The slowest %s by %s took %s, which went %s.",
			tail.Size(), tail.Name, o.Mean(tail.Band), english.WordSeries(shares, "and")))
	}
	return findings
}

// InsideSteps says how a step's time divides, and which worker is slowest.
func InsideSteps(a *analysis.Anatomy) []string {
	var sentences, shares []string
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
