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
	for _, scope := range snapshot {
		scopeMetrics := resourceMetrics.ScopeMetrics().AppendEmpty()
		scopeMetrics.Scope().SetName(scope.Scope.Name)
		for _, m := range scope.Metrics {
			putMetric(scopeMetrics.Metrics().AppendEmpty(), m, collectorID)
		}
	}
	return out
}

func putMetric(to pmetric.Metric, from metricdata.Metrics, collectorID string) {
	identify := func(point dataPoint, labels attribute.Set, start, now time.Time) {
		point.SetStartTimestamp(pcommon.NewTimestampFromTime(start))
		point.SetTimestamp(pcommon.NewTimestampFromTime(now))
		putAll(point.Attributes(), labels)
		if collectorID != "" {
			point.Attributes().PutStr(collectorAttribute, collectorID)
		}
	}
	putNumbers := func(to pmetric.NumberDataPointSlice, from []metricdata.DataPoint[float64]) {
		for _, p := range from {
			point := to.AppendEmpty()
			identify(point, p.Attributes, p.StartTime, p.Time)
			point.SetDoubleValue(p.Value)
		}
	}
	to.SetName(from.Name)
	to.SetDescription(from.Description)
	to.SetUnit(from.Unit)
	switch data := from.Data.(type) {
	case metricdata.Gauge[float64]:
		putNumbers(to.SetEmptyGauge().DataPoints(), data.DataPoints)
	case metricdata.Sum[float64]:
		to.SetEmptySum().SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
		to.Sum().SetIsMonotonic(data.IsMonotonic)
		putNumbers(to.Sum().DataPoints(), data.DataPoints)
	case metricdata.Histogram[float64]:
		to.SetEmptyHistogram().SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
		for _, p := range data.DataPoints {
			point := to.Histogram().DataPoints().AppendEmpty()
			identify(point, p.Attributes, p.StartTime, p.Time)
			putBuckets(point, &p)
		}
	}
}

func putBuckets(to pmetric.HistogramDataPoint, from *metricdata.HistogramDataPoint[float64]) {
	to.SetCount(from.Count)
	to.SetSum(from.Sum)
	to.ExplicitBounds().FromRaw(from.Bounds)
	to.BucketCounts().FromRaw(from.BucketCounts)
	for _, x := range from.Exemplars {
		exemplar := to.Exemplars().AppendEmpty()
		exemplar.SetTimestamp(pcommon.NewTimestampFromTime(x.Time))
		exemplar.SetDoubleValue(x.Value)
		exemplar.SetTraceID(pcommon.TraceID(x.TraceID))
		exemplar.SetSpanID(pcommon.SpanID(x.SpanID))
	}
}

type dataPoint interface {
	Attributes() pcommon.Map
	SetStartTimestamp(pcommon.Timestamp)
	SetTimestamp(pcommon.Timestamp)
}

func putAll(to pcommon.Map, labels attribute.Set) {
	to.EnsureCapacity(labels.Len() + 1)
	for _, label := range labels.ToSlice() {
		_ = to.PutEmpty(string(label.Key)).FromRaw(label.Value.AsInterface()) // strings and booleans cannot fail
	}
}
