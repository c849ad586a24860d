package bridge

import (
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// A series is one metric with one set of labels.
//
// Times are kept in nanoseconds. Sums of whole numbers are exact in a float64,
// so they do not depend on the order of the samples.
type series struct {
	// value is a counter's or gauge's value, or a histogram's sum.
	value float64
	// limits are a histogram's bounds in the unit kept, and counts has one more
	// entry. They are floats because samples have weights.
	limits, counts []float64
	lastBucket     int
	// exemplars has the latest for each bucket, once there is one.
	exemplars []exemplar

	metric *semconv.Metric
	labels attribute.Set
	bounds []float64
	// witness is set on a series that a proxy cannot always measure. Behind one, the
	// series is served only once the witness has left zero.
	witness *series
}

type exemplar struct {
	span  spans.Ref
	value time.Duration
	at    time.Time
}

// allTokenBounds are counted for every engine, whose context length only says how
// many are served. So an engine can restart with another length, and lose nothing.
var allTokenBounds = semconv.TokenBuckets(math.MaxInt32)

func newSeries(m *semconv.Metric, labels attribute.Set) *series {
	s := &series{metric: m, labels: labels}
	if m.Kind != semconv.Histogram {
		return s
	}
	if s.bounds = m.Buckets; s.bounds == nil {
		s.bounds = allTokenBounds
	}
	s.limits, s.counts = s.bounds, make([]float64, len(s.bounds)+1)
	if s.scale() != 1 {
		s.limits = make([]float64, len(s.bounds))
		for i, bound := range s.bounds {
			s.limits[i] = math.Round(bound * s.scale())
		}
	}
	return s
}

// keepBounds adds the buckets past the first n bounds to the last, unbounded one.
func (s *series) keepBounds(n int) {
	for _, count := range s.counts[n+1:] {
		s.counts[n] += count
	}
	s.bounds, s.counts = s.bounds[:n], s.counts[:n+1]
}

// scale is the number of units kept in one unit served.
func (s *series) scale() float64 {
	if s.metric.Unit == "s" {
		return float64(time.Second)
	}
	return 1
}

// bucket searches from the last sample's bucket, since the next is seldom far off.
func (s *series) bucket(v float64) int {
	i, limits := s.lastBucket, s.limits
	for i < len(limits) && v > limits[i] {
		i++
	}
	for i > 0 && v <= limits[i-1] {
		i--
	}
	s.lastBucket = i
	return i
}

// An instrument is one quantity, in each vocabulary that is served and has a
// name for it. So a rule is written once, and an unserved name costs nothing.
type instrument []*series

func (in instrument) add(v float64) {
	for _, s := range in {
		s.value += v
	}
}

// count adds n events of weight w. Most steps have none of most kinds.
func (in instrument) count(n int, w float64) {
	if n != 0 {
		in.add(float64(n) * w)
	}
}

// merge adds what another instrument of the same family has counted.
func (in instrument) merge(other instrument) {
	for i, s := range in {
		s.value += other[i].value
		for bucket, count := range other[i].counts {
			s.counts[bucket] += count
		}
	}
}

// vouchFor makes the instrument the witness of itself and of others.
func (in instrument) vouchFor(others ...instrument) {
	for _, s := range slices.Concat(append(others, in)...) {
		s.witness = s
		if len(in) > 0 {
			s.witness = in[0]
		}
	}
}

func (in instrument) set(v float64) {
	for _, s := range in {
		s.value = v
	}
}

// observe adds a sample that stands for weight of them.
func (in instrument) observe(v, weight float64) { in.observeGroup(v, v*weight, weight) }

// observeGroup adds count samples that share the bucket of v.
func (in instrument) observeGroup(v, sum, count float64) {
	for _, s := range in {
		s.counts[s.bucket(v)] += count
		s.value += sum
	}
}

func (in instrument) exemplify(x exemplar) {
	for _, s := range in {
		if s.exemplars == nil {
			s.exemplars = make([]exemplar, len(s.counts))
		}
		if old := &s.exemplars[s.bucket(float64(x.value))]; !x.at.Before(old.at) {
			*old = x
		}
	}
}
