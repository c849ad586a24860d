package stores

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
)

// searchTempo finds the ids of traces, but not their spans.
func (s *Store) searchTempo(ctx context.Context, q query) (found []hit, err error) {
	reply, err := s.get(ctx, "/api/search", url.Values{
		"q": {traceQL(q)}, "limit": {strconv.Itoa(q.limit)},
		"start": {fmt.Sprint(q.since.Unix())}, "end": {fmt.Sprint(q.until.Unix() + 1)},
	})
	if err != nil {
		return nil, err
	}
	// Tempo leaves out a list that is empty.
	if !reply.Get("traces").IsArray() && !reply.Get("metrics").IsObject() {
		return nil, s.isNot(Tempo)
	}
	for _, trace := range reply.Get("traces").Array() {
		id := trace.Get("traceID").Str
		if !traceID.MatchString(id) {
			return nil, s.isNot(Tempo)
		}
		found = append(found, hit{id: id})
	}
	return found, nil
}

// traceQL writes a query in Tempo's language. Its strings are quoted as Go's are, and
// an attribute that is a list equals each of its items.
func traceQL(q query) string {
	text := fmt.Sprintf("{ name = %q", q.span)
	for _, kv := range q.equal {
		value := kv.Value.AsInterface()
		if kv.Value.Type() == attribute.STRINGSLICE {
			value = kv.Value.AsStringSlice()[0]
		}
		text += fmt.Sprintf(" && span.%s = %#v", kv.Key, value)
	}
	if q.tenant != "" {
		text += fmt.Sprintf(" && span.%s = %q", semconv.Tenant, q.tenant)
	}
	if q.idPattern != "" {
		text += fmt.Sprintf(" && (span.%s =~ %q || span.%s =~ %[2]q)", semconv.RequestID, q.idPattern, semconv.Aliases)
	}
	return text + " }"
}
