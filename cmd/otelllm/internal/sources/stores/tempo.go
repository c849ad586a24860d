package stores

import (
	"context"
	"fmt"
	"net/url"

	"github.com/otelllm/otelllm-go/semconv"
)

// searchTempo finds the ids of traces, but not their spans.
func (s *Store) searchTempo(ctx context.Context, q query) (found []hit, err error) {
	// TraceQL's strings are quoted as Go's are, and an attribute that is a list equals each of its items.
	traceQL := fmt.Sprintf("name = %q", q.span)
	for key, value := range q.equal {
		traceQL += fmt.Sprintf(" && span.%s = %#v", key, value)
	}
	if q.idPattern != "" {
		traceQL += fmt.Sprintf(" && (span.%s =~ %q || span.%s =~ %[2]q)", semconv.RequestID, q.idPattern, semconv.Aliases)
	}
	reply, err := s.get(ctx, "/api/search", url.Values{
		"q": {"{ " + traceQL + " }"}, "limit": {fmt.Sprint(q.limit)}, "start": {fmt.Sprint(q.since.Unix())}, "end": {fmt.Sprint(q.until.Unix() + 1)},
	})
	// Tempo leaves out a list that is empty.
	if err == nil && !reply.Get("traces").IsArray() && !reply.Get("metrics").IsObject() {
		return nil, s.misanswered()
	}
	for _, id := range reply.Get("traces.#.traceID").Array() {
		if !traceID.MatchString(id.Str) {
			return nil, s.misanswered()
		}
		found = append(found, hit{id: id.Str})
	}
	return found, err
}
