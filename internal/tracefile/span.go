package tracefile

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/go-faster/jx"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// A rawSpan is a span as the JSON gave it, in OTLP's form or in Jaeger's.
type rawSpan struct {
	spans.Span
	traceID, spanID, start, end []byte
	// For Jaeger, start and duration are in microseconds, and process is an id.
	fromJaeger bool
	duration   []byte
	process    string
	// eventAttributes holds those of all events.
	eventAttributes []attribute.KeyValue
}

func (p *parser) parseSpan(d *jx.Decoder, resource Resource) error {
	s := &p.span
	*s = rawSpan{Span: spans.Span{Attributes: s.Attributes[:0], Events: s.Events[:0]}, eventAttributes: s.eventAttributes[:0]}
	err := object(d, func(d *jx.Decoder, key []byte) (err error) {
		if s.Name == semconv.SpanQueue || s.Name == semconv.SpanPrefill || s.Name == semconv.SpanDecode {
			return d.Skip() // most spans are these, and none holds a record
		}
		switch string(key) {
		case "traceId", "trace_id", "traceID":
			s.traceID, err = scalar(d)
		case "spanId", "span_id", "spanID":
			s.spanID, err = scalar(d)
		case "traceState", "trace_state":
			s.TraceState, err = p.text(d)
		case "name", "operationName":
			s.Name, err = p.text(d)
		case "startTimeUnixNano", "start_time_unix_nano":
			s.start, err = scalar(d)
		case "endTimeUnixNano", "end_time_unix_nano":
			s.end, err = scalar(d)
		case "attributes", "tags":
			s.Attributes, err = p.attributes(d, s.Attributes)
		case "events", "logs":
			err = array(d, p.event)
		case "startTime":
			s.fromJaeger = true
			s.start, err = scalar(d)
		case "duration":
			s.duration, err = scalar(d)
		case "processID":
			s.process, err = p.text(d)
		case "process":
			resource = Resource{}
			err = p.resource(d, resource)
		default:
			err = d.Skip()
		}
		return err
	})
	if err == nil && (s.Name != "" || s.start != nil) {
		p.known = true
		p.spans++
		p.addRecord(resource)
	}
	return err
}

func (p *parser) event(d *jx.Decoder) error {
	s := &p.span
	var event spans.Event
	first := len(s.eventAttributes)
	err := object(d, func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "name":
			event.Name, err = p.text(d)
		case "timeUnixNano", "time_unix_nano":
			event.Time, err = timestamp(d, time.Nanosecond)
		case "timestamp":
			event.Time, err = timestamp(d, time.Microsecond)
		case "attributes", "fields":
			s.eventAttributes, err = p.attributes(d, s.eventAttributes)
		default:
			err = d.Skip()
		}
		return err
	})
	event.Attributes = slices.Clip(s.eventAttributes[first:])
	if i := find(event.Attributes, "event"); i >= 0 && event.Name == "" {
		event.Name = event.Attributes[i].Value.AsString() // Jaeger's place for the name
	}
	s.Events = append(s.Events, event)
	return err
}

func find(attrs []attribute.KeyValue, key attribute.Key) int {
	for i := range attrs {
		if attrs[i].Key == key {
			return i
		}
	}
	return -1
}

// timestamp returns the zero time for a value that is none.
func timestamp(d *jx.Decoder, unit time.Duration) (time.Time, error) {
	text, err := scalar(d)
	return parseTime(text, unit), err
}

func parseTime(text []byte, unit time.Duration) time.Time {
	n, ok := integer(text)
	if !ok || n < 0 || n > math.MaxInt64/int64(unit) {
		return time.Time{}
	}
	return time.Unix(0, n*int64(unit)).UTC()
}

// attributes appends a list of OTLP's attributes or of Jaeger's tags.
func (p *parser) attributes(d *jx.Decoder, to []attribute.KeyValue) ([]attribute.KeyValue, error) {
	err := array(d, func(d *jx.Decoder) error {
		to = append(to, attribute.KeyValue{})
		kv := &to[len(to)-1]
		var tagType string
		var tagValue []byte
		err := object(d, func(d *jx.Decoder, key []byte) (err error) {
			switch string(key) {
			case "key":
				var name string
				name, err = p.text(d)
				kv.Key = attribute.Key(name)
			case "value":
				if d.Next() == jx.Object {
					return p.anyValue(d, &kv.Value, true)
				}
				tagValue, err = scalar(d)
			case "type":
				tagType, err = p.text(d)
			default:
				err = d.Skip()
			}
			return err
		})
		if tagValue != nil {
			kv.Value = p.value(tagType, tagValue)
		}
		return err
	})
	return to, err
}

// anyValue reads the types that records use. Any other leaves the value empty,
// which is a fault only under one of our keys.
func (p *parser) anyValue(d *jx.Decoder, v *attribute.Value, mayBeList bool) error {
	return object(d, func(d *jx.Decoder, key []byte) error {
		if mayBeList && (string(key) == "arrayValue" || string(key) == "array_value") {
			var items []attribute.Value
			err := object(d, func(d *jx.Decoder, _ []byte) error {
				return array(d, func(d *jx.Decoder) error {
					items = append(items, attribute.Value{})
					return p.anyValue(d, &items[len(items)-1], false)
				})
			})
			*v = attribute.SliceValue(items...)
			return err
		}
		text, err := scalar(d)
		*v = p.value(string(key), text)
		return err
	})
}

// value takes OTLP's name of a type, or Jaeger's.
func (p *parser) value(kind string, text []byte) attribute.Value {
	switch kind {
	case "stringValue", "string_value", "string":
		return attribute.StringValue(p.intern(text))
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

func (p *parser) text(d *jx.Decoder) (string, error) {
	text, err := scalar(d)
	return p.intern(text), err
}

func (p *parser) intern(text []byte) string {
	const maxTexts, maxLength = 4096, 64
	if s, ok := p.texts[string(text)]; ok {
		return s
	}
	s := string(text)
	if len(s) <= maxLength {
		if p.texts == nil || len(p.texts) == maxTexts {
			p.texts = map[string]string{}
		}
		p.texts[s] = s
	}
	return s
}
