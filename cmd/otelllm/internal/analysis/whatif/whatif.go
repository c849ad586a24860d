// Package whatif predicts how a recorded run would have gone under other settings.
//
// It learns the device from the run's steps (package steptime), finds the
// scheduling policy that explains them (package batching), and replays the run's
// own requests many times, on equally good fits and with fresh noise. It first
// replays with nothing changed, and declines what it then gets wrong.
package whatif

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/steptime"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/otelllm"
)

const (
	minRequests = 10
	// farOff is how far outside its interval a measured figure may lie, as a factor.
	farOff = 1.25
	// maxSpread is the largest ratio of an interval's ends that is still an answer.
	maxSpread = 2
	// maxFarShare is how much of a replay's time may go to steps far larger than any seen.
	maxFarShare = 0.05
	// leastMargin allows for what no replay shows, such as the curve's shape being a little off.
	leastMargin = 1.015
)

// Options say how to predict.
type Options struct {
	// SLO is what an [Outcome] is judged by.
	SLO otelllm.SLO
	// Progress, unless nil, hears of each batch of replays.
	Progress func(replays int)
}

// A Predictor answers questions about one run. The same run always gets the same answers.
type Predictor struct {
	Run *analysis.Run
	// Recorded are the run's own settings, and Measured is how it went.
	Recorded Settings
	Measured Outcome
	// Unchanged is the prediction for the recorded settings. Its intervals are as
	// the replays gave them, and it declines nothing that was replayed.
	Unchanged Prediction
	// Declined, unless empty, says why nothing can be predicted.
	Declined string
	// The figures are of so many requests, and the fit of so many steps.
	Requests, Steps int

	options   Options
	recording *recording
	model     *steptime.Model
	matches   []match
}

// A Prediction is what some settings would give.
type Prediction struct {
	Settings Settings
	Figures  [NumFigures]Estimate
	// Outcomes are the replays from which the figures come.
	Outcomes []Outcome
}

// New studies a run. An error says what the run lacks, and what to record.
func New(ctx context.Context, run *analysis.Run, options Options) (*Predictor, error) {
	window, err := wholeSteps(run)
	if err != nil {
		return nil, err
	}
	if options.Progress == nil {
		options.Progress = func(int) {}
	}
	rec := newRecording(run, window)
	p := &Predictor{Run: run, Steps: len(rec.steps), options: options, recording: rec}
	for _, r := range rec.requests {
		if r.counted {
			p.Requests++
		}
	}
	p.model, err = steptime.Learn(rec.samples())
	if err != nil || p.Requests < minRequests {
		return nil, fmt.Errorf("the trace has %s and %s that can be replayed, and a prediction needs at least %d and %d; record for longer",
			human.Of(p.Requests, "request"), human.Of(p.Steps, "step"), minRequests, steptime.MinSamples)
	}
	p.Recorded.Load, p.Recorded.StepTokens, p.Recorded.Sequences = 1, run.Engine.MaxStepTokens, run.Engine.MaxSequences
	if run.Engine.BlockSize > 0 {
		p.Recorded.Blocks = run.Engine.KVBlocks
	}
	p.Measured = rec.measure(run.Gaps, options.SLO)
	p.matches = rec.bestMatches(p.Recorded.Limits)
	if p.Declined = p.foreignPolicy(); p.Declined != "" {
		p.Unchanged = declined(p.Recorded, p.Declined)
		return p, nil
	}
	if p.Unchanged, err = p.spread(ctx, p.Recorded); err != nil {
		return nil, err
	}
	strain := Spread(p.Unchanged.Outcomes, func(o *Outcome) float64 { return o.Strain })
	if miss := max(p.miss(EndToEndMean), p.miss(GapMean), strain.miss(p.Measured.Strain)); miss > farOff {
		p.Declined = fmt.Sprintf("with nothing changed the replay is off by %s, so the engine's speed depends on something that its steps do not show",
			human.Percent(miss-1))
	}
	return p, nil
}

// foreignPolicy says why the scheduler's model does not hold for the engine, if it does not.
func (p *Predictor) foreignPolicy() string {
	adapters := map[string]bool{}
	for _, r := range p.recording.requests {
		if r.record.Adapter != "" {
			adapters[r.record.Adapter] = true
		}
	}
	if limit := p.Run.Engine.MaxAdapters; limit > 0 && len(adapters) > limit {
		return fmt.Sprintf("the requests use %d adapters and the engine runs %d at a time, a limit that the replay does not know", len(adapters), limit)
	}
	if len(p.matches) == 0 {
		return "a recorded request is longer than the KV cache, so the engine counts its blocks in another way than the replay does"
	}
	// A few strays decide no p99, and a long queue excuses some.
	if m := p.matches[0]; m.misplaced > max(2, p.Requests/100, m.contended/4) {
		return fmt.Sprintf("the engine schedules in another way than the replay, which is first come first served: %s of %s were served at another time than that gives",
			human.Count(m.misplaced), human.Of(p.Requests, "request"))
	}
	return ""
}

// SLO returns the limits by which outcomes are judged.
func (p *Predictor) SLO() otelllm.SLO { return p.options.SLO }

// HasSLO reports whether there are any.
func (p *Predictor) HasSLO() bool { return p.options.SLO != otelllm.SLO{} }

// Check returns an error if some request could never run under the settings.
func (p *Predictor) Check(settings Settings) error {
	if p.Recorded.Blocks == 0 && settings.Blocks != 0 {
		return errors.New("the trace does not give the size of the KV cache and of its blocks, so num_blocks cannot be changed")
	}
	if len(p.matches) == 0 {
		return nil
	}
	policy := p.matches[0].policy
	if !p.recording.fits(settings.Limits, policy) {
		largest := p.recording.largest(policy)
		return fmt.Errorf("with %s=%d request %s could never run: its prompt and reply need %d blocks of %d tokens",
			Blocks, settings.Blocks, human.Text(analysis.Name(largest.record)), policy.BlocksFor(&largest.Request), policy.BlockTokens)
	}
	return nil
}

// Predict returns what the settings would give, as far as the run supports it.
func (p *Predictor) Predict(ctx context.Context, settings Settings) (prediction Prediction, err error) {
	if err := p.Check(settings); err != nil {
		return Prediction{}, err
	}
	if p.Declined != "" {
		return declined(settings, p.Declined), nil
	}
	if prediction = p.Unchanged; settings != p.Recorded {
		if prediction, err = p.spread(ctx, settings); err != nil {
			return Prediction{}, err
		}
	}
	if why := p.Unsupported(prediction.Outcomes); why != "" && settings != p.Recorded {
		return declined(settings, why), nil
	}
	for figure := range NumFigures {
		e, miss := &prediction.Figures[figure], p.miss(figure)
		// The replay may be as wrong here as it was with nothing changed.
		margin := max(miss, leastMargin)
		e.Low, e.High = e.Low/margin, e.High*margin
		switch {
		case math.IsNaN(e.Value):
			*e = Estimate{Declined: "no request of the trace has such a time"}
		case miss > farOff:
			*e = Estimate{Declined: fmt.Sprintf("with nothing changed the replay is off by %s", human.Percent(miss-1))}
		case e.High > maxSpread*e.Low:
			*e = Estimate{Declined: "equally good fits and fresh noise give values more than twofold apart, as they do near saturation"}
		}
	}
	return prediction, nil
}

// Unsupported says why the run is no ground for the outcomes, if it is not.
func (p *Predictor) Unsupported(outcomes []Outcome) string {
	switch {
	case Spread(outcomes, func(o *Outcome) float64 { return o.farShare }).Value > maxFarShare:
		return "the steps would be far larger than any in the trace; record a run that is nearer to these settings"
	case p.matches[0].usageError > 0.25 && slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.RanShort }):
		return "the KV cache would run short, and the engine fills it in another way than the replay does"
	}
	return ""
}

// Replays returns how many replays to make, from least to most: fewer for a long
// run, which takes longer and in which noise evens out.
func (p *Predictor) Replays(least, most int) int {
	// A step costs about as much to replay as ten of its members.
	cost := 10 * p.Steps
	for i := range p.recording.requests {
		cost += p.recording.requests[i].Outputs
	}
	return min(max(most*150_000/cost, least), most)
}

func (p *Predictor) spread(ctx context.Context, settings Settings) (Prediction, error) {
	outcomes, err := p.Replay(ctx, settings, p.Replays(24, 100))
	prediction := Prediction{Settings: settings, Outcomes: outcomes}
	for figure := range NumFigures {
		prediction.Figures[figure] = Spread(outcomes, func(o *Outcome) float64 { return o.Seconds[figure] })
	}
	return prediction, err
}

// miss says how far off a figure is with nothing changed.
func (p *Predictor) miss(figure Figure) float64 {
	return p.Unchanged.Figures[figure].miss(p.Measured.Seconds[figure])
}

func declined(settings Settings, why string) Prediction {
	prediction := Prediction{Settings: settings}
	for figure := range NumFigures {
		prediction.Figures[figure].Declined = why
	}
	return prediction
}
