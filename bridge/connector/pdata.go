package connector

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// collectorAttribute is on every point, as the span metrics connector has it. Two
// Collectors that share a replica's spans would otherwise write the same series,
// and few backends look at the resource to tell series apart.
const collectorAttribute = "collector.instance.id"

// toPdata converts a bridge's snapshot, which is all cumulative and of float64.
func toPdata(snapshot []metricdata.ScopeMetrics, resource attribute.Set, collectorID string) pmetric.Metrics {
	out := pmetric.NewMetrics()
	resourceMetrics := out.ResourceMetrics().AppendEmpty()
	putAll(resourceMetrics.Resource().Attributes(), resource)
	convert := converter{collectorID}
	for _, scope := range snapshot {
		scopeMetrics := resourceMetrics.ScopeMetrics().AppendEmpty()
		scopeMetrics.Scope().SetName(scope.Scope.Name)
		for _, m := range scope.Metrics {
			convert.metric(m, scopeMetrics.Metrics().AppendEmpty())
		}
	}
	return out
}

type converter struct {
	collectorID string
}

func (c converter) metric(from metricdata.Metrics, to pmetric.Metric) {
	to.SetName(from.Name)
	to.SetDescription(from.Description)
	to.SetUnit(from.Unit)
	switch data := from.Data.(type) {
	case metricdata.Gauge[float64]:
		c.numbers(data.DataPoints, to.SetEmptyGauge().DataPoints())
	case metricdata.Sum[float64]:
		sum := to.SetEmptySum()
		sum.SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
		sum.SetIsMonotonic(data.IsMonotonic)
		c.numbers(data.DataPoints, sum.DataPoints())
	case metricdata.Histogram[float64]:
		histogram := to.SetEmptyHistogram()
		histogram.SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
		c.histograms(data.DataPoints, histogram.DataPoints())
	}
}

func (c converter) numbers(from []metricdata.DataPoint[float64], to pmetric.NumberDataPointSlice) {
	for _, p := range from {
		point := to.AppendEmpty()
		c.identify(point, p.Attributes, p.StartTime, p.Time)
		point.SetDoubleValue(p.Value)
	}
}

func (c converter) histograms(from []metricdata.HistogramDataPoint[float64], to pmetric.HistogramDataPointSlice) {
	for _, p := range from {
		point := to.AppendEmpty()
		c.identify(point, p.Attributes, p.StartTime, p.Time)
		point.SetCount(p.Count)
		point.SetSum(p.Sum)
		point.ExplicitBounds().FromRaw(p.Bounds)
		point.BucketCounts().FromRaw(p.BucketCounts)
		for _, x := range p.Exemplars {
			exemplar := point.Exemplars().AppendEmpty()
			exemplar.SetTimestamp(pcommon.NewTimestampFromTime(x.Time))
			exemplar.SetDoubleValue(x.Value)
			exemplar.SetTraceID(pcommon.TraceID(x.TraceID))
			exemplar.SetSpanID(pcommon.SpanID(x.SpanID))
		}
	}
}

type dataPoint interface {
	Attributes() pcommon.Map
	SetStartTimestamp(pcommon.Timestamp)
	SetTimestamp(pcommon.Timestamp)
}

func (c converter) identify(point dataPoint, labels attribute.Set, start, now time.Time) {
	point.SetStartTimestamp(pcommon.NewTimestampFromTime(start))
	point.SetTimestamp(pcommon.NewTimestampFromTime(now))
	putAll(point.Attributes(), labels)
	if c.collectorID != "" {
		point.Attributes().PutStr(collectorAttribute, c.collectorID)
	}
}

func putAll(to pcommon.Map, labels attribute.Set) {
	to.EnsureCapacity(labels.Len() + 1)
	for _, label := range labels.ToSlice() {
		_ = to.PutEmpty(string(label.Key)).FromRaw(label.Value.AsInterface()) // strings and booleans cannot fail
	}
}
