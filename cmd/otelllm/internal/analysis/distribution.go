package analysis

import (
	"math"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
)

// accuracy keeps a quantile right to about the three digits that are shown.
const accuracy = 0.001

// A DistributionOf holds weighted values. The zero value is ready.
type DistributionOf[T time.Duration | float64] struct {
	// Max is the largest value that was seen, even with no weight.
	Max    T
	sketch *ddsketch.DDSketchWithExactSummaryStatistics
	// count is of the values that the distribution stands for.
	count Total
}

// A Distribution holds weighted times.
type Distribution = DistributionOf[time.Duration]

// Add adds a value that stands for weight others. A negative one comes from a
// broken clock, and is left out.
func (d *DistributionOf[T]) Add(value T, weight float64) { d.add(value, 1, draw{weight, 1}) }

func (d *DistributionOf[T]) add(value T, times int, from draw) {
	if value < 0 {
		return
	}
	d.Max = max(d.Max, value)
	if from.weight > 0 {
		// The sketch refuses only negative weights, and values that are not finite.
		_ = d.ready().AddWithCount(float64(value), from.weight*float64(times))
		d.count.add(float64(times), from)
	}
}

func (d *DistributionOf[T]) merge(other *DistributionOf[T]) {
	d.Max, d.count = max(d.Max, other.Max), d.count.Plus(other.count)
	if !other.Empty() {
		_ = d.ready().MergeWith(other.sketch) // It refuses only another accuracy.
	}
}

func (d *DistributionOf[T]) ready() *ddsketch.DDSketchWithExactSummaryStatistics {
	if d.sketch == nil {
		// Only an accuracy outside (0, 1) is an error.
		d.sketch, _ = ddsketch.NewDefaultDDSketchWithExactSummaryStatistics(accuracy)
	}
	return d.sketch
}

// Empty reports whether nothing with a weight was added.
func (d *DistributionOf[T]) Empty() bool { return d.sketch == nil || d.sketch.IsEmpty() }

// Count is the weight of all the values.
func (d *DistributionOf[T]) Count() float64 { return d.count.Value }

// Mean returns the mean, or 0 if there is none.
func (d *DistributionOf[T]) Mean() T {
	if d.Empty() {
		return 0
	}
	return T(d.sketch.GetSum() / d.sketch.GetCount())
}

// Sampled reports whether some of the values stand for others.
func (d *DistributionOf[T]) Sampled() bool { return d.count.variance > 0 }

// Bounds returns the 95% interval for a quantile of all that there were. It is not
// ok if the sample is too small to bound it.
func (d *DistributionOf[T]) Bounds(q float64) (low, high T, ok bool) {
	from, to := wilsonInterval(q, d.count)
	// The continuity correction allows for a quantile between two values of the sample.
	one := 1 / d.count.effectiveSize()
	// With fewer than 4 values expected beyond the quantile, too many samples have none there.
	ok = !d.Empty() && (!d.Sampled() || from > one && to < 1-one && min(q, 1-q) >= 4*one)
	return d.Quantile(math.Max(from-one/2, 0)), d.Quantile(to + one/2), ok
}

// Quantile returns the nearest-rank quantile, or 0 if there is none.
func (d *DistributionOf[T]) Quantile(q float64) T {
	if d.Empty() {
		return 0
	}
	// The sketch rounds ranks down, so that its p99 of two values is the smaller.
	count := d.sketch.GetCount()
	rank := q * count * (1 - 1e-9)
	value, _ := d.sketch.GetValueAtQuantile(min(rank/max(count-1, 1e-9), 1)) // It fails only if empty.
	return min(T(value), d.Max)
}
