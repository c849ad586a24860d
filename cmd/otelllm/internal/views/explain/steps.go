package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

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
		if slowest.Mean-fastest.Mean <= slowest.Mean/100 {
			sentences = append(sentences, fmt.Sprintf("The forward passes of its %s are within 1%% of each other.", human.Of(len(ranks), "rank")))
		} else {
			sentences = append(sentences, fmt.Sprintf("Rank %d is the slowest of %d: its forward pass took %s against %s on rank %d, and was the longest in %s of steps.",
				slowest.Number, len(ranks), human.Duration(slowest.Mean), human.Duration(fastest.Mean), fastest.Number,
				human.Percent(slowest.Slowest/slowest.Steps)))
		}
	}
	if a.Profiled > 0 {
		sentences = append(sentences, fmt.Sprintf("A profiler slowed %s. Only the operators are taken from there, and the time lost counts as unknown.", human.Of(a.Profiled, "step")))
	}
	return sentences
}
