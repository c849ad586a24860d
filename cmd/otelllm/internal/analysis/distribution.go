package analysis

import (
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
	if value < 0 {
		return
	}
	d.Max = max(d.Max, value)
	if weight > 0 {
		// The sketch refuses only negative weights, and values that no Duration has.
		_ = d.sketch.AddWithCount(float64(value), weight)
	}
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
