package connector

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/spans"
)

// decode leaves out the span's events, which no metric needs.
func decode(decoder *spans.Decoder, span ptrace.Span) (spans.Record, error) {
	if !spans.Decodable(span.Name()) {
		return nil, nil
	}
	return decoder.DecodeFrom(&spans.Span{
		Ref:  spans.Ref{TraceID: trace.TraceID(span.TraceID()), SpanID: trace.SpanID(span.SpanID())},
		Name: span.Name(), TraceState: span.TraceState().AsRaw(),
		Start: span.StartTimestamp().AsTime(), End: span.EndTimestamp().AsTime(),
	}, func(to *spans.Reader) {
		for key, value := range span.Attributes().All() {
			if value.Type() != pcommon.ValueTypeSlice {
				to.Set(attribute.Key(key), toValue(value))
				continue
			}
			list := value.Slice()
			to.SetList(attribute.Key(key), list.Len(), func(i int) attribute.Value { return toValue(list.At(i)) })
		}
	})
}

// toValue converts the types that records use, and leaves any other empty.
func toValue(v pcommon.Value) attribute.Value {
	switch v.Type() {
	case pcommon.ValueTypeStr:
		return attribute.StringValue(v.Str())
	case pcommon.ValueTypeInt:
		return attribute.Int64Value(v.Int())
	case pcommon.ValueTypeDouble:
		return attribute.Float64Value(v.Double())
	case pcommon.ValueTypeBool:
		return attribute.BoolValue(v.Bool())
	default:
		return attribute.Value{}
	}
}
