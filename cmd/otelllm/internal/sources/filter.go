package sources

import (
	"fmt"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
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

// An Extent is the time from the first start of some records to their last end.
type Extent struct{ First, Last time.Time }

// Add takes in a record's.
func (e *Extent) Add(start, end time.Time) {
	if e.First.IsZero() || start.Before(e.First) {
		e.First = start
	}
	if end.After(e.Last) {
		e.Last = end
	}
}

// A sieve applies a filter, and remembers enough to say why nothing passed.
type sieve struct {
	Filter
	Extent
	inRange, ofTenant, ofSession bool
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
	s.Add(start, end)
	passes := !end.Before(s.Since) && (s.Until.IsZero() || !start.After(s.Until))
	s.inRange = s.inRange || passes
	if !isRequest {
		_, isLoss := record.(*spans.Loss)
		return passes && (isLoss || s.Session == "")
	}
	passes = passes && (s.Tenant == "" || r.Tenant == s.Tenant)
	s.ofTenant = s.ofTenant || passes
	passes = passes && (s.Session == "" || r.Session == s.Session || r.Span.TraceID.String() == s.Session)
	s.ofSession = s.ofSession || passes
	return passes
}

func (s *sieve) whyEmpty() error {
	switch {
	case s.First.IsZero():
	case !s.inRange:
		return Nothing(fmt.Sprintf("nothing was under way%s; the input runs from %s to %s", s.Period(), human.Time(s.First), human.Time(s.Last)))
	case s.Tenant != "" && !s.ofTenant:
		return fmt.Errorf("no request%s has the tenant %q", s.Period(), s.Tenant)
	case s.Session != "" && !s.ofSession:
		return fmt.Errorf("no request%s has the session or trace id %q", s.Period(), s.Session)
	}
	return nil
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
