package recorder

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/spans"
)

// A query says which records a reader wants. The zero query wants all.
type query struct {
	spans.Period
	request string
}

// parseQuery counts a duration back from now.
func parseQuery(values url.Values, now time.Time) (q query, err error) {
	q.request = values.Get(recorderwire.Request)
	for name, into := range map[string]*time.Time{recorderwire.Since: &q.Start, recorderwire.Until: &q.End} {
		if !values.Has(name) {
			continue
		}
		*into, err = time.Parse(time.RFC3339, values.Get(name))
		if err != nil {
			return q, fmt.Errorf("%s must be a time such as 2026-01-31T14:05:00Z", name)
		}
	}
	if values.Has(recorderwire.Last) {
		last, err := time.ParseDuration(values.Get(recorderwire.Last))
		if err != nil || last < 0 {
			return q, errors.New(recorderwire.Last + " must be a duration such as 90s")
		}
		q.Start = spans.Later(q.Start, now.Add(-last))
	}
	return q, nil
}

func (q *query) wants(record spans.Record) bool {
	_, start, end := spans.Extent(record)
	r, isRequest := record.(*spans.Request)
	if isRequest && r.Ended.IsZero() {
		end = q.Start // It is under way at any later time.
	}
	return q.Overlaps(start, end) && (q.request == "" || isRequest && q.names(r))
}

func (q *query) names(r *spans.Request) bool {
	has := func(id string) bool { return strings.Contains(id, q.request) }
	// Some trace stores drop an id's leading zeros, but a shorter text is no trace's id.
	const shortestTraceID = 16
	return has(r.ID) || has(r.ParentID) || slices.ContainsFunc(r.Aliases, has) ||
		len(q.request) >= shortestTraceID && strings.HasSuffix(r.Span.TraceID.String(), strings.ToLower(q.request))
}
