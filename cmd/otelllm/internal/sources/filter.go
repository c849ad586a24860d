package sources

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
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
	passes := spans.Period{Start: s.Since, End: s.Until}.Overlaps(start, end)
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
	return strings.TrimSpace(f.Request) != "" && !IsSlowest(f.Request)
}

// Period words the range, with a space before it. It is empty if there is none.
func (f Filter) Period() string {
	var words human.Phrases
	words.If(!f.Since.IsZero(), " since %v", f.Since)
	words.If(!f.Until.IsZero(), " until %v", f.Until)
	return words.Join("")
}

// Engines put these before and after the id that a client knows: a sequence's
// number and the kind of request, and then a prompt's number or a random tag. Each
// ends or begins with a separator, so r12 never finds r120. The patterns mean the
// same in Go, JavaScript and TraceQL.
const (
	AddedPrefix = `^(\d+_)?([a-z]+[-_])?`
	AddedSuffix = `([-_:#](\d{1,8}|[0-9a-f]{8}))*$`
)

// IsSlowest reports whether id asks for the slowest request, should none have it.
func IsSlowest(id string) bool { return strings.EqualFold(strings.TrimSpace(id), "slowest") }

// HasID tests whether a request has an id: its own, an alias, its parent's or its trace's.
func HasID(id string) func(*spans.Request) bool {
	typed := strings.TrimSpace(id)
	return func(r *spans.Request) bool {
		return anyID(r, func(own string) bool { return own == id || own == typed }) || sameTrace(r, typed)
	}
}

// IDPattern matches an id with whatever an engine may have added to it.
func IDPattern(id string) string {
	return AddedPrefix + regexp.QuoteMeta(strings.TrimSpace(id)) + AddedSuffix
}

// HasExtendedID tests whether any id of a request matches [IDPattern].
func HasExtendedID(id string) func(*spans.Request) bool {
	// An id that is not UTF-8 does not compile, and is no id that was added to.
	pattern, err := regexp.Compile(IDPattern(id))
	usable := err == nil && strings.TrimSpace(id) != ""
	return func(r *spans.Request) bool { return usable && anyID(r, pattern.MatchString) }
}

func anyID(r *spans.Request, wanted func(id string) bool) bool {
	return r.ID != "" && wanted(r.ID) || r.ParentID != "" && wanted(r.ParentID) || slices.ContainsFunc(r.Aliases, wanted)
}

// sameTrace allows for stores that drop an id's leading zeros.
func sameTrace(r *spans.Request, id string) bool {
	trace := r.Span.TraceID
	return trace.IsValid() && strings.EqualFold(strings.TrimLeft(trace.String(), "0"), strings.TrimLeft(id, "0"))
}
