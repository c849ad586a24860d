package findings

import (
	"context"
	"fmt"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// A Gain is what a replay predicts for a remedy. Times are in seconds.
type Gain struct {
	Setting whatif.Setting `json:"setting"`
	Value   float64        `json:"value"`
	// Figure is "e2e_s.mean" or "itl_s.p99".
	Figure   string  `json:"figure"`
	Measured float64 `json:"measured"`
	// Predicted has a 95% interval from Low to High.
	Predicted float64 `json:"predicted"`
	Low       float64 `json:"low"`
	High      float64 `json:"high"`
}

// A trial multiplies a setting, and is judged by one figure.
type trial struct {
	setting     whatif.Setting
	factor      float64
	figure      whatif.Figure
	name, words string
}

var trials = map[Kind]trial{
	Kind(spans.CauseSlots):   {whatif.Sequences, 2, whatif.EndToEndMean, "e2e_s.mean", "the mean request"},
	Kind(spans.CauseKV):      {whatif.Blocks, 2, whatif.EndToEndMean, "e2e_s.mean", "the mean request"},
	Kind(spans.CausePrefill): {whatif.StepTokens, 0.25, whatif.GapP99, "itl_s.p99", "the p99 gap"},
	Imbalance:                {whatif.Replicas, 1, whatif.EndToEndMean, "e2e_s.mean", "routed in turn, the mean request"},
}

// mostReplayedSteps keeps a diagnosis to a second or so. Beyond it, advise is the tool.
const mostReplayedSteps = 30_000

// Replay gives the worst finding whose remedy can be replayed its predicted gain, if the
// source supports a prediction and it is a gain.
func (r *Report) Replay(ctx context.Context) {
	i := slices.IndexFunc(r.Findings, func(f Finding) bool { return trials[f.Kind].factor > 0 })
	if i < 0 {
		return
	}
	f, t, steps := &r.Findings[i], trials[r.Findings[i].Kind], 0
	runs := f.Runs[:1]
	if f.Kind == Imbalance {
		runs = f.replicas
	}
	for _, run := range runs {
		steps += len(run.Steps)
	}
	if steps > mostReplayedSteps {
		f.Remedy += ` "otelllm advise" replays this input under other settings.`
		return
	}
	f.Gain = t.run(ctx, runs)
	if g := f.Gain; g != nil {
		seconds := func(s float64) string { return human.Duration(analysis.Seconds(s)) }
		f.Remedy += fmt.Sprintf(" Replayed with %s=%.0f, %s goes from %s to %s (%s to %s).",
			g.Setting, g.Value, t.words, seconds(g.Measured), seconds(g.Predicted), seconds(g.Low), seconds(g.High))
	}
}

func (t trial) run(ctx context.Context, runs []*analysis.Run) *Gain {
	if !whatif.Alike(runs) {
		return nil
	}
	p, err := whatif.New(ctx, runs, whatif.Options{})
	if err != nil || p.Declined != "" || t.setting == whatif.Replicas && p.CanReroute() != nil {
		return nil
	}
	value := float64(int(t.factor * p.Recorded.Get(t.setting)))
	if value == 0 {
		return nil // The engine did not state this limit.
	}
	prediction, err := p.Predict(ctx, p.Recorded.With(t.setting, value))
	estimate, measured := prediction.Figures[t.figure], p.Measured.Seconds[t.figure]
	if err != nil || estimate.Declined != "" || !(estimate.High < measured) {
		return nil
	}
	return &Gain{t.setting, value, t.name, measured, estimate.Value, estimate.Low, estimate.High}
}
