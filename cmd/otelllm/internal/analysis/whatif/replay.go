package whatif

import (
	"context"
	"math"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
)

// maxWorkers bounds the memory of the replays under way.
const maxWorkers = 8

// Replay runs the recorded requests count times under the settings, in whose KV cache
// each must fit. The nth outcome always has the same fit, speed and policy, so outcomes
// under different settings can be compared in pairs.
func (p *Predictor) Replay(ctx context.Context, settings Settings, count int) ([]Outcome, error) {
	lanes, outcomes := p.route(settings), make([]Outcome, count)
	var workers errgroup.Group
	workers.SetLimit(min(runtime.GOMAXPROCS(0), maxWorkers))
	for n := range count {
		workers.Go(func() error {
			outcomes[n] = p.replay(ctx, settings, lanes, n)
			p.options.Progress(1)
			return context.Cause(ctx)
		})
	}
	return outcomes, workers.Wait()
}

// policy returns the nth replay's. Two replays in three get the likeliest, so that
// it decides the middle value, and the others only widen the interval.
func (p *Predictor) policy(n int, limits batching.Limits) batching.Policy {
	others := p.matches[1:]
	if n%3 == 2 && len(others) > 0 && p.traffic.fits(limits, others[n/3%len(others)].policy) {
		return others[n/3%len(others)].policy
	}
	return p.matches[0].policy
}

// sharingLean says whether the nth replay shares more of the cache's blocks than was
// recorded, or fewer. Who shares with whom changes with the settings.
func sharingLean(n int) float64 { return [...]float64{0, 1, 0, 0, -1, 0}[n%6] }

func (p *Predictor) replay(ctx context.Context, settings Settings, lanes []lane, n int) Outcome {
	policy, sum := p.policy(n, settings.Limits), score{slo: p.options.SLO}
	var used usage
	ranShort := false
	for i, l := range lanes {
		engine, device, sequences := batching.New(settings.Limits, policy), l.device.specimen(n, i, &used), sequencesOf(l.requests, sharingLean(n))
		addGaps := func(seconds float64, count int) { sum.gap.Add(analysis.Seconds(seconds), float64(count)) }

		// A step is planned at now, and the device is done with the earlier ones at end.
		now, end, next := math.Inf(-1), math.Inf(-1), 0
		for steps := 0; next < len(sequences) || engine.Busy(); steps++ {
			if steps%4096 == 0 && ctx.Err() != nil {
				return Outcome{}
			}
			if !engine.Busy() {
				now = max(now, l.requests[next].ready(settings.Load))
			}
			for ; next < len(sequences) && l.requests[next].ready(settings.Load) <= now; next++ {
				engine.Submit(&sequences[next])
			}
			start, step := max(now, end), engine.Plan()
			if step.Tokens() > 0 {
				end = device.run(step, start, settings.Load)
			}
			engine.Complete(end, addGaps)
			if policy.Overlaps {
				now = start
			} else {
				now = max(now, end)
			}
		}

		for j, r := range l.requests {
			if r.counted {
				sum.addReplayed(r.record, &sequences[j], r.arrived/settings.Load)
			}
		}
		ranShort = ranShort || engine.RanShort()
	}
	outcome := sum.outcome()
	outcome.usage, outcome.RanShort = used, ranShort
	return outcome
}
