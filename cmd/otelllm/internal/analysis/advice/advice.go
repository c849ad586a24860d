// Package advice searches an engine's settings for those that serve a recorded
// run's traffic best, by the predictions of package whatif.
package advice

import (
	"context"
	"math"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
)

// target is the share of the requests that must meet the SLO.
const target = 0.99

// Advice is the result of a search.
type Advice struct {
	// Before is for the recorded settings, and After for those advised. They are
	// the same if nothing should change.
	Before, After Option
	// Worse lists the times that the change makes worse by more than the noise.
	Worse []whatif.Figure
	Record
	// Replicas is the fewest with which the advised settings meet the SLO, if requests go
	// to them in turn. It is 0 if that is unknown, or no number that was tried does.
	Replicas int
}

// An Option is some settings with what they would give.
type Option struct {
	whatif.Prediction
	// Holds is true if 99% of the requests meet the SLO. Without one it is false, and Capacity zero.
	Holds    bool
	Capacity Capacity
}

// Changes reports whether anything should change.
func (a *Advice) Changes() bool { return a.After.Settings != a.Before.Settings }

// Seek returns advice, which is void if ctx ends. If the predictor has declined, nothing changes.
//
// With an SLO, it seeks to have 99% of the requests meet it, and leaves an engine
// alone that does so already. Without one, it seeks the least product of the six times.
func Seek(ctx context.Context, p *whatif.Predictor) *Advice {
	s := &search{ctx: ctx, Predictor: p, tried: map[whatif.Settings]*whatif.Prediction{}}
	a := &Advice{Before: s.option(p.Recorded), Record: judge(p)}
	// For the recorded settings there is no need to trust a replay.
	a.Before.Holds = a.Met >= target
	a.After = a.Before
	if p.Declined != "" {
		return a
	}
	if !a.Before.Holds {
		s.advise(a)
	}
	if p.HasSLO() {
		a.Replicas = s.replicas(&a.After)
	}
	return a
}

// advise fills in the change that helps most, if any clearly does.
func (s *search) advise(a *Advice) {
	best := s.best()
	if best == s.Recorded {
		return
	}
	// The search picks the luckiest of many, so more replays have to confirm it.
	after, gain := s.option(best), worthwhile
	var worse []whatif.Figure
	for figure := range whatif.NumTimes {
		if clearlyLess(&a.Before.Prediction, &after.Prediction, func(o *whatif.Outcome) float64 { return math.Log(o[figure]) }, 1.03) {
			worse = append(worse, figure)
		}
	}
	if s.HasSLO() && !after.Holds && worse != nil {
		// A change that does harm, and still misses the SLO, must come much closer to it.
		gain = 1.5
	}
	if clearlyLess(&after.Prediction, &a.Before.Prediction, s.cost, gain) {
		a.After, a.Worse = after, worse
	}
}

func (s *search) option(settings whatif.Settings) (o Option) {
	// Settings that could be replayed once fail only as ctx ends, and are then declined.
	o.Prediction, _ = s.Predict(s.ctx, settings)
	if s.HasSLO() && !o.Declined() {
		o.Holds, o.Capacity = o.Figures[whatif.Met].Value >= target, s.capacity(settings)
	}
	return o
}

// clearlyLess reports whether a logarithm is no more in a than in b in 19 pairs of
// replays out of 20, and less by the given factor in the middle pair.
func clearlyLess(a, b *whatif.Prediction, logarithm func(*whatif.Outcome) float64, factor float64) bool {
	pairs, noMore, muchLess := min(len(a.Outcomes), len(b.Outcomes)), 0, 0
	for i := range pairs {
		gain := logarithm(&b.Outcomes[i]) - logarithm(&a.Outcomes[i])
		if gain >= 0 {
			noMore++
		}
		if gain > math.Log(factor) {
			muchLess++
		}
	}
	return 20*noMore >= 19*pairs && 2*muchLess > pairs
}
