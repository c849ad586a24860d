// Package otlpjson writes spans as OTLP JSON. That is not protobuf's JSON, since ids are in
// hex and enums are numbers, and the one library that writes it is the Collector's.
package otlpjson

import (
	"encoding/base64"
	"encoding/hex"
	"strconv"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/otelllm/otelllm-go/internal/text/jsonappend"
)

// AppendLine appends an export request, and a newline.
func AppendLine(b []byte, batch []*tracepb.ResourceSpans) []byte {
	w := &writer{append(b, '{')}
	list(w, "resourceSpans", batch, (*writer).resourceSpans)
	return jsonappend.Close(w.b, "}\n")
}

// A writer adds members to an object, and leaves out those that are empty.
type writer struct{ b []byte }

func (w *writer) resourceSpans(r *tracepb.ResourceSpans) {
	w.object("resource", func() { w.attributes(r.GetResource().GetAttributes(), r.GetResource().GetDroppedAttributesCount()) })
	list(w, "scopeSpans", r.ScopeSpans, func(w *writer, s *tracepb.ScopeSpans) {
		w.object("scope", func() {
			w.text("name", s.GetScope().GetName())
			w.text("version", s.GetScope().GetVersion())
			w.attributes(s.GetScope().GetAttributes(), s.GetScope().GetDroppedAttributesCount())
		})
		list(w, "spans", s.Spans, (*writer).span)
		w.text("schemaUrl", s.SchemaUrl)
	})
	w.text("schemaUrl", r.SchemaUrl)
}

func (w *writer) span(s *tracepb.Span) {
	w.id("traceId", s.TraceId)
	w.id("spanId", s.SpanId)
	w.text("traceState", s.TraceState)
	w.id("parentSpanId", s.ParentSpanId)
	w.number("flags", s.Flags)
	w.text("name", s.Name)
	w.number("kind", uint32(s.Kind))
	w.time("startTimeUnixNano", s.StartTimeUnixNano)
	w.time("endTimeUnixNano", s.EndTimeUnixNano)
	w.attributes(s.Attributes, s.DroppedAttributesCount)
	list(w, "events", s.Events, func(w *writer, e *tracepb.Span_Event) {
		w.time("timeUnixNano", e.TimeUnixNano)
		w.text("name", e.Name)
		w.attributes(e.Attributes, e.DroppedAttributesCount)
	})
	w.number("droppedEventsCount", s.DroppedEventsCount)
	list(w, "links", s.Links, func(w *writer, l *tracepb.Span_Link) {
		w.id("traceId", l.TraceId)
		w.id("spanId", l.SpanId)
		w.text("traceState", l.TraceState)
		w.attributes(l.Attributes, l.DroppedAttributesCount)
		w.number("flags", l.Flags)
	})
	w.number("droppedLinksCount", s.DroppedLinksCount)
	w.object("status", func() {
		w.text("message", s.GetStatus().GetMessage())
		w.number("code", uint32(s.GetStatus().GetCode()))
	})
}

func (w *writer) attributes(attrs []*commonpb.KeyValue, dropped uint32) {
	list(w, "attributes", attrs, (*writer).attribute)
	w.number("droppedAttributesCount", dropped)
}

func (w *writer) attribute(kv *commonpb.KeyValue) {
	w.text("key", kv.Key)
	w.object("value", func() { w.value(kv.Value) })
}

func (w *writer) value(value *commonpb.AnyValue) {
	switch v := value.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		w.b = jsonappend.String(w.name("stringValue"), v.StringValue)
	case *commonpb.AnyValue_IntValue:
		w.b = jsonappend.Int(w.name("intValue"), v.IntValue)
	case *commonpb.AnyValue_DoubleValue:
		w.b = jsonappend.Float(w.name("doubleValue"), v.DoubleValue)
	case *commonpb.AnyValue_BoolValue:
		w.b = strconv.AppendBool(w.name("boolValue"), v.BoolValue)
	case *commonpb.AnyValue_BytesValue:
		w.b = jsonappend.String(w.name("bytesValue"), base64.StdEncoding.EncodeToString(v.BytesValue))
	case *commonpb.AnyValue_ArrayValue:
		w.object("arrayValue", func() { list(w, "values", v.ArrayValue.GetValues(), (*writer).value) })
	case *commonpb.AnyValue_KvlistValue:
		w.object("kvlistValue", func() { list(w, "values", v.KvlistValue.GetValues(), (*writer).attribute) })
	}
}

func (w *writer) name(name string) []byte {
	return append(append(append(w.b, '"'), name...), `":`...)
}

func (w *writer) text(name, s string) {
	if s != "" {
		w.b = append(jsonappend.String(w.name(name), s), ',')
	}
}

func (w *writer) id(name string, id []byte) {
	if len(id) > 0 {
		w.b = append(hex.AppendEncode(append(w.name(name), '"'), id), `",`...)
	}
}

func (w *writer) number(name string, n uint32) {
	if n != 0 {
		w.b = append(strconv.AppendUint(w.name(name), uint64(n), 10), ',')
	}
}

func (w *writer) time(name string, nanos uint64) {
	w.b = append(jsonappend.Int(w.name(name), int64(nanos)), ',')
}

func (w *writer) object(name string, members func()) {
	w.b = append(w.name(name), '{')
	members()
	w.b = jsonappend.Close(w.b, "},")
}

func list[T any](w *writer, name string, items []T, members func(*writer, T)) {
	if len(items) == 0 {
		return
	}
	w.b = append(w.name(name), '[')
	for _, item := range items {
		w.b = append(w.b, '{')
		members(w, item)
		w.b = jsonappend.Close(w.b, "},")
	}
	w.b = jsonappend.Close(w.b, "],")
}
