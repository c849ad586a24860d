// Package pdataspan decodes records from spans in the Collector's data model.
package pdataspan

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/spans"
)

// A Decoder reuses its buffers from span to span, so it serves one goroutine at
// a time. The zero value is ready.
type Decoder struct {
	// Events brings in the spans' events, which explanations need and metrics
	// do not.
	Events bool
	// Reuse lets each call overwrite the record of the call before.
	Reuse bool

	decoder spans.Decoder
	span    spans.Span
	// attrs holds the span's attributes, followed by those of its events.
	attrs  []attribute.KeyValue
	ints   []int64
	floats []float64
	texts  []string
}

// Decode is [spans.Decode] for a pdata span: the record is nil if the span
// holds none.
func (d *Decoder) Decode(span ptrace.Span) (spans.Record, error) {
	if !spans.Decodable(span.Name()) {
		return nil, nil
	}
	d.attrs = d.attrs[:0]
	d.span = spans.Span{
		Ref:        spans.Ref{TraceID: trace.TraceID(span.TraceID()), SpanID: trace.SpanID(span.SpanID())},
		Name:       span.Name(),
		Start:      span.StartTimestamp().AsTime(),
		End:        span.EndTimestamp().AsTime(),
		Attributes: d.attributes(span.Attributes()),
		TraceState: span.TraceState().AsRaw(),
		Events:     d.span.Events[:0],
	}
	if d.Events {
		for _, event := range span.Events().All() {
			d.span.Events = append(d.span.Events, spans.Event{
				Name:       event.Name(),
				Time:       event.Timestamp().AsTime(),
				Attributes: d.attributes(event.Attributes()),
			})
		}
	}
	if d.Reuse {
		return d.decoder.Decode(&d.span)
	}
	return spans.Decode(&d.span)
}

// attributes converts the types that records use. Any other becomes the empty
// value, which is an error only under one of our keys.
func (d *Decoder) attributes(from pcommon.Map) []attribute.KeyValue {
	next := len(d.attrs)
	d.attrs = slices.Grow(d.attrs, from.Len())[:next+from.Len()]
	converted := d.attrs[next:]
	for key, v := range from.All() {
		// In place, since copying these 64 bytes about costs more than the rest.
		to := &d.attrs[next]
		next++
		to.Key = attribute.Key(key)
		switch v.Type() {
		case pcommon.ValueTypeInt:
			to.Value = attribute.Int64Value(v.Int())
		case pcommon.ValueTypeDouble:
			to.Value = attribute.Float64Value(v.Double())
		case pcommon.ValueTypeStr:
			to.Value = attribute.StringValue(v.Str())
		case pcommon.ValueTypeBool:
			to.Value = attribute.BoolValue(v.Bool())
		case pcommon.ValueTypeSlice:
			to.Value = d.list(v.Slice())
		default:
			to.Value = attribute.Value{}
		}
	}
	return converted
}

func (d *Decoder) list(items pcommon.Slice) attribute.Value {
	d.ints, d.floats, d.texts = d.ints[:0], d.floats[:0], d.texts[:0]
	for _, item := range items.All() {
		switch item.Type() {
		case pcommon.ValueTypeInt:
			d.ints = append(d.ints, item.Int())
		case pcommon.ValueTypeDouble:
			d.floats = append(d.floats, item.Double())
		case pcommon.ValueTypeStr:
			d.texts = append(d.texts, item.Str())
		}
	}
	switch items.Len() {
	case len(d.ints):
		return attribute.Int64SliceValue(d.ints)
	case len(d.floats):
		return attribute.Float64SliceValue(d.floats)
	case len(d.texts):
		return attribute.StringSliceValue(d.texts)
	default:
		return attribute.Value{}
	}
}
