package tracefile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-faster/jx"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// parseSpan reads a span in OTLP's form or in Jaeger's, and adds its record if it holds one.
func (p *parser) parseSpan(resource Resource) {
	s := &p.span
	*s = spans.Span{Attributes: s.Attributes[:0], Lists: s.Lists[:0], Events: s.Events[:0]}
	p.eventAttributes, p.items = p.eventAttributes[:0], p.items[:0]
	var traceID, spanID, duration []byte
	var process string
	p.object(func(key []byte) {
		if s.Name == semconv.SpanQueue || s.Name == semconv.SpanPrefill || s.Name == semconv.SpanDecode {
			return // Most spans are these, and none holds a record.
		}
		switch string(key) {
		case "traceId", "trace_id", "traceID":
			traceID = p.scalar()
		case "spanId", "span_id", "spanID":
			spanID = p.scalar()
		case "traceState", "trace_state":
			s.TraceState = p.text()
		case "name", "operationName":
			s.Name = p.text()
		case "startTimeUnixNano", "start_time_unix_nano":
			s.Start = p.time(time.Nanosecond)
		case "endTimeUnixNano", "end_time_unix_nano":
			s.End = p.time(time.Nanosecond)
		case "attributes", "tags":
			p.attributes(&s.Attributes, &s.Lists)
		case "events", "logs":
			p.array(p.event)
		case "startTime":
			s.Start = p.time(time.Microsecond)
		case "duration":
			duration = p.scalar()
		case "processID":
			process = p.text()
		case "process":
			resource = p.resource(Resource{})
		}
	})
	if p.err != nil || s.Name == "" && s.Start.IsZero() {
		return
	}
	p.known = true
	p.spans++
	if s.Name != semconv.SpanLoss && find(s.Attributes, semconv.EngineRun).Key == "" {
		return
	}
	// Jaeger keeps these in other places.
	if micros, ok := integer(duration); ok {
		s.End = s.Start.Add(time.Duration(micros) * time.Microsecond)
		s.TraceState = find(s.Attributes, "w3c.tracestate").Value.AsString()
	}
	traceOK, spanOK := parseID(s.TraceID[:], traceID), parseID(s.SpanID[:], spanID)
	record, err := p.decode()
	if err != nil {
		p.fail(lostSpan, err)
		return
	}
	if !traceOK || !spanOK {
		p.fail(lostField, s.Malformed(errors.New("an id is neither hex nor base64")))
	}
	p.entries = append(p.entries, entry{Entry{Record: record, Resource: resource}, s.Ref, process})
}

func (p *parser) decode() (spans.Record, error) {
	s := &p.span
	switch {
	case s.Name == semconv.SpanLoss:
	case !spans.Decodable(s.Name):
		return nil, fmt.Errorf("span %s is from otelllm, but has been renamed to %+q", s.SpanID, bounded.Text(s.Name))
	case s.Start.IsZero() || s.End.IsZero():
		return nil, s.Malformed(errors.New("its start or end is missing, or is not a time"))
	}
	record, leftOut, err := spans.Salvage(s)
	if record == nil {
		return nil, cmp.Or(err, s.Malformed(fmt.Errorf("attribute %s is not text", semconv.EngineRun)))
	}
	for _, err := range leftOut {
		p.fail(lostField, err)
	}
	if request, ok := record.(*spans.Request); ok {
		estimateCauses(request)
	}
	return record, nil
}

func (p *parser) event() {
	var event spans.Event
	first := len(p.eventAttributes)
	p.object(func(key []byte) {
		switch string(key) {
		case "name":
			event.Name = p.text()
		case "timeUnixNano", "time_unix_nano":
			event.Time = p.time(time.Nanosecond)
		case "timestamp":
			event.Time = p.time(time.Microsecond)
		case "attributes", "fields":
			p.attributes(&p.eventAttributes, new([]spans.ListAttribute))
		}
	})
	event.Attributes = slices.Clip(p.eventAttributes[first:])
	if event.Name == "" {
		event.Name = find(event.Attributes, "event").Value.AsString() // Jaeger's place for the name
	}
	p.span.Events = append(p.span.Events, event)
}

func find(attrs []attribute.KeyValue, key attribute.Key) attribute.KeyValue {
	for i := range attrs {
		if attrs[i].Key == key {
			return attrs[i]
		}
	}
	return attribute.KeyValue{}
}

// attributes appends a list of OTLP's attributes or of Jaeger's tags.
func (p *parser) attributes(plain *[]attribute.KeyValue, lists *[]spans.ListAttribute) {
	p.array(func() {
		var name attribute.Key
		var kind, text []byte
		first := len(p.items)
		p.object(func(key []byte) {
			switch {
			case string(key) == "key":
				name = attribute.Key(p.text())
			case string(key) == "type":
				kind = p.scalar()
			case string(key) == "value" && p.json.Next() == jx.Object:
				kind, text = p.anyValue()
			case string(key) == "value":
				text = p.scalar()
			}
		})
		if isList(kind) {
			*lists = append(*lists, spans.ListAttribute{Key: name, Items: p.items[first:]})
		} else {
			*plain = append(*plain, attribute.KeyValue{Key: name, Value: p.value(kind, text)})
		}
	})
}

// anyValue returns the name of a value's type, and its text. It adds a list's items to the parser's.
func (p *parser) anyValue() (kind, text []byte) {
	p.object(func(key []byte) {
		kind = key
		if !isList(kind) {
			text = p.scalar()
			return
		}
		p.object(func([]byte) {
			p.array(func() {
				var item attribute.Value
				p.object(func(kind []byte) { item = p.value(kind, p.scalar()) })
				p.items = append(p.items, item)
			})
		})
	})
	return kind, text
}

func isList(kind []byte) bool { return string(kind) == "arrayValue" || string(kind) == "array_value" }

// value takes OTLP's name of a type, or Jaeger's. A type that no record uses leaves the value
// empty, which is a fault only under one of our keys.
func (p *parser) value(kind, text []byte) attribute.Value {
	switch string(kind) {
	case "stringValue", "string_value", "string":
		return attribute.StringValue(string(text))
	case "intValue", "int_value", "int64":
		if n, ok := integer(text); ok {
			return attribute.Int64Value(n)
		}
	case "doubleValue", "double_value", "float64":
		if f, err := strconv.ParseFloat(string(text), 64); err == nil {
			return attribute.Float64Value(f)
		}
	case "boolValue", "bool_value", "bool":
		if b, err := strconv.ParseBool(string(text)); err == nil {
			return attribute.BoolValue(b)
		}
	}
	return attribute.Value{}
}
