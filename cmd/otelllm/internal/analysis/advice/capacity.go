package advice

import (
	"math"
	"sort"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
)

const (
	// Loads are tried on the rungs of a ladder, 2% apart, from a quarter of the
	// recorded load to 16 times it. Rung 0 is the recorded load.
	rungsPerDoubling        = 32
	lowestRung, highestRung = -2 * rungsPerDoubling, 4 * rungsPerDoubling
	// An SLO that limits only gaps would hold however long the queue grew, so there the
	// search stops once requests take queueing times as long as recorded.
	queueing = 3
	// mostReplicas is how many times the recorded replicas are tried.
	mostReplicas = 8
)

func loadAt(rung int) float64 { return math.Exp2(float64(rung) / rungsPerDoubling) }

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
func (s *search) capacity(settings whatif.Settings) (c Capacity) {
	slowest := math.Inf(1)
	if s.SLO.TTFT == 0 && s.SLO.EndToEnd == 0 {
		slowest = queueing
	}
	highest := func(pick func(strain whatif.Estimate) float64) (load float64, atLeast bool) {
		at := func(rung int) whatif.Settings { return settings.With(whatif.Load, loadAt(rung)) }
		breaks := func(rung int) bool {
			return !s.keepsUp(at(rung), slowest) || pick(s.try(at(rung)).Figures[whatif.Strain]) > 1
		}
		holds, top := 0, highestRung
		if breaks(0) {
			holds, top = lowestRung, 0
		}
		if breaks(holds) {
			return 0, false
		}
		holds += sort.Search(top-holds, func(i int) bool { return breaks(holds + 1 + i) })
		return loadAt(holds), holds == highestRung || !s.keepsUp(at(holds+1), slowest)
	}
	c.Value, c.AtLeast = highest(func(e whatif.Estimate) float64 { return e.Value })
	c.Low, _ = highest(func(e whatif.Estimate) float64 { return e.High })
	c.High, _ = highest(func(e whatif.Estimate) float64 { return e.Low })
	// The ladder is no finer than one rung.
	c.Low, c.High = min(c.Low, c.Value)/loadAt(1), max(c.High, c.Value)*loadAt(1)
	return c
}

// replicas bisects for the fewest replicas with which an option meets the SLO, or returns 0.
func (s *search) replicas(o *Option) int {
	with := func(n int) whatif.Settings { return o.Settings.With(whatif.Replicas, float64(n)) }
	enough := int(o.Settings.Replicas)
	if !o.Holds {
		enough *= mostReplicas
	}
	if s.try(with(enough)).Declined() || !o.Holds && !s.holds(with(enough)) {
		return 0
	}
	return 1 + sort.Search(enough-1, func(i int) bool { return s.holds(with(1 + i)) })
}
