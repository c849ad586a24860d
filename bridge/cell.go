package bridge

import (
	"cmp"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// A row has a cell for each quantity of a dimension, under one set of labels.
type row []cell

func (e *engine) newRow(d *dimension, l labels) row {
	r, shared := make(row, len(d.quantities)), e.labelsOf(d.labels, l[:]...)
	for i, q := range d.quantities {
		limits := e.bridge.limitsOf(q)
		r[i] = cell{quantity: q, labels: shared, limits: limits, counts: make([]float64, len(limits))}
		if own := q.metrics[0].Labels; len(own) > len(d.labels) {
			r[i].labels = e.labelsOf(own, cmp.Or(q.label, l[0]), l[1], l[2])
		}
	}
	return r
}

// labelsOf takes the values of the labels beyond the engine's.
func (e *engine) labelsOf(names []string, values ...string) attribute.Set {
	all := make([]attribute.KeyValue, 0, len(names))
	for _, name := range names {
		var value string
		switch name {
		case semconv.LabelModel, string(semconv.Model):
			value = e.key[0]
		case semconv.LabelEngine:
			value = e.key[1]
		default:
			value, values = values[0], values[1:]
			if value == "" && name != string(semconv.Provider) {
				continue
			}
		}
		all = append(all, attribute.String(name, value))
	}
	return attribute.NewSet(all...)
}

// limitsOf returns the bounds of a histogram under all its names and for any context length. So a
// sample is counted once, and an engine can restart with another length, and lose nothing.
func (b *Bridge) limitsOf(q *quantity) []float64 {
	if q.metrics[0].Kind == Histogram && b.limits[q] == nil {
		all := []float64{math.Inf(1)}
		for _, m := range q.metrics {
			for _, bound := range b.bounds(m, math.MaxInt32) {
				all = append(all, m.limit(bound))
			}
		}
		slices.Sort(all)
		b.limits[q] = slices.Compact(all)
	}
	return b.limits[q]
}

func (r row) of(q *quantity) *cell { return &r[q.index] }

func (r row) absorb(other row) {
	for i := range r {
		if from := &other[i]; from.fed {
			r[i].absorb(from)
		}
	}
}

// A cell is the value of a quantity. Times are kept in nanoseconds: sums of whole numbers
// are exact in a float64, so they do not depend on the order of the samples.
type cell struct {
	// value is a counter's or gauge's value, or a histogram's sum.
	value float64
	// fed is true once a rule has had something to say, if only a zero.
	fed bool
	// A histogram's counts are floats because samples have weights.
	limits, counts []float64
	lastBucket     int
	// exemplars has the latest for each bucket, once there is one.
	exemplars []exemplar

	quantity *quantity
	labels   attribute.Set
}

type exemplar struct {
	span  spans.Ref
	value time.Duration
	at    time.Time
}

func (c *cell) add(v float64) { c.value, c.fed = c.value+v, true }
func (c *cell) set(v float64) { c.value, c.fed = v, true }

// count adds n events of weight w. None is no news.
func (c *cell) count(n int, w float64) {
	if n != 0 {
		c.add(float64(n) * w)
	}
}

// observe adds a sample that stands for w of them.
func (c *cell) observe(v, w float64) { c.observeGroup(v, v*w, w) }

// observeGroup adds count samples that share the bucket of v.
func (c *cell) observeGroup(v, sum, count float64) {
	c.add(sum)
	c.counts[c.bucket(v)] += count
}

// bucket searches from the last sample's bucket, since the next is seldom far off.
func (c *cell) bucket(v float64) int {
	i, limits := c.lastBucket, c.limits
	for v > limits[i] {
		i++
	}
	for i > 0 && v <= limits[i-1] {
		i--
	}
	c.lastBucket = i
	return i
}

func (c *cell) exemplify(x exemplar) {
	if x.span == (spans.Ref{}) {
		return
	}
	if c.exemplars == nil {
		c.exemplars = make([]exemplar, len(c.counts))
	}
	if old := &c.exemplars[c.bucket(float64(x.value))]; !x.at.Before(old.at) {
		*old = x
	}
}

func (c *cell) absorb(other *cell) {
	if c.quantity.metrics[0].Kind == Gauge {
		c.value = 0
	}
	c.add(other.value)
	for bucket, count := range other.counts {
		c.counts[bucket] += count
	}
	for _, x := range other.exemplars {
		c.exemplify(x)
	}
}
