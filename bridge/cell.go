package bridge

import (
	"cmp"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// A row has a cell for each quantity of a dimension, under one set of labels.
type row []cell

func (e *engine) newRow(d *dimension, l labels) row {
	r, shared := make(row, len(d.quantities)), e.labelsOf(d.labels, l[:])
	for i, q := range d.quantities {
		r[i].labels = shared
		if own := q.metrics[0].Labels; len(own) > len(d.labels) {
			r[i].labels = e.labelsOf(own, []string{cmp.Or(q.label, l[0]), l[1], l[2]})
		}
		for _, described := range q.metrics {
			if m := e.bridge.metrics[described.Name]; m != nil {
				r[i].series = append(r[i].series, series{Metric: m, limits: m.limits, counts: make([]float64, len(m.limits))})
			}
		}
	}
	return r
}

func (e *engine) labelsOf(names, values []string) attribute.Set {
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

func (d *dimension) overflow(l labels) labels {
	for i := d.ours; i < len(l); i++ {
		if l[i] != "" {
			l[i] = semconv.Overflow
		}
	}
	return l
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
	// series has one for each of the quantity's names that is served.
	series []series
	labels attribute.Set
}

type series struct {
	*Metric
	// limits are the metric's, close at hand. The counts of a histogram's buckets are floats
	// because samples have weights.
	limits, counts []float64
	lastBucket     int
	// exemplars has the latest for each bucket, once there is one.
	exemplars []exemplar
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
	for i := range c.series {
		s := &c.series[i]
		s.counts[s.bucket(v)] += count
	}
}

// bucket searches from the last sample's bucket, since the next is seldom far off.
func (s *series) bucket(v float64) int {
	i, limits := s.lastBucket, s.limits
	for v > limits[i] {
		i++
	}
	for i > 0 && v <= limits[i-1] {
		i--
	}
	s.lastBucket = i
	return i
}

func (c *cell) exemplify(x exemplar) {
	for i := range c.series {
		c.series[i].exemplify(x)
	}
}

func (s *series) exemplify(x exemplar) {
	if x.span == (spans.Ref{}) {
		return
	}
	if s.exemplars == nil {
		s.exemplars = make([]exemplar, len(s.counts))
	}
	if old := &s.exemplars[s.bucket(float64(x.value))]; !x.at.Before(old.at) {
		*old = x
	}
}

func (c *cell) absorb(other *cell) {
	for i := range c.series {
		s := &c.series[i]
		if s.Kind == Gauge {
			c.value = 0
		}
		for bucket, count := range other.series[i].counts {
			s.counts[bucket] += count
		}
		for _, x := range other.series[i].exemplars {
			s.exemplify(x)
		}
	}
	c.add(other.value)
}
