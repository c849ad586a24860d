package stores

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/otelllm/otelllm-go/semconv"
)

// longestSpan bounds how long before a range a span is looked for that lasts into it.
const longestSpan = time.Hour

// searchJaeger asks each service that has requests or steps, since a search needs a service.
func (s *Store) searchJaeger(ctx context.Context, q query) (found []hit, err error) {
	if s.services == nil {
		if err := s.findServices(ctx); err != nil {
			return nil, err
		}
	}
	for _, service := range s.services {
		for _, part := range byStart(q) {
			part.limit -= len(found)
			hits, err := s.find(ctx, service, part)
			found = append(found, hits...)
			if err != nil || len(found) >= q.limit {
				return found, err
			}
		}
	}
	return found, nil
}

// byStart cuts a query into Jaeger's, which go by when a span began, and so must also look
// before the range.
func byStart(q query) []query {
	if q.names() {
		// Few spans have an id, so those that ended too soon do not use up the limit.
		q.since = q.since.Add(-longestSpan)
		return []query{q}
	}
	// The earlier a span began, the longer it must be to last into the range. These
	// searches have no tenant, since some of Jaeger's databases refuse tags with a duration.
	parts := []query{q}
	for least, most := time.Duration(0), time.Second; least < longestSpan; least, most = most, 8*most {
		parts = append(parts, query{span: q.span, since: q.since.Add(-min(most, longestSpan)), until: q.since.Add(-least), least: least, limit: q.limit})
	}
	return parts
}

// tags writes a query's attributes as Jaeger keeps them: each as text, and a list as its JSON.
func tags(q query) string {
	texts := map[string]string{}
	for key, value := range q.equal {
		texts[string(key)] = fmt.Sprint(value)
		if key == semconv.Aliases {
			texts[string(key)] = key.StringSlice([]string{fmt.Sprint(value)}).Value.String()
		}
	}
	encoded, _ := json.Marshal(texts) // Text cannot fail.
	return string(encoded)
}

// find prefers the API of Jaeger's UI, which takes tags in every release that has it.
func (s *Store) find(ctx context.Context, service string, q query) (found []hit, err error) {
	reply, err := s.get(ctx, "/api/traces", url.Values{
		"service": {service}, "operation": {q.span}, "limit": {fmt.Sprint(q.limit)}, "tags": {tags(q)},
		"start": {fmt.Sprint(q.since.UnixMicro())}, "end": {fmt.Sprint(q.until.UnixMicro())}, "minDuration": {q.least.String()},
	})
	if errors.Is(err, errNotFound) {
		return s.findV3(ctx, service, q)
	}
	for _, trace := range reply.Get("data").Array() {
		found = append(found, hit{id: trace.Get("traceID").Str, json: trace})
	}
	return found, err
}

// findV3 uses the documented API. Releases differ in what they call the limit, and older
// ones ignore attributes, which are therefore checked here too.
func (s *Store) findV3(ctx context.Context, service string, q query) (found []hit, err error) {
	if q.names() {
		q.limit = maxRequests
	}
	reply, err := s.get(ctx, "/api/v3/traces", url.Values{
		"query.service_name": {service}, "query.operation_name": {q.span}, "query.attributes": {tags(q)}, "query.duration_min": {q.least.String()},
		"query.start_time_min": {q.since.UTC().Format(time.RFC3339Nano)}, "query.start_time_max": {q.until.UTC().Format(time.RFC3339Nano)},
		"query.num_traces": {fmt.Sprint(q.limit)}, "query.search_depth": {fmt.Sprint(q.limit)},
	})
	if errors.Is(err, errNotFound) {
		return nil, nil // That is how this API says that nothing matches.
	}
	for _, span := range reply.Get(`result.resourceSpans.#.scopeSpans.#.spans|@flatten:{"deep":true}`).Array() {
		id := span.Get("traceId").Str
		if span.Get("name").Str == q.span && traceID.MatchString(id) && (!q.names() || hasAttributes(span, q)) {
			found = append(found, hit{id: id})
		}
	}
	// The spans of a trace come together.
	return slices.CompactFunc(found, func(a, b hit) bool { return a.id == b.id }), err
}

// hasAttributes reports whether a span in OTLP's JSON has a query's values, alone or in lists.
func hasAttributes(span gjson.Result, q query) bool {
	for key, want := range q.equal {
		values := span.Get(`attributes.#(key=="` + string(key) + `").value.[stringValue,intValue,arrayValue.values.#.stringValue]|@flatten`)
		if !slices.ContainsFunc(values.Array(), func(value gjson.Result) bool { return value.String() == fmt.Sprint(want) }) {
			return false
		}
	}
	return true
}

// findServices takes those that the address names, if it names any.
func (s *Store) findServices(ctx context.Context) error {
	services, err := s.list(ctx, "services", nil)
	s.services = s.Query["service"]
	if err != nil || s.services != nil {
		return err
	}
	isOurs := func(operation gjson.Result) bool {
		return slices.Contains([]string{semconv.SpanRequest, semconv.SpanStep}, operation.Get("name").Str)
	}
	ours := make([]string, len(services))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, service := range services {
		group.Go(func() error {
			operations, err := s.list(ctx, "operations", url.Values{"service": {service.Str}})
			if slices.ContainsFunc(operations, isOurs) {
				ours[i] = service.Str
			}
			return err
		})
	}
	err = group.Wait()
	s.services = slices.DeleteFunc(ours, func(name string) bool { return name == "" })
	return err
}

// list asks either API for the services or the operations.
func (s *Store) list(ctx context.Context, of string, values url.Values) ([]gjson.Result, error) {
	reply, err := s.get(ctx, "/api/"+of, values)
	if errors.Is(err, errNotFound) {
		reply, err = s.get(ctx, "/api/v3/"+of, values)
	}
	// The documented API leaves out a list that is empty.
	list := reply.Get("[data," + of + "].0")
	if len(reply.Map()) > 0 && !list.Exists() {
		return nil, s.misanswered()
	}
	return list.Array(), err
}
