package bridge

import (
	"context"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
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
		bridge: b, now: time.Now(), numbers: map[*Metric][]number{}, histograms: map[*Metric][]histogram{},
		cacheConfigs: map[attribute.Distinct]bool{}, adapters: map[int]adapterUse{},
	}
	for _, m := range engines {
		out.addEngine(m.value)
	}
	for _, maxAdapters := range slices.Sorted(maps.Keys(out.adapters)) {
		out.addAdapters(maxAdapters)
	}
	out.addEngine(b.health)
	return []metricdata.ScopeMetrics{{Scope: instrumentation.Scope{Name: semconv.ScopeName}, Metrics: out.metrics()}}, nil
}

type (
	number    = metricdata.DataPoint[float64]
	histogram = metricdata.HistogramDataPoint[float64]
)

type snapshot struct {
	bridge       *Bridge
	now          time.Time
	numbers      map[*Metric][]number
	histograms   map[*Metric][]histogram
	cacheConfigs map[attribute.Distinct]bool
	// adapters is keyed by the max_lora label.
	adapters map[int]adapterUse
}

// addEngine holds the lock only to copy the engine's cells.
func (out *snapshot) addEngine(e *engine) {
	b, c := out.bridge, &out.bridge.copies
	c.cells, c.counts, c.exemplars = c.cells[:0], c.counts[:0], c.exemplars[:0]
	b.mu.Lock()
	facts, adapters := e.facts, out.adapters[e.maxAdapters]
	e.sumRuns(&adapters)
	c.add(e.row, facts.behindProxy())
	for _, rows := range e.rows {
		for _, m := range rows.members {
			c.add(m.value, facts.behindProxy())
		}
	}
	b.mu.Unlock()

	for i := range c.cells {
		out.add(&c.cells[i], e.created, facts.maxModelLen)
	}
	out.addCacheConfig(e.key[1], facts.cacheConfig)
	if facts.maxAdapters > 0 {
		out.adapters[facts.maxAdapters] = adapters
	}
}

// copies is the room for one engine's cells. It is kept from one read to the next, since an
// allocation under the bridge's lock could hold up the engines for a turn of the garbage collector.
type copies struct {
	mu        sync.Mutex
	cells     []cell
	counts    []float64
	exemplars []exemplar
}

func (c *copies) add(r row, behindProxy bool) {
	for _, cell := range r {
		if q := cell.quantity; cell.fed || q.zeroOutside || q.zeroInside && !behindProxy {
			cell.counts, cell.exemplars = copyTo(&c.counts, cell.counts), copyTo(&c.exemplars, cell.exemplars)
			c.cells = append(c.cells, cell)
		}
	}
}

func copyTo[T any](room *[]T, values []T) []T {
	*room = append(*room, values...)
	return (*room)[len(*room)-len(values):]
}

// add gives a cell a point under each of its quantity's names.
func (out *snapshot) add(c *cell, start time.Time, maxModelLen int) {
	for _, m := range c.quantity.metrics {
		switch value := c.value / m.scale(); {
		case !out.bridge.serves(m):
		case m.Kind == Histogram:
			point := histogram{Attributes: c.labels, StartTime: start, Time: out.now, Sum: value, Bounds: out.bridge.bounds(m, maxModelLen)}
			c.fold(&point, m)
			out.histograms[m] = append(out.histograms[m], point)
		default:
			out.numbers[m] = append(out.numbers[m], number{Attributes: c.labels, StartTime: start, Time: out.now, Value: value})
		}
	}
}

// fold sums the cell's buckets into the wider ones of a point.
func (c *cell) fold(point *histogram, m *Metric) {
	point.BucketCounts = make([]uint64, len(point.Bounds)+1)
	own := 0
	for i := range point.BucketCounts {
		weighted, latest := 0.0, exemplar{}
		for ; own < len(c.limits) && (i == len(point.Bounds) || c.limits[own] <= m.limit(point.Bounds[i])); own++ {
			weighted += c.counts[own]
			if len(c.exemplars) > 0 && c.exemplars[own].at.After(latest.at) {
				latest = c.exemplars[own]
			}
		}
		// Each bucket is rounded alone, so that none ever goes down.
		point.BucketCounts[i] = uint64(math.Round(weighted))
		point.Count += point.BucketCounts[i]
		if latest.span != (spans.Ref{}) {
			span := latest.span // so that only a bucket with an exemplar allocates
			point.Exemplars = append(point.Exemplars, metricdata.Exemplar[float64]{
				Time: latest.at, Value: float64(latest.value) / m.scale(), TraceID: span.TraceID[:], SpanID: span.SpanID[:],
			})
		}
	}
}

func (out *snapshot) metrics() (all []metricdata.Metrics) {
	for _, m := range catalogue {
		var data metricdata.Aggregation
		switch numbers, histograms := out.numbers[m], out.histograms[m]; {
		case histograms != nil:
			data = metricdata.Histogram[float64]{DataPoints: histograms, Temporality: metricdata.CumulativeTemporality}
		case numbers == nil:
			continue
		case m.Kind == Counter:
			data = metricdata.Sum[float64]{DataPoints: numbers, Temporality: metricdata.CumulativeTemporality, IsMonotonic: true}
		default:
			data = metricdata.Gauge[float64]{DataPoints: numbers}
		}
		all = append(all, metricdata.Metrics{Name: m.Name, Description: m.Help, Unit: m.Unit, Data: data})
	}
	slices.SortFunc(all, func(x, y metricdata.Metrics) int { return strings.Compare(x.Name, y.Name) })
	return all
}

// A setting whose name is no label name would spoil the whole series.
var labelName = regexp.MustCompile(`^_?[a-zA-Z][a-zA-Z0-9_]*$`)

// addCacheConfig merges the engines that would write the same series, since that has no model label.
func (out *snapshot) addCacheConfig(engine string, config map[string]string) {
	var settings []attribute.KeyValue
	for name, value := range config {
		if labelName.MatchString(name) {
			settings = append(settings, attribute.String(name, bounded.Text(value)))
		}
	}
	set := attribute.NewSet(append(settings, attribute.String(semconv.LabelEngine, engine))...)
	if len(config) > 0 && !out.cacheConfigs[set.Equivalent()] {
		out.cacheConfigs[set.Equivalent()] = true
		out.add(&cell{quantity: cacheInfo, labels: set, value: 1}, out.bridge.health.created, 0)
	}
}

// adapterUse is that of the engines which have the same limit on adapters. Its series has no
// label that could tell them apart.
type adapterUse struct {
	running, waiting []string
	changed          float64
}

func (out *snapshot) addAdapters(maxAdapters int) {
	join := func(names []string) string {
		slices.Sort(names)
		names = slices.Compact(names)
		if limit := out.bridge.maxLabelValues; len(names) > limit {
			names = append(names[:limit], semconv.Overflow)
		}
		return strings.Join(names, ",")
	}
	use := out.adapters[maxAdapters]
	set := attribute.NewSet(
		attribute.String("max_lora", strconv.Itoa(maxAdapters)),
		attribute.String("running_lora_adapters", join(use.running)),
		attribute.String("waiting_lora_adapters", join(use.waiting)),
	)
	out.add(&cell{quantity: adapterInfo, labels: set, value: use.changed}, out.bridge.health.created, 0)
}
