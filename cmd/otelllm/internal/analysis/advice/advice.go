// Package advice searches an engine's settings for those that serve a recorded
// run's traffic best, by the predictions of package whatif.
package advice

import (
	"context"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/spans"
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
	// Met and Failed are shares of the recorded requests that were judged, even of those
	// that no replay covers.
	Met, Failed float64
	// Obstacle took the most of the time that missed a limit, of the causes that no
	// setting governs, if that was more than those that one does. Otherwise it is empty.
	Obstacle spans.Cause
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
	a := &Advice{Before: s.option(p.Recorded)}
	a.judge(p)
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

// judge fills in how the recorded requests did against the SLO.
func (a *Advice) judge(p *whatif.Predictor) {
	var results analysis.Totals[spans.SLOResult]
	// The causes that a setting governs are summed as the empty one.
	var spent analysis.Totals[spans.Cause]
	for _, run := range p.Runs {
		for _, r := range run.Requests {
			verdict := p.SLO.Judge(r)
			if verdict.Result.Judged() {
				results.Add(verdict.Result, 1)
			}
			for _, delay := range missed(r, verdict) {
				if delay.Cause.Info().Tunable {
					delay.Cause = ""
				}
				spent.Add(delay.Cause, delay.Time.Seconds())
			}
		}
	}
	if obstacle, _ := spent.Top(); obstacle != spans.CauseUnknown {
		a.Obstacle = obstacle
	}
	judged := max(results.Sum().Value, 1)
	a.Met, a.Failed = results[spans.SLOMet].Value/judged, results[spans.SLOFailed].Value/judged
}

// missed returns the causes of the stretch of a request that took too long, if any did.
func missed(r *spans.Request, verdict spans.Verdict) []spans.Delay {
	switch {
	case verdict.Result != spans.SLOMissed:
		return nil
	case slices.Contains(verdict.Missed, spans.ObjectiveTTFT):
		return analysis.FirstToken.Causes(r)
	case slices.Contains(verdict.Missed, spans.ObjectiveWorstGap):
		return analysis.WorstGap.Causes(r)
	}
	return analysis.Whole.Causes(r)
}
