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
	"fmt"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

const minRequests = 10

// Options say how to predict.
type Options struct {
	// SLO is what an [Outcome] is judged by.
	SLO spans.SLO
	// Progress, unless nil, is told of each replay, from any goroutine.
	Progress func(replays int)
}

// HasSLO reports whether there is any limit.
func (o *Options) HasSLO() bool { return o.SLO != spans.SLO{} }

// A Predictor answers questions about the runs of one engine or of a fleet. The same
// runs always get the same answers.
type Predictor struct {
	Options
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
	// output. Holes counts the breaks in the Steps that can be replayed.
	Requests, Served, Holes int
	Steps                   []*analysis.Step

	// parts are all that can be replayed, and requests are those of all parts.
	parts    []*part
	requests []*request
	// devices has one for each run.
	devices []*device
	matches []match
}

// New studies some runs that are [Alike]. An error says what they lack, and what to record.
func New(ctx context.Context, runs []*analysis.Run, options Options) (*Predictor, error) {
	engine := runs[0].Engine
	p := &Predictor{Options: options, Runs: runs, Engine: engine}
	p.Recorded = Settings{StepTokens: float64(engine.MaxStepTokens), Sequences: float64(engine.MaxSequences), Load: 1, Replicas: float64(len(runs))}
	if engine.BlockSize > 0 {
		p.Recorded.Blocks = float64(engine.KVBlocks)
	}
	if err := p.study(); err != nil {
		return nil, err
	}
	p.Measured, p.ReplaysCache = p.measure(), p.linkPrefixes()
	p.Declined = p.calibrate(ctx)
	if p.Declined != "" && p.ReplaysCache {
		// The engine's prefix cache may work in another way than the replay's.
		p.ReplaysCache = false
		p.Declined = p.calibrate(ctx)
	}
	return p, context.Cause(ctx)
}

// study finds the traffic and the devices.
func (p *Predictor) study() error {
	origin := slices.MinFunc(p.Runs, func(a, b *analysis.Run) int { return a.Start.Compare(b.Start) }).Start
	byRun := map[*analysis.Run][]*part{}
	for replica, run := range p.Runs {
		parts, holes, err := partsOf(run)
		if err != nil {
			return fmt.Errorf("%s: %w", run.Label, err)
		}
		for _, part := range parts {
			part.replica, part.origin = replica, origin
			part.prepare(run.Engine)
			p.requests, p.Steps = append(p.requests, part.requests...), append(p.Steps, part.steps...)
		}
		byRun[run], p.parts, p.Holes = parts, append(p.parts, parts...), p.Holes+holes
		p.Served += count(run.Requests, (*spans.Request).PromptServed)
	}
	p.Requests = count(p.requests, func(r *request) bool { return r.counted })

	busiest := slices.MaxFunc(p.Runs, func(a, b *analysis.Run) int { return len(a.Requests) - len(b.Requests) })
	learned := learnDevice(byRun[busiest], nil)
	if learned == nil || p.Requests < minRequests {
		return fmt.Errorf("the trace has %s and %s that can be replayed, and a prediction needs at least %d and %d; record for longer",
			human.Of(p.Requests, "request"), human.Of(len(p.Steps), "step"), minRequests, minSteps)
	}
	for _, run := range p.Runs {
		d := learned
		// A replica with little work has shown only small steps, or not even its speed.
		if 4*len(run.Requests) < len(busiest.Requests) {
			d = learnDevice(byRun[run], learned)
		} else if run != busiest {
			d = learnDevice(byRun[run], nil)
		}
		p.devices = append(p.devices, cmp.Or(d, learned))
	}
	return nil
}

// calibrate finds the policy and replays with nothing changed. It says how that fails to be
// the real run, if it does.
func (p *Predictor) calibrate(ctx context.Context) (mismatch string) {
	p.matches = p.bestMatches()
	if len(p.matches) == 0 {
		return "a recorded request is longer than the KV cache, so the engine counts its blocks in another way than the replay does"
	}
	p.Unchanged = p.Replay(ctx, p.Recorded, leastReplays, mostReplays)

	adapters := map[string]bool{}
	for _, r := range p.requests {
		adapters[r.record.Adapter] = true
	}
	delete(adapters, "")
	switch m, miss := p.matches[0], max(p.miss(EndToEndMean), p.miss(GapMean), p.miss(Strain)); {
	case p.Holes > 0 && 2*p.Requests < p.Served:
		return fmt.Sprintf("the holes in the trace leave only %s of %s whole", human.Count(p.Requests), human.Of(p.Served, "request"))
	case p.Engine.MaxAdapters > 0 && len(adapters) > p.Engine.MaxAdapters:
		return fmt.Sprintf("the requests use %d adapters and the engine runs %d at a time, a limit that the replay does not know", len(adapters), p.Engine.MaxAdapters)
	// Under 1% of the requests decide no p99. In a long queue, one that is out of
	// place displaces those behind it, so a quarter of the waiters may be.
	case m.misplaced > max(2, p.Requests/100, m.contended/4):
		return fmt.Sprintf("the engine schedules in another way than the replay, which is first come first served: %s of %s were served at another time than that gives",
			human.Count(m.misplaced), human.Of(p.Requests, "request"))
	case miss > farOff:
		return offBy(miss) + ", so the engine's speed depends on something that its steps do not show"
	}
	return ""
}

func count[T any](items []T, counts func(T) bool) (n int) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}
