// Package whatif predicts how a recorded run would have gone under other settings.
//
// It learns the device from the run's steps (package stepmodel), finds the
// scheduling policy that explains them (package batching), and replays the run's
// own requests many times, on equally good fits and with fresh noise. It first
// replays with nothing changed, and declines what it then gets wrong.
package whatif

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	minRequests = 10
	// farOff is how far outside its interval a measured figure may lie, as a factor.
	farOff = 1.25
	// maxSpread is the largest ratio of an interval's ends that is still an answer.
	maxSpread = 3
	// maxFarShare is how much of a replay's time may go to steps far larger than any seen.
	maxFarShare = 0.05
	// maxUsageError is how far off the replay's KV usage may be, if the cache is to run short.
	maxUsageError = 0.25
	// An interval grows by leastMargin for what no replay shows, such as the curve's shape
	// being a little off, and by marginByDistance for each factor of e by which the steps
	// differ from the recorded ones.
	leastMargin, marginByDistance = 0.015, 0.035
)

// Options say how to predict.
type Options struct {
	// SLO is what an [Outcome] is judged by.
	SLO spans.SLO
	// Progress, unless nil, is told of each replay, from any goroutine.
	Progress func(replays int)
}

// A Predictor answers questions about the runs of one engine or of a fleet. The same
// runs always get the same answers.
type Predictor struct {
	// Runs are [Alike], and Engine is that of the first.
	Runs   []*analysis.Run
	Engine *spans.Engine
	// Recorded are the run's own settings, and Measured is how it went.
	Recorded Settings
	Measured Outcome
	// Unchanged is what the replays give for the recorded settings, however far from
	// Measured that is. [Predictor.Predict] would widen or decline it.
	Unchanged Prediction
	// ReplaysCache is true if a replay decides what the prefix cache holds. Otherwise each
	// request finds what it did.
	ReplaysCache bool
	// Declined, unless empty, says why nothing can be predicted.
	Declined string
	// Requests counts those that the figures cover, of the Served that ended with an
	// output. Steps counts those that can be replayed, and Holes the breaks in them.
	Requests, Served, Steps, Holes int

	options Options
	traffic traffic
	// devices has one for each run.
	devices []*device
	matches []match
}

// A Prediction is what some settings would give.
type Prediction struct {
	Settings Settings
	Figures  [NumFigures]Estimate
	HitRate  Estimate
	// Outcomes are the replays from which the figures come.
	Outcomes []Outcome
}

// New studies some runs that are [Alike]. An error says what they lack, and what to record.
func New(ctx context.Context, runs []*analysis.Run, options Options) (*Predictor, error) {
	if options.Progress == nil {
		options.Progress = func(int) {}
	}
	p, err := newPredictor(ctx, runs, options, true)
	if err == nil && p.ReplaysCache && p.Declined != "" {
		// The engine's prefix cache may work in another way than the replay's.
		return newPredictor(ctx, runs, options, false)
	}
	return p, err
}

func newPredictor(ctx context.Context, runs []*analysis.Run, options Options, replayCache bool) (p *Predictor, err error) {
	engine := runs[0].Engine
	p = &Predictor{Runs: runs, Engine: engine, options: options}
	if err := p.study(); err != nil {
		return nil, err
	}
	p.Recorded = Settings{Limits: batching.Limits{StepTokens: engine.MaxStepTokens, Sequences: engine.MaxSequences}, Load: 1, Replicas: len(runs)}
	if engine.BlockSize > 0 {
		p.Recorded.Blocks = engine.KVBlocks
	}
	p.ReplaysCache = replayCache && p.traffic.linkPrefixes(runs, blockTokens(engine))
	p.Measured = p.traffic.measure(options.SLO)
	p.matches = p.traffic.bestMatches(engine, p.Recorded.Limits)
	if len(p.matches) == 0 {
		p.Declined = "a recorded request is longer than the KV cache, so the engine counts its blocks in another way than the replay does"
		p.Unchanged = declined(p.Recorded, p.Declined)
		return p, nil
	}
	p.Unchanged, err = p.spread(ctx, p.Recorded)
	if err != nil {
		return nil, err
	}
	p.Declined = p.mismatch()
	return p, nil
}

// study finds the traffic and the devices.
func (p *Predictor) study() error {
	origin := slices.MinFunc(p.Runs, func(a, b *analysis.Run) int { return a.Start.Compare(b.Start) }).Start
	byReplica := make([]traffic, len(p.Runs))
	for replica, run := range p.Runs {
		whole, err := windows(run)
		if err != nil && len(p.Runs) > 1 {
			return fmt.Errorf("%s: %w", run.Label, err)
		} else if err != nil {
			return err
		}
		for _, w := range whole {
			part := newRecording(run.Engine, w, origin)
			part.replica, byReplica[replica], p.Steps = replica, append(byReplica[replica], part), p.Steps+len(part.steps)
		}
		p.traffic = append(p.traffic, byReplica[replica]...)
		p.Holes += len(unbroken(run.Steps)) - 1
		for _, r := range run.Requests {
			if r.PromptServed() {
				p.Served++
			}
		}
	}
	for r := range p.traffic.requests {
		if r.counted {
			p.Requests++
		}
	}
	busiest := slices.MaxFunc(p.Runs, func(a, b *analysis.Run) int { return len(a.Requests) - len(b.Requests) })
	learned := learnDevice(byReplica[slices.Index(p.Runs, busiest)], nil)
	if learned == nil || p.Requests < minRequests {
		return fmt.Errorf("the trace has %s and %s that can be replayed, and a prediction needs at least %d and %d; record for longer",
			human.Of(p.Requests, "request"), human.Of(p.Steps, "step"), minRequests, minSteps)
	}
	for replica, run := range p.Runs {
		d := learned
		// A replica with little work has shown only small steps, or not even its speed.
		if 4*len(run.Requests) < len(busiest.Requests) {
			d = learnDevice(byReplica[replica], learned)
		} else if run != busiest {
			d = learnDevice(byReplica[replica], nil)
		}
		p.devices = append(p.devices, cmp.Or(d, learned))
	}
	return nil
}

// mismatch says how the replay with nothing changed fails to be the real run, if it does.
func (p *Predictor) mismatch() string {
	if p.Holes > 0 && 2*p.Requests < p.Served {
		return fmt.Sprintf("the holes in the trace leave only %s of %s whole", human.Count(p.Requests), human.Of(p.Served, "request"))
	}
	adapters := map[string]bool{}
	for r := range p.traffic.requests {
		if r.record.Adapter != "" {
			adapters[r.record.Adapter] = true
		}
	}
	if limit := p.Engine.MaxAdapters; limit > 0 && len(adapters) > limit {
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
func (p *Predictor) SLO() spans.SLO { return p.options.SLO }

// HasSLO reports whether there are any.
func (p *Predictor) HasSLO() bool { return p.options.SLO != spans.SLO{} }

// check returns an error if some request could never run under the settings.
func (p *Predictor) check(settings Settings) error {
	if p.Recorded.Blocks == 0 && settings.Blocks != 0 {
		return errors.New("the trace does not give the size of the KV cache and of its blocks, so num_blocks cannot be changed")
	}
	if err := p.CanReroute(); err != nil && settings.RoundRobin {
		return fmt.Errorf("%s cannot be changed: %w", Replicas, err)
	}
	if len(p.matches) == 0 {
		return nil
	}
	policy := p.matches[0].policy
	if !p.traffic.fits(settings.Limits, policy) {
		largest := p.traffic.largest(policy)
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
	prediction = p.Unchanged
	if settings != p.Recorded {
		prediction, err = p.spread(ctx, settings)
		if err != nil {
			return Prediction{}, err
		}
	}
	if why := p.Unsupported(prediction.Outcomes); why != "" && settings != p.Recorded {
		return declined(settings, why), nil
	}
	prediction.HitRate = p.predictHitRate(prediction.Outcomes)
	doubt := math.Exp(leastMargin + marginByDistance*p.distance(&prediction))
	for figure := range NumFigures {
		e, miss := &prediction.Figures[figure], p.miss(figure)
		// The replay may be as wrong here as it was with nothing changed.
		margin := miss * doubt
		e.Low, e.High = e.Low/margin, e.High*margin
		switch {
		case math.IsNaN(e.Value):
			*e = Estimate{Declined: "no request of the trace has such a time"}
		case miss > farOff:
			*e = Estimate{Declined: fmt.Sprintf("with nothing changed the replay is off by %s", human.Percent(miss-1))}
		case e.High > maxSpread*e.Low:
			*e = Estimate{Declined: "equally good fits and fresh noise give values more than threefold apart, as they do near saturation"}
		}
	}
	return prediction, nil
}

// distance says how unlike the recorded steps a prediction's are, as the logarithms of
// the factors between their mean sizes and between their long times.
func (p *Predictor) distance(to *Prediction) float64 {
	size := func(o *Outcome) float64 { return o.usage.tokens / o.usage.steps }
	distance := math.Abs(math.Log(Spread(to.Outcomes, size).Value / Spread(p.Unchanged.Outcomes, size).Value))
	longer := to.Figures[GapP99].Value / p.Unchanged.Figures[GapP99].Value
	if longer > 0 {
		distance += math.Abs(math.Log(longer))
	}
	return distance
}

// LargerBatches returns the share of the time that would go to larger batches than any
// recorded. No interval allows for a cliff among those.
func (p *Prediction) LargerBatches() float64 {
	return Spread(p.Outcomes, func(o *Outcome) float64 { return o.usage.largerBatch / o.usage.seconds }).Value
}

// Unsupported says why the run is no ground for the outcomes, if it is not.
func (p *Predictor) Unsupported(outcomes []Outcome) string {
	switch {
	case Spread(outcomes, func(o *Outcome) float64 { return o.usage.far / o.usage.seconds }).Value > maxFarShare:
		return "the steps would be far larger than any in the trace; record a run that is nearer to these settings"
	case p.matches[0].usage.share() > maxUsageError && slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.RanShort }):
		return "the KV cache would run short, and the engine fills it in another way than the replay does"
	}
	return ""
}

// Replays returns how many replays to make under the settings, from least to most:
// fewer if there are many steps, which take longer and over which noise evens out.
func (p *Predictor) Replays(settings Settings, least, most int) int {
	outputs, tokens := 0, 0
	for r := range p.traffic.requests {
		outputs, tokens = outputs+r.Outputs, tokens+r.Prompt-r.Cached+r.Tokens
	}
	steps := max(p.Steps*min(max(settings.Replicas/len(p.Runs), 1), 1000), outputs/settings.Sequences, tokens/settings.StepTokens)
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
	prediction := Prediction{Settings: settings, HitRate: Estimate{Declined: why}}
	for figure := range NumFigures {
		prediction.Figures[figure].Declined = why
	}
	return prediction
}
