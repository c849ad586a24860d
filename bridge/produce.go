package bridge

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// Produce returns a snapshot of every series, as one scope whose metrics are
// sorted by name. All are cumulative and of float64. The error is always nil.
// It makes the bridge a metric producer of the OpenTelemetry SDK.
func (b *Bridge) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	b.askEngines()
	b.copies.mu.Lock()
	defer b.copies.mu.Unlock()
	b.mu.Lock()
	engines := slices.Clone(b.engines.members)
	b.mu.Unlock()
	slices.SortFunc(engines, func(x, y *member[*engine]) int { return slices.Compare(x.labels[:], y.labels[:]) })

	out := snapshot{
		bridge: b, now: time.Now(), families: make(map[*Metric]*family, len(b.metrics)),
		cacheConfigs: map[attribute.Distinct]bool{}, adapters: map[int]adapterUse{},
	}
	for _, m := range engines {
		out.addEngine(m.value)
	}
	for _, maxAdapters := range slices.Sorted(maps.Keys(out.adapters)) {
		out.addAdapters(maxAdapters)
	}
	out.addEngine(b.health)

	metrics := make([]metricdata.Metrics, 0, len(out.families))
	for m, f := range out.families {
		metrics = append(metrics, metricdata.Metrics{Name: m.Name, Description: m.Help, Unit: m.Unit, Data: f.data(m.Kind)})
	}
	slices.SortFunc(metrics, func(x, y metricdata.Metrics) int { return strings.Compare(x.Name, y.Name) })
	return []metricdata.ScopeMetrics{{Scope: instrumentation.Scope{Name: semconv.ScopeName}, Metrics: metrics}}, nil
}

type snapshot struct {
	bridge       *Bridge
	now          time.Time
	families     map[*Metric]*family
	cacheConfigs map[attribute.Distinct]bool
	// adapters is keyed by the max_lora label.
	adapters map[int]adapterUse
}

// addEngine holds the lock only to copy the engine's series.
func (out *snapshot) addEngine(e *engine) {
	b, c := out.bridge, &out.bridge.copies
	c.series, c.counts, c.exemplars = c.series[:0], c.counts[:0], c.exemplars[:0]
	b.mu.Lock()
	facts, adapters := e.facts, out.adapters[e.maxAdapters]
	e.sumRuns(&adapters)
	if e != b.health {
		c.addRow(reported.dimension, e.row, facts.behindProxy())
	}
	for d, rows := range e.rows {
		for _, m := range rows.members {
			c.addRow(d, m.value, facts.behindProxy())
		}
	}
	b.mu.Unlock()

	tokenBounds := len(semconv.TokenBuckets(min(facts.maxModelLen, math.MaxInt32)))
	for i := range c.series {
		s := &c.series[i]
		if s.Kind == Histogram && s.Buckets == nil {
			// The buckets past the context length go to the last, unbounded one.
			for _, count := range s.counts[tokenBounds+1:] {
				s.counts[tokenBounds] += count
			}
			s.counts = s.counts[:tokenBounds+1]
		}
		out.add(s, e.created)
	}
	out.addCacheConfig(e.key[1], facts.cacheConfig)
	if facts.maxAdapters > 0 {
		out.adapters[facts.maxAdapters] = adapters
	}
}

// copies is the room for one engine's series. It is kept from one read to the next, since an
// allocation under the bridge's lock could hold up the engines for a turn of the garbage collector.
type copies struct {
	mu        sync.Mutex
	series    []copied
	counts    []float64
	exemplars []exemplar
}

type copied struct {
	series
	labels attribute.Set
	value  float64
}

func (c *copies) addRow(d *dimension, r row, behindProxy bool) {
	for _, q := range d.quantities {
		cell := r.of(q)
		if !cell.fed && (!q.zeroInside || !q.zeroOutside && behindProxy) {
			continue
		}
		for _, s := range cell.series {
			s.counts, s.exemplars = copyTo(&c.counts, s.counts), copyTo(&c.exemplars, s.exemplars)
			c.series = append(c.series, copied{s, cell.labels, cell.value / s.scale()})
		}
	}
}

func copyTo[T any](room *[]T, values []T) []T {
	*room = append(*room, values...)
	return (*room)[len(*room)-len(values):]
}

// A family has the points of one metric, in one of its lists.
type family struct {
	numbers    []metricdata.DataPoint[float64]
	histograms []metricdata.HistogramDataPoint[float64]
}

func (out *snapshot) add(s *copied, start time.Time) {
	f := out.families[s.Metric]
	if f == nil {
		f = new(family)
		out.families[s.Metric] = f
	}
	if s.Kind == Histogram {
		f.histograms = append(f.histograms, s.histogramPoint(start, out.now))
	} else {
		f.numbers = append(f.numbers, metricdata.DataPoint[float64]{Attributes: s.labels, StartTime: start, Time: out.now, Value: s.value})
	}
}

func (f *family) data(kind Kind) metricdata.Aggregation {
	switch kind {
	case Counter:
		return metricdata.Sum[float64]{DataPoints: f.numbers, Temporality: metricdata.CumulativeTemporality, IsMonotonic: true}
	case Gauge:
		return metricdata.Gauge[float64]{DataPoints: f.numbers}
	default:
		return metricdata.Histogram[float64]{DataPoints: f.histograms, Temporality: metricdata.CumulativeTemporality}
	}
}

func (s *copied) histogramPoint(start, now time.Time) metricdata.HistogramDataPoint[float64] {
	point := metricdata.HistogramDataPoint[float64]{
		Attributes: s.labels, StartTime: start, Time: now, Sum: s.value,
		Bounds: slices.Clone(s.bounds()[:len(s.counts)-1]), BucketCounts: make([]uint64, len(s.counts)),
	}
	for i, weighted := range s.counts {
		// Each bucket is rounded alone, so that none ever goes down.
		point.BucketCounts[i] = uint64(math.Round(weighted))
		point.Count += point.BucketCounts[i]
	}
	for i := range s.exemplars {
		if x := &s.exemplars[i]; x.span != (spans.Ref{}) {
			span := x.span // The next engine's exemplars overwrite x.
			point.Exemplars = append(point.Exemplars, metricdata.Exemplar[float64]{
				Time: x.at, Value: float64(x.value) / s.scale(), TraceID: span.TraceID[:], SpanID: span.SpanID[:],
			})
		}
	}
	return point
}
