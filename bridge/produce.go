package bridge

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

var _ sdkmetric.Producer = (*Bridge)(nil)

// Produce returns a snapshot of every series, as one scope whose metrics are
// sorted by name. All are cumulative and of float64. The error is always nil.
func (b *Bridge) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	b.mu.RLock()
	engines := slices.Collect(maps.Values(b.engines))
	b.mu.RUnlock()
	slices.SortFunc(engines, func(x, y *engine) int {
		return cmp.Or(cmp.Compare(x.key.model, y.key.model), cmp.Compare(x.key.name, y.key.name))
	})

	out := snapshot{now: time.Now(), metrics: make(map[string]*metricdata.Metrics)}
	info := infoSeries{adapters: make(map[int]*adapterUse)}
	for _, e := range engines {
		var cacheConfig map[string]string
		copied := e.copy(func() {
			e.sumRuns()
			cacheConfig = e.cacheConfig
			info.addAdapters(e)
		})
		out.add(copied, e.created)
		info.addCacheConfig(e.key.name, cacheConfig)
	}
	out.add(info.series(b), b.health.created)
	out.add(b.health.copy(func() {}), b.health.created)

	scope := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: semconv.ScopeName}}
	for _, name := range slices.Sorted(maps.Keys(out.metrics)) {
		scope.Metrics = append(scope.Metrics, *out.metrics[name])
	}
	return []metricdata.ScopeMetrics{scope}, nil
}

// copy returns the table's series as of one moment, at which it first calls also.
// The room for them is made first: an allocation under the lock could hold up
// the engine for a turn of the garbage collector.
func (t *table) copy(also func()) []series {
	t.mu.Lock()
	live, removals, maxModelLen := t.series, t.removals, t.maxModelLen
	t.mu.Unlock()
	tokenBounds := len(semconv.TokenBuckets(min(maxModelLen, math.MaxInt32)))
	copied := make([]series, len(live))
	for i, s := range live {
		copied[i] = series{metric: s.metric, labels: s.labels, bounds: s.bounds, counts: make([]float64, len(s.counts))}
		if s.metric.Unit == "s" {
			copied[i].exemplars = make([]exemplar, len(s.counts))
		}
	}

	t.mu.Lock()
	if t.removals != removals { // what a removed series had counted is now in another
		t.mu.Unlock()
		return t.copy(also)
	}
	also()
	for i, s := range live {
		if t.outside && !t.inside && s.witness != nil && s.witness.value == 0 {
			copied[i].metric = nil
		}
		copied[i].value = s.value
		copy(copied[i].counts, s.counts)
		copy(copied[i].exemplars, s.exemplars)
	}
	t.mu.Unlock()

	copied = slices.DeleteFunc(copied, func(s series) bool { return s.metric == nil })
	for i := range copied {
		if m := copied[i].metric; m.Kind == semconv.Histogram && m.Buckets == nil {
			copied[i].keepBounds(tokenBounds)
		}
	}
	return copied
}

type snapshot struct {
	now     time.Time
	metrics map[string]*metricdata.Metrics
}

func (out *snapshot) add(all []series, start time.Time) {
	for i := range all {
		s := &all[i]
		m := out.metrics[s.metric.Name]
		if m == nil {
			m = &metricdata.Metrics{Name: s.metric.Name, Description: s.metric.Help, Unit: s.metric.Unit}
			out.metrics[m.Name] = m
		}
		point := metricdata.DataPoint[float64]{Attributes: s.labels, StartTime: start, Time: out.now, Value: s.value / s.scale()}
		switch s.metric.Kind {
		case semconv.Counter:
			data, _ := m.Data.(metricdata.Sum[float64])
			m.Data = metricdata.Sum[float64]{
				DataPoints: append(data.DataPoints, point), Temporality: metricdata.CumulativeTemporality, IsMonotonic: true,
			}
		case semconv.Gauge:
			data, _ := m.Data.(metricdata.Gauge[float64])
			m.Data = metricdata.Gauge[float64]{DataPoints: append(data.DataPoints, point)}
		case semconv.Histogram:
			data, _ := m.Data.(metricdata.Histogram[float64])
			m.Data = metricdata.Histogram[float64]{
				DataPoints: append(data.DataPoints, s.histogramPoint(point)), Temporality: metricdata.CumulativeTemporality,
			}
		}
	}
}

func (s *series) histogramPoint(p metricdata.DataPoint[float64]) metricdata.HistogramDataPoint[float64] {
	point := metricdata.HistogramDataPoint[float64]{
		Attributes: p.Attributes, StartTime: p.StartTime, Time: p.Time, Sum: p.Value,
		Bounds: slices.Clone(s.bounds), BucketCounts: make([]uint64, len(s.counts)),
	}
	for i, weighted := range s.counts {
		// Each bucket is rounded alone, so that none ever goes down.
		point.BucketCounts[i] = uint64(math.Round(weighted))
		point.Count += point.BucketCounts[i]
	}
	for i := range s.exemplars {
		if x := &s.exemplars[i]; x.span != (spans.Ref{}) {
			point.Exemplars = append(point.Exemplars, metricdata.Exemplar[float64]{
				Time: x.at, Value: float64(x.value) / s.scale(), TraceID: x.span.TraceID[:], SpanID: x.span.SpanID[:],
			})
		}
	}
	return point
}
