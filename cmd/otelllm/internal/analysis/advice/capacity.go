package advice

import (
	"math"
	"sort"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
)

// Loads are tried on the rungs of a ladder, 2% apart, from a quarter of the
// recorded load to 16 times it. Rung 0 is the recorded load.
const (
	rungsPerDoubling = 32
	lowestRung       = -2 * rungsPerDoubling
	highestRung      = 4 * rungsPerDoubling
)

func loadAt(rung int) float64 { return math.Exp2(float64(rung) / rungsPerDoubling) }

// An SLO that limits only gaps would hold however long the queue grew, so there the
// search stops once requests take queueing times as long as recorded.
const queueing = 3

// A Capacity is the highest load at which the SLO holds, as a factor on the
// recorded one. It is 0 if the SLO breaks even at a quarter of that.
type Capacity struct {
	whatif.Estimate
	// AtLeast is true if the SLO did not break before the search had to stop: at the
	// highest load, at steps unlike the run's, or at a growing queue that no limit notices.
	AtLeast bool
}

// capacity bisects the ladder three times: by the middle replay for the value, and by
// the worst and the best for the interval.
func (s *search) capacity(settings whatif.Settings) Capacity {
	limitsWaiting := s.predictor.SLO().TTFT > 0 || s.predictor.SLO().EndToEnd > 0
	strains := map[int]whatif.Estimate{}
	strainAt := func(rung int) whatif.Estimate {
		if _, known := strains[rung]; !known {
			strains[rung] = whatif.Estimate{Declined: "unsupported"}
			outcomes, err := s.predictor.Replay(s.ctx, settings.With(whatif.Load, loadAt(rung)), s.predictor.Replays(settings, 3, 10))
			if err == nil && s.predictor.Unsupported(outcomes) == "" && (limitsWaiting || s.slowdown(outcomes) < queueing) {
				strains[rung] = whatif.Strain(outcomes)
			}
		}
		return strains[rung]
	}
	highest := func(pick func(whatif.Estimate) float64) (load float64, atLeast bool) {
		breaks := func(rung int) bool { return strainAt(rung).Declined != "" || pick(strainAt(rung)) > 1 }
		holds, top := 0, highestRung
		if breaks(0) {
			if holds, top = lowestRung, 0; breaks(lowestRung) {
				return 0, false
			}
		}
		holds += sort.Search(top-holds, func(i int) bool { return breaks(holds + 1 + i) })
		return loadAt(holds), holds == highestRung || strainAt(holds+1).Declined != ""
	}
	var c Capacity
	c.Value, c.AtLeast = highest(func(e whatif.Estimate) float64 { return e.Value })
	c.Low, _ = highest(func(e whatif.Estimate) float64 { return e.High })
	c.High, _ = highest(func(e whatif.Estimate) float64 { return e.Low })
	// The ladder is no finer than one rung.
	c.Low, c.High = min(c.Low, c.Value)/loadAt(1), max(c.High, c.Value)*loadAt(1)
	return c
}

// mostReplicas is how many times the recorded replicas are tried.
const mostReplicas = 8

// replicas bisects for the fewest replicas with which an option meets the SLO, or returns 0.
func (s *search) replicas(o Option) int {
	holds := func(n int) bool { return s.holds(o.Settings.With(whatif.Replicas, float64(n))) }
	enough := o.Settings.Replicas
	if !o.Holds {
		enough *= mostReplicas
		if !holds(enough) {
			return 0
		}
	}
	return 1 + sort.Search(enough-1, func(i int) bool { return holds(1 + i) })
}
