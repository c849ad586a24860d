package tracefile

import (
	"cmp"
	"fmt"
	"time"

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
func (p *parser) addRecord(resource Resource) {
	s := &p.span
	isLoss := s.Name == semconv.SpanLoss
	if !isLoss && find(s.Attributes, semconv.EngineRun) < 0 {
		return
	}
	traceOK, spanOK := parseID(s.TraceID[:], s.traceID), parseID(s.SpanID[:], s.spanID)
	if !isLoss && !spans.Decodable(s.Name) {
		p.fail(lostSpan, fmt.Errorf("span %s is from otelllm, but has been renamed to %+q", s.SpanID, bounded.Text(s.Name)))
		return
	}
	if s.fromJaeger {
		s.leaveJaeger()
	} else {
		s.Start, s.End = parseTime(s.start, time.Nanosecond), parseTime(s.end, time.Nanosecond)
	}
	if !isLoss && (s.Start.IsZero() || s.End.IsZero()) {
		p.fail(lostSpan, s.errorf("its start or end is missing, or is not a time"))
		return
	}
	record, leftOut, err := spans.Salvage(&s.Span)
	if record == nil {
		p.fail(lostSpan, cmp.Or(err, s.errorf("attribute "+string(semconv.EngineRun)+" is not text")))
		return
	}
	if !traceOK || !spanOK {
		leftOut = append(leftOut, s.errorf("an id is neither hex nor base64"))
	}
	for _, err := range leftOut {
		p.fail(lostField, err)
	}
	if request, ok := record.(*spans.Request); ok {
		estimateCauses(request)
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
