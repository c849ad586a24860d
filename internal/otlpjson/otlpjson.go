// Package otlpjson writes spans as OTLP JSON. That is not protobuf's JSON, since ids are in
// hex and enums are numbers, and the one library that writes it is the Collector's.
package otlpjson

import (
	"encoding/base64"
	"strconv"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/otelllm/otelllm-go/internal/text/jsonappend"
)

// AppendLine appends an export request, and a newline.
func AppendLine(b []byte, batch []*tracepb.ResourceSpans) []byte {
	w := writer{&jsonappend.Writer{Bytes: append(b, '{')}}
	jsonappend.List(w.Writer, "resourceSpans", batch, w.resourceSpans)
	return append(w.Bytes, "}\n"...)
}

// A writer leaves out the members that are empty.
type writer struct{ *jsonappend.Writer }

func (w writer) resourceSpans(r *tracepb.ResourceSpans) {
	w.Object("resource", func() { w.attributes(r.GetResource()) })
	jsonappend.List(w.Writer, "scopeSpans", r.ScopeSpans, func(s *tracepb.ScopeSpans) {
		w.Object("scope", func() {
			w.text("name", s.GetScope().GetName())
			w.text("version", s.GetScope().GetVersion())
			w.attributes(s.GetScope())
		})
		jsonappend.List(w.Writer, "spans", s.Spans, w.span)
		w.text("schemaUrl", s.SchemaUrl)
	})
	w.text("schemaUrl", r.SchemaUrl)
}

func (w writer) span(s *tracepb.Span) {
	w.ID("traceId", s.TraceId)
	w.ID("spanId", s.SpanId)
	w.text("traceState", s.TraceState)
	w.ID("parentSpanId", s.ParentSpanId)
	w.number("flags", s.Flags)
	w.text("name", s.Name)
	w.number("kind", uint32(s.Kind))
	w.Int("startTimeUnixNano", int64(s.StartTimeUnixNano))
	w.Int("endTimeUnixNano", int64(s.EndTimeUnixNano))
	w.attributes(s)
	jsonappend.List(w.Writer, "events", s.Events, func(e *tracepb.Span_Event) {
		w.Int("timeUnixNano", int64(e.TimeUnixNano))
		w.text("name", e.Name)
		w.attributes(e)
	})
	w.number("droppedEventsCount", s.DroppedEventsCount)
	jsonappend.List(w.Writer, "links", s.Links, func(l *tracepb.Span_Link) {
		w.ID("traceId", l.TraceId)
		w.ID("spanId", l.SpanId)
		w.text("traceState", l.TraceState)
		w.attributes(l)
		w.number("flags", l.Flags)
	})
	w.number("droppedLinksCount", s.DroppedLinksCount)
	w.Object("status", func() {
		w.text("message", s.GetStatus().GetMessage())
		w.number("code", uint32(s.GetStatus().GetCode()))
	})
}

type attributed interface {
	GetAttributes() []*commonpb.KeyValue
	GetDroppedAttributesCount() uint32
}

func (w writer) attributes(of attributed) {
	jsonappend.List(w.Writer, "attributes", of.GetAttributes(), w.attribute)
	w.number("droppedAttributesCount", of.GetDroppedAttributesCount())
}

func (w writer) attribute(kv *commonpb.KeyValue) {
	w.text("key", kv.Key)
	w.Object("value", func() { w.value(kv.Value) })
}

func (w writer) value(value *commonpb.AnyValue) {
	switch v := value.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		w.Text("stringValue", v.StringValue)
	case *commonpb.AnyValue_IntValue:
		w.Int("intValue", v.IntValue)
	case *commonpb.AnyValue_DoubleValue:
		w.Float("doubleValue", v.DoubleValue)
	case *commonpb.AnyValue_BoolValue:
		w.Member("boolValue", strconv.FormatBool(v.BoolValue))
	case *commonpb.AnyValue_BytesValue:
		w.Text("bytesValue", base64.StdEncoding.EncodeToString(v.BytesValue))
	case *commonpb.AnyValue_ArrayValue:
		w.Object("arrayValue", func() { jsonappend.List(w.Writer, "values", v.ArrayValue.GetValues(), w.value) })
	case *commonpb.AnyValue_KvlistValue:
		w.Object("kvlistValue", func() { jsonappend.List(w.Writer, "values", v.KvlistValue.GetValues(), w.attribute) })
	}
}

func (w writer) text(name, s string) {
	if s != "" {
		w.Text(name, s)
	}
}

func (w writer) number(name string, n uint32) {
	if n != 0 {
		w.Member(name, strconv.FormatUint(uint64(n), 10))
	}
}
