package whatif

import (
	"cmp"
	"errors"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/spans"
)

// A lane is the requests that one engine serves in a replay, in the order in which it gets them.
type lane struct {
	device   *device
	requests []*request
}

// route gives each part of the recording a lane of its own, or else deals all their
// requests out in turn, to replicas that take turns with the recorded devices.
func (p *Predictor) route(settings Settings) (lanes []lane) {
	if settings.RoundRobin {
		// A request that spans a hole is in two parts, and is taken from the first.
		seen := map[*spans.Request]bool{}
		for _, r := range slices.SortedStableFunc(slices.Values(p.requests), func(a, b *request) int { return cmp.Compare(a.arrived, b.arrived) }) {
			if seen[r.record] {
				continue
			}
			i := len(seen) % int(settings.Replicas)
			if i == len(lanes) {
				lanes = append(lanes, lane{device: p.devices[i%len(p.devices)]})
			}
			lanes[i].requests, seen[r.record] = append(lanes[i].requests, r), true
		}
	} else {
		for _, part := range p.parts {
			lanes = append(lanes, lane{p.devices[part.replica], slices.Clone(part.requests)})
		}
	}
	for _, l := range lanes {
		slices.SortStableFunc(l.requests, func(a, b *request) int { return cmp.Compare(a.ready(settings.Load), b.ready(settings.Load)) })
	}
	return lanes
}

// canReroute returns an error unless any of the engines could have served any request.
func (p *Predictor) canReroute() error {
	lastToStart := slices.MaxFunc(p.Runs, func(a, b *analysis.Run) int { return a.Start.Compare(b.Start) })
	for _, run := range p.Runs {
		switch {
		case run.Engine.Lockstep:
			return errors.New("the engines are ranks that step together, and not replicas")
		case slices.ContainsFunc(run.Requests, func(r *spans.Request) bool { return r.PriorTokens > 0 }):
			return errors.New("the engines hand requests over to each other, and so are not replicas")
		case run.End.Before(lastToStart.Start):
			return errors.New("the engines did not all run at once; narrow the time with --since and --until")
		}
	}
	return nil
}

// Alike reports whether some runs can be replayed as one fleet, under the same settings.
func Alike(runs []*analysis.Run) bool {
	first := runs[0].Engine
	return len(analysis.Fleets(runs)) == 1 && !slices.ContainsFunc(runs, func(run *analysis.Run) bool {
		e := run.Engine
		// What memory is left for the cache differs a little between equal machines.
		return e.MaxSequences != first.MaxSequences || e.MaxStepTokens != first.MaxStepTokens || e.BlockSize != first.BlockSize ||
			50*max(e.KVBlocks-first.KVBlocks, first.KVBlocks-e.KVBlocks) > first.KVBlocks
	})
}
