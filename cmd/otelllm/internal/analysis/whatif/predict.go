package whatif

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
)

const (
	leastReplays, mostReplays = 24, 100
	// farOff is how far outside its interval a measured figure may lie, as a factor.
	farOff = 1.25
	// maxSpread is the largest ratio of an interval's ends that is still an answer.
	maxSpread = 3
	// At the full misfit, an interval grows by leastMargin for what no replay shows, such as
	// the curve's shape being a little off, and by marginByDistance for each factor of e by which
	// the steps differ from the recorded ones.
	leastMargin, marginByDistance = 0.015, 0.035
)

// Predict returns what the settings would give, as far as the run supports it. Its intervals
// also allow for what the replays get wrong.
func (p *Predictor) Predict(ctx context.Context, settings Settings) (Prediction, error) {
	if err := p.check(settings); err != nil || p.Declined != "" {
		return declined(settings, p.Declined), err
	}
	prediction := p.Unchanged
	if settings != p.Recorded {
		prediction = p.Replay(ctx, settings, leastReplays, mostReplays)
	}
	if prediction.Declined() {
		return prediction, context.Cause(ctx)
	}
	distance := p.distance(&prediction, stepSize) + p.distance(&prediction, GapP99)
	misfit := slices.MaxFunc(p.devices, func(a, b *device) int { return cmp.Compare(a.misfit, b.misfit) }).misfit
	doubt := math.Exp(misfit * (leastMargin + marginByDistance*distance))
	for figure := range NumTimes {
		// The replay may be as wrong here as it was with nothing changed.
		e, miss := &prediction.Figures[figure], p.miss(figure)
		e.Low, e.High = e.Low/(miss*doubt), e.High*miss*doubt
		switch {
		case math.IsNaN(e.Value):
			*e = Estimate{Declined: "no request of the trace has such a time"}
		case miss > farOff:
			*e = Estimate{Declined: offBy(miss)}
		case e.High > maxSpread*e.Low:
			*e = Estimate{Declined: "equally good fits and fresh noise give values more than threefold apart, as they do near saturation"}
		}
	}
	// The ends of some prefixes are guessed, which is worth a point.
	hits, margin := &prediction.Figures[HitRate], 0.01+math.Abs(p.Unchanged.Figures[HitRate].Value-p.Measured[HitRate])
	hits.Low, hits.High = max(hits.Low-margin, 0), min(hits.High+margin, 1)
	if !p.ReplaysCache {
		*hits = Estimate{Declined: "the prefix cache is not replayed"}
	}
	return prediction, nil
}

// check returns an error if the settings cannot be replayed.
func (p *Predictor) check(settings Settings) error {
	if p.Recorded.Blocks == 0 && settings.Blocks != 0 {
		return errors.New("the trace does not give the size of the KV cache and of its blocks, so num_blocks cannot be changed")
	}
	if err := p.canReroute(); err != nil && settings.RoundRobin {
		return fmt.Errorf("%s cannot be changed: %w", Replicas, err)
	}
	if len(p.matches) == 0 {
		return nil
	}
	policy := &p.matches[0].policy
	if r := p.tooLarge(settings, policy); r != nil {
		return fmt.Errorf("with %s=%.0f request %s could never run: its prompt and reply need %d blocks of %d tokens",
			Blocks, settings.Blocks, human.Text(analysis.Name(r.record)), policy.BlocksFor(&r.Request), policy.BlockTokens)
	}
	return nil
}

// distance returns the logarithm of the factor by which a figure differs from that with nothing changed.
func (p *Predictor) distance(to *Prediction, figure Figure) float64 {
	factor := to.Figures[figure].Value / p.Unchanged.Figures[figure].Value
	if !(factor > 0) {
		return 0
	}
	return math.Abs(math.Log(factor))
}

// miss returns the factor by which a measured figure lies outside its interval with nothing
// changed. It is 1 if it lies inside, or there is nothing to compare.
func (p *Predictor) miss(figure Figure) float64 {
	e, measured := p.Unchanged.Figures[figure], p.Measured[figure]
	if !(measured > 0 && e.Low > 0) {
		return 1
	}
	return max(e.Low/measured, measured/e.High, 1)
}

func offBy(miss float64) string {
	return "with nothing changed the replay is off by " + human.Percent(miss-1)
}

// A Size is what the traffic would get from a KV cache of some times the recorded size.
type Size struct {
	Times, HitRate, FirstToken float64
	// Enough is true of the smallest size with which the mean time to the first token is
	// within 5% of that with the largest, unless that is the largest itself.
	Enough bool
}

// CacheSizes returns the sizes that the run supports, smallest first, with the other settings
// as given. There are none unless the replay decides what the prefix cache holds.
func (p *Predictor) CacheSizes(ctx context.Context, settings Settings) (sizes []Size) {
	if !p.ReplaysCache || p.Recorded.Blocks == 0 || p.Declined != "" {
		return nil
	}
	for _, times := range []float64{0.5, 1, 1.5, 2, 4, 8} {
		sized := p.Replay(ctx, settings.With(Blocks, math.Ceil(times*p.Recorded.Blocks)), 3, 15)
		if !sized.Declined() {
			sizes = append(sizes, Size{Times: times, HitRate: sized.Figures[HitRate].Value, FirstToken: sized.Figures[FirstTokenMean].Value})
		}
	}
	enough := slices.IndexFunc(sizes, func(s Size) bool { return s.FirstToken <= 1.05*sizes[len(sizes)-1].FirstToken })
	if enough >= 0 && enough < len(sizes)-1 {
		sizes[enough].Enough = true
	}
	return sizes
}
