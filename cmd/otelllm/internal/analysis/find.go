package analysis

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/otelllm/otelllm-go/spans"
)

// Engines put these before and after the id that a client knows: a sequence's
// number and the kind of request, and then a prompt's number or a random tag. Each
// ends or begins with a separator, so r12 never finds r120. The patterns mean the
// same in Go and in JavaScript.
const (
	AddedPrefix = `^(\d+_)?([a-z]+[-_])?`
	AddedSuffix = `([-_:#](\d{1,8}|[0-9a-f]{8}))*$`
)

// IDs returns every id of a request but that of its trace.
func IDs(r *spans.Request) []string {
	return slices.DeleteFunc(append([]string{r.ID, r.ParentID}, r.Aliases...), func(id string) bool { return id == "" })
}

// Find narrows runs to the requests that have an id: their own, an alias, their
// parent's or their trace's. If none has, it tries "slowest", and then ids to which
// an engine has added something.
func Find(runs []*Run, id string) ([]*Run, error) {
	typed := strings.TrimSpace(id)
	exact := func(r *spans.Request) bool {
		ids := IDs(r)
		return slices.Contains(ids, id) || slices.Contains(ids, typed) || sameTrace(r, typed)
	}
	if found := narrow(runs, exact); len(found) > 0 {
		return found, nil
	}
	if strings.EqualFold(typed, "slowest") {
		return slowest(runs)
	}
	// An id that is not UTF-8 does not compile, and is no id that was added to.
	if extended, err := regexp.Compile(AddedPrefix + regexp.QuoteMeta(typed) + AddedSuffix); err == nil && typed != "" {
		if found := narrow(runs, func(r *spans.Request) bool { return slices.ContainsFunc(IDs(r), extended.MatchString) }); len(found) > 0 {
			return found, nil
		}
	}
	if slices.ContainsFunc(runs, func(r *Run) bool { return !r.sampling().Complete() }) {
		return nil, fmt.Errorf("no request has the id or trace id %q; the input was sampled, so it may have been left out", id)
	}
	return nil, fmt.Errorf("no request has the id or trace id %q", id)
}

func narrow(runs []*Run, wanted func(*spans.Request) bool) (found []*Run) {
	unwanted := func(r *spans.Request) bool { return !wanted(r) }
	for _, run := range runs {
		narrowed := *run
		narrowed.Requests = slices.DeleteFunc(slices.Clone(run.Requests), unwanted)
		narrowed.Open = slices.DeleteFunc(slices.Clone(run.Open), unwanted)
		if len(narrowed.Requests)+len(narrowed.Open) > 0 {
			found = append(found, &narrowed)
		}
	}
	return found
}

// slowest narrows runs to the request with the longest span.
func slowest(runs []*Run) ([]*Run, error) {
	var found *spans.Request
	for _, run := range runs {
		for _, r := range run.All() {
			if found == nil || Duration(r) > Duration(found) {
				found = r
			}
		}
	}
	if found == nil {
		return nil, errors.New("the input has steps, but no request")
	}
	return narrow(runs, func(r *spans.Request) bool { return r == found }), nil
}

// sameTrace allows for backends that drop an id's leading zeros.
func sameTrace(r *spans.Request, id string) bool {
	trace := r.Span.TraceID
	return trace.IsValid() && strings.EqualFold(strings.TrimLeft(trace.String(), "0"), strings.TrimLeft(id, "0"))
}
