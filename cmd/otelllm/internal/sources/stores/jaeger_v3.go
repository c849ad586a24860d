package stores

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/otel/attribute"
)

// findV3 searches a Jaeger that serves only its documented API. Releases differ in
// what they call the limit, and older ones ignore attributes, which are therefore
// checked here too.
func (s *Store) findV3(ctx context.Context, service string, q query, search jaegerSearch) (found []hit, err error) {
	limit := strconv.Itoa(q.limit)
	if len(q.equal) > 0 {
		limit = strconv.Itoa(maxRequests)
	}
	values := url.Values{
		"query.service_name": {service}, "query.operation_name": {q.span}, "query.num_traces": {limit}, "query.search_depth": {limit},
		"query.start_time_min": {search.from.UTC().Format(time.RFC3339Nano)}, "query.start_time_max": {search.to.UTC().Format(time.RFC3339Nano)},
	}
	if search.least > 0 {
		values.Set("query.duration_min", search.least.String())
	}
	if len(search.tags) > 0 {
		tags, _ := json.Marshal(search.tags) // Text cannot fail.
		values.Set("query.attributes", string(tags))
	}
	reply, err := s.get(ctx, "/api/v3/traces", values)
	if errors.Is(err, errNotFound) {
		return nil, nil // That is how this API says that nothing matches.
	}
	seen := map[string]bool{}
	for _, span := range reply.Get("result.resourceSpans.#.scopeSpans.#.spans|@flatten:{\"deep\":true}").Array() {
		id := span.Get("traceId").Str
		differs := slices.ContainsFunc(q.equal, func(kv attribute.KeyValue) bool { return !hasAttribute(span, kv) })
		if span.Get("name").Str == q.span && !differs && !seen[id] && traceID.MatchString(id) {
			seen[id], found = true, append(found, hit{id: id})
		}
	}
	return found, err
}

// hasAttribute reports whether a span in OTLP's JSON has a string, a number, or a
// list that holds the one string of kv's.
func hasAttribute(span gjson.Result, kv attribute.KeyValue) bool {
	value := span.Get(`attributes.#(key=="` + string(kv.Key) + `").value`)
	if kv.Value.Type() == attribute.STRINGSLICE {
		return slices.ContainsFunc(value.Get("arrayValue.values.#.stringValue").Array(), func(item gjson.Result) bool {
			return item.Str == kv.Value.AsStringSlice()[0]
		})
	}
	return value.Get("*Value").String() == kv.Value.String()
}
