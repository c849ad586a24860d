package whatif

import (
	"context"
	"math"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
)

const (
	// maxWorkers bounds the memory of the replays under way.
	maxWorkers = 8
	// maxFarShare is how much of a replay's time may go to steps far larger than any seen.
	maxFarShare = 0.05
	// maxUsageError is how far off the replay's KV usage may be, if the cache is to run short.
	maxUsageError = 0.25
)

// Replay runs the recorded requests under the settings, from least to most times. It declines
// if the run is no ground for the outcomes, or ctx ends. The nth outcome always has the same fit,
// speed and policy, so outcomes under different settings can be compared in pairs.
func (p *Predictor) Replay(ctx context.Context, settings Settings, least, most int) Prediction {
	if err := p.check(settings); err != nil {
		return declined(settings, err.Error())
	}
	lanes, outcomes := p.route(settings), make([]Outcome, p.replays(settings, least, most))
	var workers errgroup.Group
	workers.SetLimit(min(runtime.GOMAXPROCS(0), maxWorkers))
	for n := range outcomes {
		workers.Go(func() error {
			outcomes[n] = p.replay(ctx, settings, lanes, n)
			if p.Progress != nil {
				p.Progress(1)
			}
			return context.Cause(ctx)
		})
	}
	if err := workers.Wait(); err != nil {
		return declined(settings, err.Error())
	}
	prediction := spread(settings, outcomes)
	switch figures := &prediction.Figures; {
	case settings == p.Recorded:
	case figures[farSteps].Value > maxFarShare:
		return declined(settings, "the steps would be far larger than any in the trace; record a run that is nearer to these settings")
	case figures[RanShort].High > 0 && p.matches[0].usage.share() > maxUsageError:
		return declined(settings, "the KV cache would run short, and the engine fills it in another way than the replay does")
	}
	return prediction
}

// replays returns fewer if there are many steps, which take longer and over which noise evens out.
func (p *Predictor) replays(settings Settings, least, most int) int {
	var outputs, tokens float64
	for _, r := range p.requests {
		outputs, tokens = outputs+float64(r.Outputs), tokens+float64(r.Prompt-r.Cached+r.Tokens)
	}
	steps := max(float64(len(p.Steps))*max(settings.Replicas/p.Recorded.Replicas, 1), outputs/settings.Sequences, tokens/settings.StepTokens)
	// A step takes about as long to replay as ten outputs. Up to this cost, which is
	// that of some 500 chats, a prediction gets the most replays.
	const cheap = 150_000
	return min(max(int(float64(most)*cheap/(10*steps+outputs)), least), most)
}

func (p *Predictor) replay(ctx context.Context, settings Settings, lanes []lane, n int) (o Outcome) {
	// Two replays in three get the likeliest policy, so that it decides the middle value, and
	// the others only widen the interval.
	policy, others := p.matches[0].policy, p.matches[1:]
	if n%3 == 2 && len(others) > 0 && p.tooLarge(settings, &others[n/3%len(others)].policy) == nil {
		policy = others[n/3%len(others)].policy
	}
	// Who shares cached blocks with whom changes with the settings, so some share more, and some less.
	sharing := [...]float64{0, 1, 0, 0, -1, 0}[n%6]

	var sum score
	var used usage
	addGaps := func(seconds float64, count int) { sum.gaps.Add(analysis.Seconds(seconds), float64(count)) }
	for i, l := range lanes {
		engine, device, sequences := batching.New(settings.limits(), policy), l.device.specimen(n, i, &used), p.sequences(l.requests, sharing)
		// A step is planned at now, and the device is done with the earlier ones at end.
		now, end, next := math.Inf(-1), math.Inf(-1), 0
		for steps := 0; next < len(sequences) || engine.Busy(); steps++ {
			if steps%4096 == 0 && ctx.Err() != nil {
				return o
			}
			if !engine.Busy() {
				now = max(now, l.requests[next].ready(settings.Load))
			}
			for ; next < len(sequences) && l.requests[next].ready(settings.Load) <= now; next++ {
				engine.Submit(&sequences[next])
			}
			now = max(now, end)
			start, step := now, engine.Plan()
			if step.Tokens() > 0 {
				end = device.run(step, start, settings.Load)
			}
			engine.Complete(end, addGaps)
			if !policy.Overlaps {
				now = max(now, end)
			}
		}
		for j, r := range l.requests {
			if r.counted {
				sum.add(new(r.replayed(&sequences[j], settings.Load)), p.SLO)
			}
		}
		if engine.RanShort() {
			o[RanShort] = 1
		}
		o[PeakTokens], o[PeakSequences] = max(o[PeakTokens], float64(engine.Peak.StepTokens)), max(o[PeakSequences], float64(engine.Peak.Sequences))
	}
	sum.fill(&o)
	o[LargerBatches], o[farSteps], o[stepSize] = used.largerBatch/used.seconds, used.far/used.seconds, used.tokens/used.steps
	return o
}
