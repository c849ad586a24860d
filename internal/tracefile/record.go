package tracefile

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// An entry is an Entry on its way to the reader.
type entry struct {
	Entry
	ref spans.Ref
	// process is Jaeger's id of the resource.
	process string
}

// addRecord adds the record of the span that was just parsed, if it holds one.
func (p *parser) addRecord(resource pcommon.Resource) {
	s := &p.span
	if find(s.Attributes, semconv.EngineRun) < 0 {
		return
	}
	traceOK, spanOK := parseID(s.TraceID[:], s.traceID), parseID(s.SpanID[:], s.spanID)
	if !spans.Decodable(s.Name) {
		p.fail(lostSpan, fmt.Errorf("span %s is from otelllm, but has been renamed to %+q", s.SpanID, bounded.Text(s.Name)))
		return
	}
	if s.fromJaeger {
		s.leaveJaeger()
	} else {
		s.Start, s.End = parseTime(s.start, time.Nanosecond), parseTime(s.end, time.Nanosecond)
	}
	reopen := s.closeIfOpen()
	record, leftOut, err := s.decode()
	if err != nil {
		p.fail(lostSpan, err)
		return
	}
	if request, ok := record.(*spans.Request); ok && reopen != nil {
		reopen(request)
	}
	if !traceOK || !spanOK {
		leftOut = append(leftOut, s.errorf("an id is neither hex nor base64"))
	}
	for _, err := range leftOut {
		p.fail(lostField, err)
	}
	if resource == (pcommon.Resource{}) {
		resource = pcommon.NewResource()
	}
	p.entries = append(p.entries, entry{Entry{Record: record, Resource: resource}, s.Ref, s.process})
}

func (s *rawSpan) errorf(problem string) error {
	return fmt.Errorf("%s span %s: %s", s.Name, s.SpanID, problem)
}

// leaveJaeger puts back what Jaeger keeps in other places and units.
func (s *rawSpan) leaveJaeger() {
	s.Start = parseTime(s.start, time.Microsecond)
	if micros, ok := integer(s.duration); ok {
		s.End = s.Start.Add(time.Duration(micros) * time.Microsecond)
	}
	if i := find(s.Attributes, "w3c.tracestate"); i >= 0 {
		s.TraceState = s.Attributes[i].Value.AsString()
	}
}

// badAttribute matches the error of [spans.Decode], which is the one place that
// knows what each attribute must be.
var badAttribute = regexp.MustCompile(`: attribute (\S+) (?:is a \w+, not a (\w+)$)?`)

// maxRepairs bounds the work on one span.
const maxRepairs = 64

// decode returns the span's record, without the attributes that are bad.
func (s *rawSpan) decode() (record spans.Record, leftOut []error, err error) {
	if s.Start.IsZero() || s.End.IsZero() {
		return nil, nil, s.errorf("its start or end is missing, or is not a time")
	}
	if i := find(s.Attributes, semconv.FinishReasons); i >= 0 {
		convert(&s.Attributes[i].Value, attribute.STRINGSLICE.String()) // Decode would pass over it
	}
	for range maxRepairs {
		if record, err = spans.Decode(&s.Span); record != nil {
			return record, leftOut, nil
		} else if err == nil {
			return nil, nil, s.errorf("attribute " + string(semconv.EngineRun) + " is not text")
		}
		match := badAttribute.FindStringSubmatch(err.Error())
		if match == nil {
			break
		}
		key := attribute.Key(match[1])
		if i := find(s.Attributes, key); i >= 0 && convert(&s.Attributes[i].Value, match[2]) {
			continue
		}
		if s.remove(func(kv attribute.KeyValue) bool { return kv.Key == key }) {
			leftOut = append(leftOut, err)
			continue
		}
		// A list is missing, so those that go with it must go too.
		group := match[1][:strings.LastIndex(match[1], ".")+1]
		if !strings.HasSuffix(err.Error(), "length") || !s.remove(func(kv attribute.KeyValue) bool { return isList(kv.Value) && strings.HasPrefix(string(kv.Key), group) }) {
			break
		}
		if len(leftOut) == 0 {
			leftOut = append(leftOut, err)
		}
	}
	return nil, nil, err
}

func isList(v attribute.Value) bool { return strings.HasSuffix(v.Type().String(), "SLICE") }

// remove reports whether it found any attribute to remove, on the span or its events.
func (s *rawSpan) remove(unwanted func(attribute.KeyValue) bool) (found bool) {
	from := func(attrs *[]attribute.KeyValue) {
		before := len(*attrs)
		*attrs = slices.DeleteFunc(*attrs, unwanted)
		found = found || len(*attrs) < before
	}
	from(&s.Attributes)
	for i := range s.Events {
		from(&s.Events[i].Attributes)
	}
	return found
}

// convert gives v the named type if that loses nothing, and reports whether it
// did. Trace stores keep a list as its JSON, in which 1.0 is 1.
func convert(v *attribute.Value, want string) bool {
	if want == v.Type().String() {
		return false
	}
	switch text := v.String(); want {
	case attribute.FLOAT64.String():
		return convertTo(v, text, attribute.Float64Value)
	case attribute.INT64.String():
		return convertTo(v, text, attribute.Int64Value)
	case attribute.BOOL.String():
		return convertTo(v, text, attribute.BoolValue)
	case attribute.FLOAT64SLICE.String():
		return convertTo(v, text, attribute.Float64SliceValue)
	case attribute.INT64SLICE.String():
		return convertTo(v, text, attribute.Int64SliceValue)
	case attribute.STRINGSLICE.String():
		return convertTo(v, text, attribute.StringSliceValue)
	default:
		return false
	}
}

func convertTo[T any](v *attribute.Value, text string, value func(T) attribute.Value) bool {
	var parsed *T
	if json.Unmarshal([]byte(text), &parsed) != nil || parsed == nil {
		return false
	}
	*v = value(*parsed)
	return true
}
