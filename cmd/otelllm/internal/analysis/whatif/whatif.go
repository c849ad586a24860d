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
	// maxUsageError is how far off the replay's KV usage may be, if the cache is to run short.
	maxUsageError = 0.25
	// leastMargin allows for what no replay shows, such as the curve's shape being a little off.
	leastMargin = 1.015
)

// Options say how to predict.
type Options struct {
	// SLO is what an [Outcome] is judged by.
	SLO otelllm.SLO
	// Progress, unless nil, is called after each replay, from any goroutine.
	Progress func()
}

// A Predictor answers questions about one run. The same run always gets the same answers.
type Predictor struct {
	Run *analysis.Run
	// Recorded are the run's own settings, and Measured is how it went.
	Recorded Settings
	Measured Outcome
	// Unchanged is what the replays give for the recorded settings, however far from
	// Measured that is. [Predictor.Predict] would widen or decline it.
	Unchanged Prediction
	// Declined, unless empty, says why nothing can be predicted.
	Declined string
	// Requests counts those that the figures cover, and Steps those that were fitted.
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
		options.Progress = func() {}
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
	p.Measured = rec.measure(&run.Stats.Gap, options.SLO)
	p.matches = rec.bestMatches(p.Recorded.Limits)
	if len(p.matches) == 0 {
		p.Declined = "a recorded request is longer than the KV cache, so the engine counts its blocks in another way than the replay does"
		p.Unchanged = declined(p.Recorded, p.Declined)
		return p, nil
	}
	if p.Unchanged, err = p.spread(ctx, p.Recorded); err != nil {
		return nil, err
	}
	p.Declined = p.mismatch()
	return p, nil
}

// mismatch says how the replay with nothing changed fails to be the real run, if it does.
func (p *Predictor) mismatch() string {
	adapters := map[string]bool{}
	for _, r := range p.recording.requests {
		if r.record.Adapter != "" {
			adapters[r.record.Adapter] = true
		}
	}
	if limit := p.Run.Engine.MaxAdapters; limit > 0 && len(adapters) > limit {
		return fmt.Sprintf("the requests use %d adapters and the engine runs %d at a time, a limit that the replay does not know", len(adapters), limit)
	}
	// Under 1% of the requests decide no p99. In a long queue, one that is out of
	// place displaces those behind it, so a quarter of the waiters may be.
	if m := p.matches[0]; m.misplaced > max(2, p.Requests/100, m.contended/4) {
		return fmt.Sprintf("the engine schedules in another way than the replay, which is first come first served: %s of %s were served at another time than that gives",
			human.Count(m.misplaced), human.Of(p.Requests, "request"))
	}
	if miss := max(p.miss(EndToEndMean), p.miss(GapMean), Strain(p.Unchanged.Outcomes).miss(p.Measured.Strain)); miss > farOff {
		return fmt.Sprintf("with nothing changed the replay is off by %s, so the engine's speed depends on something that its steps do not show",
			human.Percent(miss-1))
	}
	return ""
}

// SLO returns the limits by which outcomes are judged.
func (p *Predictor) SLO() otelllm.SLO { return p.options.SLO }

// HasSLO reports whether there are any.
func (p *Predictor) HasSLO() bool { return p.options.SLO != otelllm.SLO{} }

// check returns an error if some request could never run under the settings.
func (p *Predictor) check(settings Settings) error {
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
	if err := p.check(settings); err != nil {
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
		margin := miss * leastMargin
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
	case p.matches[0].usageError > maxUsageError && slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.RanShort }):
		return "the KV cache would run short, and the engine fills it in another way than the replay does"
	}
	return ""
}

// Replays returns how many replays to make under the settings, from least to most:
// fewer if there are many steps, which take longer and over which noise evens out.
func (p *Predictor) Replays(settings Settings, least, most int) int {
	outputs, tokens := 0, 0
	for i := range p.recording.requests {
		r := &p.recording.requests[i]
		outputs, tokens = outputs+r.Outputs, tokens+r.Prompt-r.Cached+r.Tokens
	}
	steps := max(p.Steps, outputs/settings.Sequences, tokens/settings.StepTokens)
	// A step takes about as long to replay as ten outputs. Up to this cost, which is
	// that of some 500 chats, a prediction gets the most replays.
	const cheap = 150_000
	return min(max(most*cheap/(10*steps+outputs), least), most)
}

func (p *Predictor) spread(ctx context.Context, settings Settings) (Prediction, error) {
	outcomes, err := p.Replay(ctx, settings, p.Replays(settings, 24, 100))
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
