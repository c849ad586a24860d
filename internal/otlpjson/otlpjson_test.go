package otlpjson

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/collector/pdata/ptrace"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
)

func TestTheCollectorReadsAllThatWasWritten(t *testing.T) {
	var attrs []*commonpb.KeyValue
	var values []*commonpb.AnyValue
	for _, v := range []*commonpb.AnyValue{
		{Value: &commonpb.AnyValue_StringValue{StringValue: "a\"\\\n<é"}}, {Value: &commonpb.AnyValue_StringValue{}},
		{Value: &commonpb.AnyValue_IntValue{IntValue: math.MinInt64}}, {Value: &commonpb.AnyValue_BoolValue{}},
		{Value: &commonpb.AnyValue_DoubleValue{DoubleValue: 1e-9}}, {Value: &commonpb.AnyValue_DoubleValue{DoubleValue: math.Inf(-1)}},
		{Value: &commonpb.AnyValue_BytesValue{BytesValue: []byte{0, 255}}}, {Value: &commonpb.AnyValue_ArrayValue{ArrayValue: &commonpb.ArrayValue{}}},
	} {
		attrs, values = append(attrs, &commonpb.KeyValue{Key: "k\"", Value: v}), append(values, v)
	}
	attrs = append(attrs,
		&commonpb.KeyValue{Key: "list", Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_ArrayValue{ArrayValue: &commonpb.ArrayValue{Values: values}}}},
		&commonpb.KeyValue{Key: "map", Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_KvlistValue{KvlistValue: &commonpb.KeyValueList{Values: attrs[:2]}}}})
	traceID, spanID := []byte("0123456789abcdef"), []byte("01234567")
	want := &tracepb.TracesData{ResourceSpans: []*tracepb.ResourceSpans{{
		Resource: &resourcepb.Resource{Attributes: attrs, DroppedAttributesCount: 1}, SchemaUrl: "r",
		ScopeSpans: []*tracepb.ScopeSpans{{
			Scope: &commonpb.InstrumentationScope{Name: "n", Version: "v", Attributes: attrs}, SchemaUrl: "s",
			Spans: []*tracepb.Span{{
				TraceId: traceID, SpanId: spanID, ParentSpanId: spanID, TraceState: "ot=th:0", Flags: 257, Name: "step", Kind: 2,
				StartTimeUnixNano: 1, EndTimeUnixNano: 2, Attributes: attrs, DroppedAttributesCount: 2, DroppedEventsCount: 3, DroppedLinksCount: 4,
				Events: []*tracepb.Span_Event{{TimeUnixNano: 1, Name: "e", Attributes: attrs, DroppedAttributesCount: 5}},
				Links:  []*tracepb.Span_Link{{TraceId: traceID, SpanId: spanID, TraceState: "a=b", Attributes: attrs, Flags: 1}},
				Status: &tracepb.Status{Message: "m", Code: 2},
			}},
		}},
	}}}
	line := AppendLine(nil, want.ResourceSpans)
	traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line)
	if err != nil {
		t.Fatalf("%v in %s", err, line)
	}
	wire, _ := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
	got := new(tracepb.TracesData)
	if err := proto.Unmarshal(wire, got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("(-written +read):\n%s", diff)
	}
}
