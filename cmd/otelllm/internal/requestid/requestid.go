// Package requestid says which requests a person means by an id.
package requestid

import (
	"regexp"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/spans"
)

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

// Exact tests whether a request has an id: its own, an alias, its parent's or its trace's.
func Exact(id string) func(*spans.Request) bool {
	typed := strings.TrimSpace(id)
	return func(r *spans.Request) bool {
		return has(r, func(own string) bool { return own == id || own == typed }) || sameTrace(r, typed)
	}
}

// Pattern matches an id with whatever an engine may have added to it.
func Pattern(id string) string {
	return AddedPrefix + regexp.QuoteMeta(strings.TrimSpace(id)) + AddedSuffix
}

// Extended tests whether any id of a request matches [Pattern].
func Extended(id string) func(*spans.Request) bool {
	// An id that is not UTF-8 does not compile, and is no id that was added to.
	pattern, err := regexp.Compile(Pattern(id))
	usable := err == nil && strings.TrimSpace(id) != ""
	return func(r *spans.Request) bool { return usable && has(r, pattern.MatchString) }
}

func has(r *spans.Request, wanted func(id string) bool) bool {
	return r.ID != "" && wanted(r.ID) || r.ParentID != "" && wanted(r.ParentID) || slices.ContainsFunc(r.Aliases, wanted)
}

// sameTrace allows for stores that drop an id's leading zeros.
func sameTrace(r *spans.Request, id string) bool {
	trace := r.Span.TraceID
	return trace.IsValid() && strings.EqualFold(strings.TrimLeft(trace.String(), "0"), strings.TrimLeft(id, "0"))
}
