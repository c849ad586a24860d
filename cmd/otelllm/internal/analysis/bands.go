package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Band is the requests between two quantiles of a measure.
type Band struct {
	From, To float64
	// Known is false if there are no such requests, or their time is not [Total.Precise].
	Known bool
	Breakdown
	// Parts are of the whole span, whatever the measure.
	Parts Totals[spans.Part]
}

// Length is the mean of the measure.
func (b *Breakdown) Length() time.Duration { return Seconds(b.Time.Value / max(b.Count.Value, 1e-9)) }

// Portion returns the mean of a part of the time, and its share.
func (b *Breakdown) Portion(part Total) (time.Duration, float64) {
	return Seconds(part.Value / max(b.Count.Value, 1e-9)), part.Value / max(b.Time.Value, 1e-9)
}

// All is the band of all requests.
func (g *Group) All() *Band { return g.Bands(Whole, 0, 1)[0] }

// Slowest returns the slowest 1% by a measure.
func (g *Group) Slowest(m Measure) *Band { return g.Bands(m, 0.99, 1)[0] }

// Bands returns the bands between rising quantiles. A request that straddles one counts
// in part on each side, so that even the last hundredth of ten requests has a mean.
func (g *Group) Bands(m Measure, quantiles ...float64) (bands []*Band) {
	sorted := slices.DeleteFunc(slices.Clone(g.Members), func(r *spans.Request) bool {
		_, _, known := m.Of(r)
		return !known || IsOpen(r)
	})
	slices.SortStableFunc(sorted, func(a, b *spans.Request) int { return cmp.Compare(m.Length(a), m.Length(b)) })
	count := g.Spent[m].Count
	for i, to := range quantiles[1:] {
		band, below := &Band{From: quantiles[i], To: to}, 0.0
		for _, r := range sorted {
			weight := g.Sampling.draw(r).weight
			if inside := min(below+weight, band.To*count.Value) - max(below, band.From*count.Value); inside > 0 {
				band.add(r, m, draw{inside, 1})
				for part, spent := range r.Budget.All() {
					band.Parts.add(part, spent.Seconds(), draw{inside, 1})
				}
			}
			below += weight
		}
		band.Known = band.Time.Value > 0 && band.Time.Precise() && (band.To-band.From)*count.effectiveSize() >= smallestSample
		bands = append(bands, band)
	}
	return bands
}
