package whatif

import (
	"context"
	"math"
	"slices"
)

// A Size is what the traffic would get from a KV cache of some times the recorded size.
type Size struct {
	Times               float64
	HitRate, FirstToken float64
	// Enough is true of the smallest size with which the mean time to the first token is
	// within 5% of that with the largest, unless that is the largest itself.
	Enough bool
}

// Sizes returns the sizes that the run supports, smallest first, with the other settings
// as given. There are none unless the replay decides what the prefix cache holds.
func (p *Predictor) Sizes(ctx context.Context, settings Settings) (sizes []Size, err error) {
	if !p.ReplaysCache || p.Recorded.Blocks == 0 || p.Declined != "" {
		return nil, nil
	}
	for _, times := range []float64{0.5, 1, 1.5, 2, 4, 8} {
		sized := settings.With(Blocks, math.Ceil(times*float64(p.Recorded.Blocks)))
		if p.check(sized) != nil {
			continue
		}
		outcomes, err := p.Replay(ctx, sized, p.Replays(sized, 3, 15))
		if err != nil {
			return nil, err
		}
		if p.Unsupported(outcomes) == "" {
			firstToken := Spread(outcomes, func(o *Outcome) float64 { return o.Seconds[FirstTokenMean] })
			sizes = append(sizes, Size{Times: times, HitRate: hitRate(outcomes).Value, FirstToken: firstToken.Value})
		}
	}
	enough := slices.IndexFunc(sizes, func(s Size) bool { return s.FirstToken <= 1.05*sizes[len(sizes)-1].FirstToken })
	if enough >= 0 && enough < len(sizes)-1 {
		sizes[enough].Enough = true
	}
	return sizes, nil
}

func hitRate(outcomes []Outcome) Estimate {
	return Spread(outcomes, func(o *Outcome) float64 { return o.HitRate })
}

// predictHitRate widens the replays' hit rate by how far it is off with nothing changed,
// and by a little for the prefixes whose ends are guessed.
func (p *Predictor) predictHitRate(outcomes []Outcome) Estimate {
	if !p.ReplaysCache {
		return Estimate{Declined: "the prefix cache is not replayed"}
	}
	e, margin := hitRate(outcomes), 0.01+math.Abs(hitRate(p.Unchanged.Outcomes).Value-p.Measured.HitRate)
	e.Low, e.High = max(e.Low-margin, 0), min(e.High+margin, 1)
	return e
}
