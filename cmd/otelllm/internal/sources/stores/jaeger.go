package stores

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/semconv"
)

// longestSpan bounds how long before a range a span is looked for that lasts into it.
const longestSpan = time.Hour

// searchJaeger prefers the API of Jaeger's UI, which takes tags in every release.
func (s *Store) searchJaeger(ctx context.Context, q query) (found []hit, err error) {
	if s.services == nil {
		s.services, err = s.engineServices(ctx)
		if errors.Is(err, errNotFound) {
			s.onlyV3, s.traceAPI = true, "/api/v3/traces"
			s.services, err = s.engineServices(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	find := s.findForUI
	if s.onlyV3 {
		find = s.findV3
	}
	for _, service := range s.services {
		for _, search := range jaegerSearches(q) {
			hits, err := find(ctx, service, q, search)
			found, q.limit = append(found, hits...), q.limit-len(hits)
			if err != nil || q.limit <= 0 {
				return found, err
			}
		}
	}
	return found, nil
}

// A jaegerSearch asks for the spans that began in a range, and took at least so long.
type jaegerSearch struct {
	from, to time.Time
	least    time.Duration
	tags     map[string]string
}

// jaegerSearches cuts a query into Jaeger's, which go by when a span began, and so
// must also look before the range.
func jaegerSearches(q query) []jaegerSearch {
	// Jaeger keeps each value as text, and a list as its JSON.
	tags := map[string]string{}
	for _, kv := range q.equal {
		tags[string(kv.Key)] = kv.Value.String()
	}
	if q.tenant != "" {
		tags[string(semconv.Tenant)] = q.tenant
	}
	if len(q.equal) > 0 {
		// Few spans have an id, so those that ended too soon do not use up the limit.
		return []jaegerSearch{{from: q.since.Add(-longestSpan), to: q.until, tags: tags}}
	}
	// The earlier a span began, the longer it must be to last into the range. These
	// searches have no tenant, since some of Jaeger's databases refuse tags with a duration.
	searches := []jaegerSearch{{from: q.since, to: q.until, tags: tags}}
	for least, most := time.Duration(0), time.Second; least < longestSpan; least, most = most, 8*most {
		searches = append(searches, jaegerSearch{from: q.since.Add(-min(most, longestSpan)), to: q.since.Add(-least), least: least})
	}
	return searches
}

func (s *Store) findForUI(ctx context.Context, service string, q query, search jaegerSearch) (found []hit, err error) {
	values := url.Values{
		"service": {service}, "operation": {q.span}, "limit": {strconv.Itoa(q.limit)},
		"start": {fmt.Sprint(search.from.UnixMicro())}, "end": {fmt.Sprint(search.to.UnixMicro())},
	}
	if search.least > 0 {
		values.Set("minDuration", search.least.String())
	}
	if len(search.tags) > 0 {
		tags, _ := json.Marshal(search.tags) // Text cannot fail.
		values.Set("tags", string(tags))
	}
	traces, err := s.jaegerList(ctx, "traces", values)
	for _, trace := range traces {
		found = append(found, hit{trace.Get("traceID").Str, trace.Raw})
	}
	return found, err
}

// engineServices lists those that have requests or steps, since a search needs a service.
func (s *Store) engineServices(ctx context.Context) ([]string, error) {
	services, err := s.jaegerList(ctx, "services", nil)
	if err != nil {
		return nil, err
	}
	operations, err := inParallel(ctx, services, func(ctx context.Context, service gjson.Result) ([]gjson.Result, error) {
		return s.jaegerList(ctx, "operations", url.Values{"service": {service.Str}})
	})
	engines := []string{}
	for i := range operations {
		for _, operation := range operations[i] {
			if name := operation.Get("name").Str; name == semconv.SpanRequest || name == semconv.SpanStep {
				engines = append(engines, services[i].Str)
				break
			}
		}
	}
	return engines, err
}

// jaegerList asks for the services, operations or traces.
func (s *Store) jaegerList(ctx context.Context, of string, values url.Values) ([]gjson.Result, error) {
	path, member := "/api/"+of, "data"
	if s.onlyV3 {
		path, member = "/api/v3/"+of, of
	}
	reply, err := s.get(ctx, path, values)
	if err != nil {
		return nil, err
	}
	data := reply.Get(member)
	// The documented API leaves out a list that is empty.
	if !data.Exists() && (!s.onlyV3 || len(reply.Map()) > 0) {
		return nil, s.isNot(Jaeger)
	}
	if problem := reply.Get("errors.0.msg"); problem.Exists() {
		return nil, fmt.Errorf("%s answered %s with an error%s", s.root, path, s.detail(problem.Str))
	}
	return data.Array(), nil
}
