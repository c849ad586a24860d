package connector

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/spans"
)

// A decoder keeps its buffers and its records from span to span.
type decoder struct {
	attrs   []attribute.KeyValue
	lists   []spans.ListAttribute
	items   []attribute.Value
	request spans.Request
	step    spans.Step
}

// decode leaves out the span's events, which no metric needs.
func (d *decoder) decode(span ptrace.Span) (spans.Record, error) {
	if !spans.Decodable(span.Name()) {
		return nil, nil
	}
	d.attrs, d.lists, d.items = d.attrs[:0], d.lists[:0], d.items[:0]
	for key, value := range span.Attributes().All() {
		if value.Type() != pcommon.ValueTypeSlice {
			d.attrs = append(d.attrs, attribute.KeyValue{Key: attribute.Key(key)})
			setValue(&d.attrs[len(d.attrs)-1].Value, value)
			continue
		}
		first := len(d.items)
		for _, item := range value.Slice().All() {
			d.items = append(d.items, attribute.Value{})
			setValue(&d.items[len(d.items)-1], item)
		}
		d.lists = append(d.lists, spans.ListAttribute{Key: attribute.Key(key), Items: d.items[first:]})
	}
	return spans.DecodeInto(&spans.Span{
		Ref:  spans.Ref{TraceID: trace.TraceID(span.TraceID()), SpanID: trace.SpanID(span.SpanID())},
		Name: span.Name(), TraceState: span.TraceState().AsRaw(), Attributes: d.attrs, Lists: d.lists,
		Start: span.StartTimestamp().AsTime(), End: span.EndTimestamp().AsTime(),
	}, &d.request, &d.step)
}

// setValue converts the types that records use, and leaves any other empty.
func setValue(to *attribute.Value, v pcommon.Value) {
	switch v.Type() {
	case pcommon.ValueTypeStr:
		*to = attribute.StringValue(v.Str())
	case pcommon.ValueTypeInt:
		*to = attribute.Int64Value(v.Int())
	case pcommon.ValueTypeDouble:
		*to = attribute.Float64Value(v.Double())
	case pcommon.ValueTypeBool:
		*to = attribute.BoolValue(v.Bool())
	}
}
