package bridge

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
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
	b.mu.Lock()
	engines := slices.Clone(b.engines.members)
	b.mu.Unlock()
	slices.SortFunc(engines, func(x, y *member[*engine]) int { return slices.Compare(x.labels[:], y.labels[:]) })

	out := snapshot{
		bridge: b, now: time.Now(), metrics: map[string]*metricdata.Metrics{},
		cacheConfigs: map[attribute.Distinct]bool{}, adapters: map[int]adapterUse{},
	}
	for _, m := range engines {
		out.addEngine(m.value)
	}
	for _, maxAdapters := range slices.Sorted(maps.Keys(out.adapters)) {
		out.addAdapters(maxAdapters)
	}
	out.addEngine(b.health)

	scope := metricdata.ScopeMetrics{Scope: instrumentation.Scope{Name: semconv.ScopeName}}
	for _, name := range slices.Sorted(maps.Keys(out.metrics)) {
		scope.Metrics = append(scope.Metrics, *out.metrics[name])
	}
	return []metricdata.ScopeMetrics{scope}, nil
}

type snapshot struct {
	bridge       *Bridge
	now          time.Time
	metrics      map[string]*metricdata.Metrics
	cacheConfigs map[attribute.Distinct]bool
	// adapters is keyed by the max_lora label.
	adapters map[int]adapterUse
}

// addEngine holds the lock only to fill a copy of the engine's series.
func (out *snapshot) addEngine(live *engine) {
	b := out.bridge
	e := b.newEngine(live.key)
	b.mu.Lock()
	adapters := out.adapters[live.maxAdapters]
	live.sumRuns(&adapters)
	e.absorb(live)
	e.created, e.facts = live.created, live.facts
	b.mu.Unlock()

	if live != b.health {
		out.addRow(e, reported.dimension, labels{}, e.row)
	}
	for d, rows := range e.rows {
		for _, m := range rows.members {
			out.addRow(e, d, m.labels, m.value)
		}
	}
	out.addCacheConfig(e)
	if e.maxAdapters > 0 {
		out.adapters[e.maxAdapters] = adapters
	}
}

func (out *snapshot) addRow(e *engine, d *dimension, l labels, r row) {
	shared := e.labelsOf(d.labels, l[:])
	for _, q := range d.quantities {
		c := r.of(q)
		if !c.fed && (!q.zeroInside || !q.zeroOutside && e.behindProxy()) {
			continue
		}
		set := shared
		if own := q.metrics[0].Labels; len(own) > len(d.labels) {
			set = e.labelsOf(own, []string{cmp.Or(q.label, l[0]), l[1], l[2]})
		}
		for _, s := range c.series {
			if s.Kind == Histogram && s.Buckets == nil {
				// The buckets past the context length go to the last, unbounded one.
				tokenBounds := len(semconv.TokenBuckets(min(e.maxModelLen, math.MaxInt32)))
				for _, count := range s.counts[tokenBounds+1:] {
					s.counts[tokenBounds] += count
				}
				s.counts = s.counts[:tokenBounds+1]
			}
			out.add(&s, set, e.created, c.value/s.scale())
		}
	}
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

func (out *snapshot) add(s *series, labels attribute.Set, start time.Time, value float64) {
	m := out.metrics[s.Name]
	if m == nil {
		m = &metricdata.Metrics{Name: s.Name, Description: s.Help, Unit: s.Unit}
		out.metrics[m.Name] = m
	}
	point := metricdata.DataPoint[float64]{Attributes: labels, StartTime: start, Time: out.now, Value: value}
	switch s.Kind {
	case Counter:
		data, _ := m.Data.(metricdata.Sum[float64])
		m.Data = metricdata.Sum[float64]{
			DataPoints: append(data.DataPoints, point), Temporality: metricdata.CumulativeTemporality, IsMonotonic: true,
		}
	case Gauge:
		data, _ := m.Data.(metricdata.Gauge[float64])
		m.Data = metricdata.Gauge[float64]{DataPoints: append(data.DataPoints, point)}
	case Histogram:
		data, _ := m.Data.(metricdata.Histogram[float64])
		m.Data = metricdata.Histogram[float64]{
			DataPoints: append(data.DataPoints, s.histogramPoint(point)), Temporality: metricdata.CumulativeTemporality,
		}
	}
}

func (s *series) histogramPoint(p metricdata.DataPoint[float64]) metricdata.HistogramDataPoint[float64] {
	point := metricdata.HistogramDataPoint[float64]{
		Attributes: p.Attributes, StartTime: p.StartTime, Time: p.Time, Sum: p.Value,
		Bounds: slices.Clone(s.bounds()[:len(s.counts)-1]), BucketCounts: make([]uint64, len(s.counts)),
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
