package whatif

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
)

// maxWorkers bounds the memory of the replays under way.
const maxWorkers = 8

// Replay runs the recorded requests count times under the settings, in whose KV cache
// each must fit. The nth outcome always has the same fit
// and policy, so outcomes under different settings can be compared in pairs.
func (p *Predictor) Replay(ctx context.Context, settings Settings, count int) ([]Outcome, error) {
	order := make([]int, len(p.recording.requests))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Compare(p.recording.requests[a].ready(settings.Load), p.recording.requests[b].ready(settings.Load))
	})

	outcomes := make([]Outcome, count)
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), count, maxWorkers) {
		workers.Go(func() {
			for n := int(taken.Add(1)) - 1; n < count && ctx.Err() == nil; n = int(taken.Add(1)) - 1 {
				outcomes[n] = p.replay(ctx, settings, order, n)
				p.options.Progress()
			}
		})
	}
	workers.Wait()
	return outcomes, context.Cause(ctx)
}

// policy returns the nth replay's. Two replays in three get the likeliest, so that
// it decides the middle value, and the others only widen the interval.
func (p *Predictor) policy(n int) batching.Policy {
	if others := p.matches[1:]; n%3 == 2 && len(others) > 0 {
		return others[n/3%len(others)].policy
	}
	return p.matches[0].policy
}

// shared returns the part of the cache's hits that take no more blocks in the nth
// replay. Who shares with whom changes with the settings, so one replay in three
// has more or less sharing than was recorded.
func (p *Predictor) shared(n int) float64 {
	recorded := p.recording.shared
	doubt := min(recorded, 1-recorded)
	switch n % 6 {
	case 1:
		return recorded + doubt
	case 4:
		return recorded - doubt
	}
	return recorded
}

func (p *Predictor) replay(ctx context.Context, settings Settings, order []int, n int) Outcome {
	policy, device, stalls := p.policy(n), p.model.Device(n), p.model.Stalls
	requests, sequences := p.recording.requests, p.recording.sequences(p.shared(n))
	if !p.recording.fits(settings.Limits, policy) {
		policy = p.matches[0].policy
	}
	engine, gaps := batching.New(settings.Limits, policy), new(analysis.Distribution)
	addGaps := func(seconds float64, count int) { gaps.Add(time.Duration(seconds*1e9), float64(count)) }

	// A step is planned at now, and the device is done with the earlier ones at end.
	now, end := math.Inf(-1), math.Inf(-1)
	for steps := 0; len(order) > 0 || engine.Busy(); steps++ {
		if steps%4096 == 0 && ctx.Err() != nil {
			return Outcome{}
		}
		if !engine.Busy() {
			now = max(now, requests[order[0]].ready(settings.Load))
		}
		for ; len(order) > 0 && requests[order[0]].ready(settings.Load) <= now; order = order[1:] {
			engine.Submit(&sequences[order[0]])
		}
		start := max(now, end)
		if work := engine.Plan(); work.Tokens() > 0 {
			end = start + device.Run(work)
			// A stall comes at the same point of the traffic, and costs nothing if the engine is idle then.
			for ; len(stalls) > 0 && stalls[0].At/settings.Load < end; stalls = stalls[1:] {
				if (stalls[0].At+stalls[0].Seconds)/settings.Load > start {
					end += stalls[0].Seconds
				}
			}
		}
		engine.Complete(end, addGaps)
		if policy.Overlaps {
			now = start
		} else {
			now = max(now, end)
		}
	}

	t := tally{slo: p.options.SLO}
	for i := range requests {
		s, arrived := &sequences[i], requests[i].arrived/settings.Load
		t.add(&requests[i], s.FirstToken-arrived, s.LastToken-arrived, s.WorstGap)
	}
	outcome := t.outcome(gaps)
	outcome.farShare, outcome.RanShort = device.FarShare(), engine.RanShort()
	return outcome
}
