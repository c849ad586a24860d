package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
)

// A rank tells its own slowness from that of a peer with which it steps in lockstep. Either
// makes all its small steps slow. But a step with a large prefill is slow by
// the same factor only if the rank itself is.
type rank struct {
	// lag is how many times their normal time its faster steps have taken of late.
	lag float64
	// witnesses counts the large steps in a row that lagged as much.
	witnesses int
}

func (r *rank) follow(took time.Duration, normal *stepmodel.Shares) {
	// The lag falls fast and rises slowly, since a peer can only add to a step.
	const fallSteps, riseSteps = 4, 16
	work, lag := float64(normal.Work()), max(r.lag, 1)
	ratio := float64(took) / work
	if ratio < lag {
		r.lag = lag + (ratio-lag)/fallSteps
	} else {
		r.lag = lag + (min(ratio, 2*lag)-lag)/riseSteps
	}
	// If a peer sets the pace, it takes the time of this rank's decoding times the lag.
	rest := work - float64(normal.Prefill)
	isLarge, byPeer := work > tolerance*tolerance*rest, max(lag*rest/work, 1)
	switch {
	case lag < tolerance || isLarge && ratio*ratio < lag*byPeer:
		r.witnesses = 0
	case isLarge && ratio < lag*tolerance*tolerance:
		r.witnesses++
	}
}

// slowness returns how many times their normal time the rank's own steps take.
func (r *rank) slowness() float64 {
	if r.witnesses < 3 {
		return 1
	}
	return r.lag
}
