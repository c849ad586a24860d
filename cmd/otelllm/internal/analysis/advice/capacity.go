package advice

import (
	"math"
	"sort"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
)

// Loads are tried from 1/16 to 16 times the recorded one, 2% apart.
const (
	loadDoublings    = 4
	loadsPerDoubling = 32
)

// queueing is the slowdown that is taken for a sign of a growing queue.
const queueing = 3

// A Capacity is the highest load at which the SLO holds, as a factor on the
// recorded one. It is 0 if the SLO holds at no load that was tried.
type Capacity struct {
	whatif.Estimate
	// AtLeast is true if the SLO did not break before the search had to stop: at the
	// highest load, at steps unlike the run's, or at a growing queue that no limit notices.
	AtLeast bool
}

func (s *search) capacity(settings whatif.Settings) Capacity {
	const loads = 2*loadDoublings*loadsPerDoubling + 1
	load := func(i int) float64 { return math.Exp2(float64(i)/loadsPerDoubling - loadDoublings) }
	limitsWaiting := s.predictor.SLO().TTFT > 0 || s.predictor.SLO().EndToEnd > 0
	strains := map[int]whatif.Estimate{}
	strainAt := func(i int) whatif.Estimate {
		if _, known := strains[i]; !known {
			strains[i] = whatif.Estimate{Declined: "unsupported"}
			outcomes, err := s.predictor.Replay(s.ctx, settings.With(whatif.Load, load(i)), s.predictor.Replays(5, 20))
			if err == nil && s.predictor.Unsupported(outcomes) == "" && (limitsWaiting || s.slowdown(outcomes) < queueing) {
				strains[i] = strain(outcomes)
			}
		}
		return strains[i]
	}
	highest := func(pick func(whatif.Estimate) float64) (highest float64, atLeast bool) {
		breaks := sort.Search(loads, func(i int) bool { return strainAt(i).Declined != "" || pick(strainAt(i)) > 1 })
		if breaks == 0 {
			return 0, false
		}
		return load(breaks - 1), breaks == loads || strainAt(breaks).Declined != ""
	}
	var c Capacity
	c.Value, c.AtLeast = highest(func(e whatif.Estimate) float64 { return e.Value })
	c.Low, _ = highest(func(e whatif.Estimate) float64 { return e.High })
	c.High, _ = highest(func(e whatif.Estimate) float64 { return e.Low })
	// The SLO breaks somewhere between two of the loads that were tried.
	spacing := load(1) / load(0)
	c.Low, c.High = min(c.Low, c.Value)/spacing, max(c.High, c.Value)*spacing
	return c
}
