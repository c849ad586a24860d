package sources

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/requestid"
	"github.com/otelllm/otelllm-go/spans"
)

// A Filter says which records are wanted. The zero value wants all.
type Filter struct {
	// Since and Until leave the requests and steps that were under way at some
	// time between them. Either may be zero.
	Since, Until time.Time
	// Tenant leaves that tenant's requests. Steps serve all tenants, so they stay.
	Tenant string
	// Session leaves the requests of a session or a trace, and no step.
	Session string
	// Request is the id that a person asked about. It is for a source that
	// searches, and leaves out nothing: other requests may be the cause.
	Request string
}

// A sieve applies a filter, and remembers enough to say why nothing passed.
type sieve struct {
	Filter
	// all covers every record.
	all                 spans.Period
	inRange, anyRequest bool
}

func (s *sieve) passes(record spans.Record) bool {
	if _, isEngine := record.(*spans.Engine); isEngine {
		return true
	}
	_, start, end := spans.Extent(record)
	r, isRequest := record.(*spans.Request)
	if isRequest && r.Ended.IsZero() {
		end = time.Now()
	}
	s.all.Cover(start, end)
	passes := !end.Before(s.Since) && (s.Until.IsZero() || !start.After(s.Until))
	s.inRange = s.inRange || passes
	if !isRequest {
		_, isLoss := record.(*spans.Loss)
		return passes && (isLoss || s.Session == "")
	}
	passes = passes && (s.Tenant == "" || r.Tenant == s.Tenant) && (s.Session == "" || r.Session == s.Session || r.Span.TraceID.String() == s.Session)
	s.anyRequest = s.anyRequest || passes
	return passes
}

func (s *sieve) whyEmpty() error {
	switch {
	case s.all.Start.IsZero():
	case !s.inRange:
		return Nothing(human.Sprintf("nothing was under way%v; the input runs from %v to %v", s.Period(), s.all.Start, s.all.End))
	case !s.anyRequest && s.Tenant+s.Session != "":
		s.Request = "" // It left out nothing.
		return errors.New(s.Unmet())
	}
	return nil
}

// Unmet says what a source lacks, if it has nothing that the filter wants.
func (f Filter) Unmet() string {
	var wants human.Phrases
	wants.If(f.OneRequest(), "the id or trace id %v", strconv.Quote(strings.TrimSpace(f.Request)))
	wants.If(f.Tenant != "", "the tenant %v", strconv.Quote(f.Tenant))
	wants.If(f.Session != "", "the session or trace id %v", strconv.Quote(f.Session))
	if len(wants) == 0 {
		return "nothing was under way" + f.Period()
	}
	return "no request" + f.Period() + " has " + wants.Join(" and ")
}

// OneRequest reports whether the filter has an id to search for.
func (f Filter) OneRequest() bool {
	return strings.TrimSpace(f.Request) != "" && !requestid.IsSlowest(f.Request)
}

// Period words the range, with a space before it. It is empty if there is none.
func (f Filter) Period() (words string) {
	if !f.Since.IsZero() {
		words += " since " + human.Time(f.Since)
	}
	if !f.Until.IsZero() {
		words += " until " + human.Time(f.Until)
	}
	return words
}
