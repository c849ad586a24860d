package explain

import (
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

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
