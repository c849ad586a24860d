package analysis

import (
	"iter"
	"math"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
)

// accuracy keeps a quantile right to about the three digits that are shown.
const accuracy = 0.001

// A Distribution holds weighted times.
type Distribution struct {
	sketch *ddsketch.DDSketchWithExactSummaryStatistics
	// Max is the longest time that was seen, even with no weight.
	Max time.Duration
	// count is of the times that the distribution stands for.
	count Total
}

// NewDistribution returns an empty distribution.
func NewDistribution() *Distribution {
	// Only an accuracy outside (0, 1) is an error.
	sketch, _ := ddsketch.NewDefaultDDSketchWithExactSummaryStatistics(accuracy)
	return &Distribution{sketch: sketch}
}

// Add adds a time that stands for weight others. A negative time comes from a
// broken clock, and is left out.
func (d *Distribution) Add(value time.Duration, weight float64) {
	d.add(value, 1, draw{weight, 1})
}

func (d *Distribution) add(value time.Duration, times int, from draw) {
	if value < 0 {
		return
	}
	d.Max = max(d.Max, value)
	if from.weight > 0 {
		// The sketch refuses only negative weights, and values that no Duration has.
		_ = d.sketch.AddWithCount(float64(value), from.weight*float64(times))
		d.count.add(float64(times), from)
	}
}

// All yields the times, rounded, with their weights.
func (d *Distribution) All() iter.Seq2[time.Duration, float64] {
	return func(yield func(time.Duration, float64) bool) {
		d.sketch.ForEach(func(value, weight float64) (stop bool) { return !yield(time.Duration(value), weight) })
	}
}

// Mean returns the mean time.
func (d *Distribution) Mean() time.Duration {
	return time.Duration(d.sketch.GetSum() / max(d.sketch.GetCount(), 1e-9))
}

// Sampled reports whether some of the times stand for others.
func (d *Distribution) Sampled() bool { return d.count.variance > 0 }

// Bounds returns the range in which the quantile of all that there were lies,
// about 19 times in 20. It is not ok if the sample is too small to bound it.
func (d *Distribution) Bounds(q float64) (low, high time.Duration, ok bool) {
	from, to := shareBounds(q, d.count)
	// One more draw allows for a quantile that falls between two of the sample.
	one := 1 / d.count.draws()
	ok = !d.Empty() && (!d.Sampled() || from > one && to < 1-one)
	return d.Quantile(math.Max(from-one/2, 0)), d.Quantile(to + one/2), ok
}

// Empty reports whether nothing with a weight was added.
func (d *Distribution) Empty() bool { return d.sketch.IsEmpty() }

// Quantile returns the least time that at least the share q of all are within.
func (d *Distribution) Quantile(q float64) time.Duration {
	// The sketch rounds ranks down, so that its p99 of two times is the shorter.
	// This asks it for the nearest rank.
	count := d.sketch.GetCount()
	rank := q * count * (1 - 1e-9)
	value, err := d.sketch.GetValueAtQuantile(min(rank/max(count-1, 1e-9), 1))
	if err != nil {
		return 0
	}
	return min(time.Duration(value), d.Max)
}
