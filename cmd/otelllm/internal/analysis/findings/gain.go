package findings

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// A Gain is what a replay predicts for a figure, in seconds, if a setting is given a value.
type Gain struct {
	Setting         whatif.Setting
	Value, Measured float64
	Figure          whatif.Figure
	Predicted       whatif.Estimate
}

// A trial multiplies a setting, and is judged by one figure.
type trial struct {
	setting whatif.Setting
	factor  float64
	figure  whatif.Figure
	words   string
}

var (
	trials = map[trouble]trial{
		{cause: spans.CauseSlots}:                   {whatif.Sequences, 2, whatif.EndToEndMean, "the mean request"},
		{cause: spans.CauseKV}:                      {whatif.Blocks, 2, whatif.EndToEndMean, "the mean request"},
		{cause: spans.CausePrefill}:                 {whatif.StepTokens, 0.25, whatif.GapP99, "the p99 gap"},
		{spans.CauseCacheMiss, spans.ReasonEvicted}: {whatif.Blocks, 2, whatif.FirstTokenMean, "the mean first token"},
	}
	evenRouting  = trial{whatif.Replicas, 1, whatif.EndToEndMean, "routed in turn, the mean request"}
	moreReplicas = trial{whatif.Replicas, 2, whatif.EndToEndMean, "routed in turn, the mean request"}
)

// The steps of one trial, and of all, are limited to keep a diagnosis to a second or two.
const mostReplayedSteps, allReplayedSteps = 20_000, 40_000

// Replay gives the worst findings whose remedies can be replayed their predicted gain, on the
// engine that has them worst, if the source supports a prediction and it is a gain.
func (d Diagnosis) Replay() Diagnosis {
	left := allReplayedSteps
	for _, f := range d.Of(d.runs...).Findings {
		if f.trial.factor == 0 {
			continue
		}
		e, steps := d.engines[f.Runs[0]], 0
		runs, where := e.stretch(&f)
		for _, run := range runs {
			steps = min(steps+len(run.Steps), mostReplayedSteps)
		}
		if steps > 0 && steps <= left && whatif.Alike(runs) {
			left -= steps
			e.findings[slices.IndexFunc(e.findings, f.sameAs)].replay(runs, where)
		}
	}
	return d
}

func (f *Finding) replay(runs []*analysis.Run, where string) {
	t, ctx := f.trial, context.Background() // It is too short to need interrupting.
	p, err := whatif.New(ctx, runs, whatif.Options{})
	if err != nil {
		return
	}
	value := float64(int(t.factor * p.Recorded.Get(t.setting)))
	if value == 0 {
		return // The engine did not state this limit.
	}
	prediction, err := p.Predict(ctx, p.Recorded.With(t.setting, value))
	predicted, measured := prediction.Figures[t.figure], p.Measured[t.figure]
	if err == nil && predicted.Declined == "" && predicted.High < measured {
		f.Gain = &Gain{t.setting, value, measured, t.figure, predicted}
		f.Remedy += fmt.Sprintf(" Replayed%s with %s=%.0f, %s goes from %s to %s (%s to %s).",
			where, t.setting, value, t.words, human.Seconds(measured), human.Seconds(predicted.Value), human.Seconds(predicted.Low), human.Seconds(predicted.High))
	}
}

// stretch returns the runs that a finding's trial is of or, of long ones, the time around
// the worst example, and says so.
func (e *engine) stretch(f *Finding) (runs []*analysis.Run, where string) {
	for _, replica := range e.replicas {
		if replica == e || f.trial.setting == whatif.Replicas {
			runs = append(runs, replica.Run)
		}
	}
	steps, most := e.Steps, mostReplayedSteps/len(runs)
	if len(steps) == 0 {
		return nil, ""
	}
	if !slices.ContainsFunc(runs, func(run *analysis.Run) bool { return len(run.Steps) > most }) {
		return runs, ""
	}
	middle := sort.Search(len(steps), func(i int) bool { return steps[i].Start.After(f.Examples[0].Arrived) })
	first := max(min(middle-most/2, len(steps)-most), 0)
	from, to := steps[first].Start, steps[min(first+most, len(steps)-1)].End()
	return analysis.Between(runs, from, to), " over " + human.Duration(to.Sub(from)) + " around the example"
}
