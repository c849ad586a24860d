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

// A sieve applies a filter, and remembers enough to say why nothing passed.
type sieve struct {
	Filter
	first, last                  time.Time
	inRange, ofTenant, ofSession bool
}

func (s *sieve) passes(record spans.Record) bool {
	switch r := record.(type) {
	case *spans.Request:
		end := r.Ended
		if end.IsZero() {
			end = time.Now()
		}
		passes := s.overlaps(r.Arrived, end) && (s.Tenant == "" || r.Tenant == s.Tenant)
		s.ofTenant = s.ofTenant || passes
		passes = passes && (s.Session == "" || r.Session == s.Session || r.Span.TraceID.String() == s.Session)
		s.ofSession = s.ofSession || passes
		return passes
	case *spans.Step:
		return s.overlaps(r.Start, r.End) && s.Session == ""
	case *spans.Loss:
		return s.overlaps(r.Start, r.End)
	default:
		return true
	}
}

func (s *sieve) overlaps(start, end time.Time) bool {
	if s.first.IsZero() || start.Before(s.first) {
		s.first = start
	}
	if end.After(s.last) {
		s.last = end
	}
	overlaps := (s.Since.IsZero() || !end.Before(s.Since)) && (s.Until.IsZero() || !start.After(s.Until))
	s.inRange = s.inRange || overlaps
	return overlaps
}

func (s *sieve) whyEmpty() error {
	switch {
	case s.first.IsZero():
		return nil
	case !s.inRange:
		return Nothing(fmt.Sprintf("nothing was under way%s; the input runs from %s to %s", s.Period(), human.Time(s.first), human.Time(s.last)))
	case s.Tenant != "" && !s.ofTenant:
		return fmt.Errorf("no request%s has the tenant %q", s.Period(), s.Tenant)
	case s.Session != "" && !s.ofSession:
		return fmt.Errorf("no request%s has the session or trace id %q", s.Period(), s.Session)
	default:
		return nil
	}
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
