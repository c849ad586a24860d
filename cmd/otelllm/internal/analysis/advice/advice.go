// Package advice searches an engine's settings for those that serve a recorded
// run's traffic best, by the predictions of package whatif.
package advice

import (
	"cmp"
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
	// Worse lists the figures that the change makes worse by more than the noise.
	Worse []whatif.Figure
	// Record is how all the requests did against the SLO, even those that no replay covers.
	Record Record
	// Replicas is the fewest with which the advised settings meet the SLO, if requests go
	// to them in turn. It is 0 if that is unknown, or no number that was tried does.
	Replicas int
	// Sizes are those of the KV cache, with the other settings as advised.
	Sizes []whatif.Size
}

// An Option is some settings with what they would give.
type Option struct {
	whatif.Prediction
	// Met is the share of requests that meet the SLO, and Holds is true if that is 99%.
	// Without an SLO they are zero, as is Capacity.
	Met      whatif.Estimate
	Holds    bool
	Capacity Capacity
}

// Changes reports whether anything should change.
func (a *Advice) Changes() bool { return a.After.Settings != a.Before.Settings }

// Seek returns advice for a run that the predictor has not declined.
//
// With an SLO, it seeks to have 99% of the requests meet it, and leaves an engine
// alone that does so already. Without one, it seeks the least product of the six figures.
func Seek(ctx context.Context, p *whatif.Predictor) (*Advice, error) {
	s := newSearch(ctx, p)
	before, err := s.option(p.Recorded)
	if err != nil {
		return nil, err
	}
	// For the recorded settings there is no need to trust a replay.
	advice := &Advice{Record: judge(p)}
	before.Holds = advice.Record.Met >= target
	advice.Before, advice.After = before, before
	if !before.Holds {
		err = s.advise(advice)
	}
	if err == nil && p.HasSLO() && p.CanReroute() == nil {
		advice.Replicas = s.replicas(advice.After)
	}
	if err == nil {
		advice.Sizes, err = p.Sizes(ctx, advice.After.Settings)
	}
	return advice, cmp.Or(err, context.Cause(ctx))
}

// advise fills in the change that helps most, if any clearly does.
func (s *search) advise(advice *Advice) error {
	best, before := s.best(), advice.Before
	if best == before.Settings {
		return nil
	}
	// The search picks the luckiest of many, so more replays have to confirm it.
	after, err := s.option(best)
	if err != nil || after.Outcomes == nil {
		return err
	}
	var worse []whatif.Figure
	for figure := range whatif.NumFigures {
		logarithm := func(o *whatif.Outcome) float64 { return math.Log(o.Seconds[figure]) }
		if clearlyLess(before.Outcomes, after.Outcomes, logarithm, 1.03) {
			worse = append(worse, figure)
		}
	}
	gain := worthwhile
	if s.predictor.HasSLO() && !after.Holds && worse != nil {
		// A change that does harm, and still misses the SLO, must come much closer to it.
		gain = 1.5
	}
	if clearlyLess(after.Outcomes, before.Outcomes, s.cost, gain) {
		advice.After, advice.Worse = after, worse
	}
	return nil
}

func (s *search) option(settings whatif.Settings) (Option, error) {
	prediction, err := s.predictor.Predict(s.ctx, settings)
	option := Option{Prediction: prediction}
	if err != nil || !s.predictor.HasSLO() || option.Outcomes == nil {
		return option, err
	}
	option.Met = whatif.Spread(option.Outcomes, func(o *whatif.Outcome) float64 { return o.Met })
	option.Holds = option.Met.Value >= target
	option.Capacity = s.capacity(settings)
	return option, context.Cause(s.ctx)
}

// clearlyLess reports whether a logarithm is no more in a than in b in 19 pairs of
// replays out of 20, and less by the given factor in the middle pair.
func clearlyLess(a, b []whatif.Outcome, logarithm func(*whatif.Outcome) float64, factor float64) bool {
	pairs, noMore, muchLess := min(len(a), len(b)), 0, 0
	for i := range pairs {
		gain := logarithm(&b[i]) - logarithm(&a[i])
		if gain >= 0 {
			noMore++
		}
		if gain > math.Log(factor) {
			muchLess++
		}
	}
	return 20*noMore >= 19*pairs && 2*muchLess > pairs
}
