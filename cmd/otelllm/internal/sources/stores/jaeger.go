package stores

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/semconv"
)

// longestSpan bounds how long before a range a span is looked for that lasts into it.
const longestSpan = time.Hour

// searchJaeger uses the API of Jaeger's UI, since /api/v3 takes no tags over HTTP.
func (s *Store) searchJaeger(ctx context.Context, q query) (found []hit, err error) {
	if s.services == nil {
		if s.services, err = s.engineServices(ctx); err != nil {
			return nil, err
		}
	}
	for _, service := range s.services {
		for _, values := range jaegerSearches(q) {
			if len(found) >= q.limit {
				return found, nil
			}
			values.Set("service", service)
			values.Set("operation", q.span)
			values.Set("limit", strconv.Itoa(q.limit-len(found)))
			traces, err := s.jaegerData(ctx, "/api/traces", values)
			if err != nil {
				return nil, err
			}
			for _, trace := range traces {
				found = append(found, hit{trace.Get("traceID").Str, trace.Raw})
			}
		}
	}
	return found, nil
}

// jaegerSearches cuts a query into Jaeger's, which go by when a span began, and so
// must also look before the range.
func jaegerSearches(q query) []url.Values {
	between := func(from, to time.Time) url.Values {
		return url.Values{"start": {fmt.Sprint(from.UnixMicro())}, "end": {fmt.Sprint(to.UnixMicro())}}
	}
	// Jaeger keeps each value as text, and a list as its JSON.
	tags := map[string]string{}
	for _, kv := range q.equal {
		tags[string(kv.Key)] = kv.Value.String()
	}
	if q.tenant != "" {
		tags[string(semconv.Tenant)] = q.tenant
	}
	encoded, _ := json.Marshal(tags) // Text cannot fail.
	searches := []url.Values{between(q.since, q.until)}
	searches[0].Set("tags", string(encoded))
	if len(q.equal) > 0 {
		// Few spans have an id, so those that ended too soon do not use up the limit.
		searches[0].Set("start", fmt.Sprint(q.since.Add(-longestSpan).UnixMicro()))
		return searches
	}
	// The earlier a span began, the longer it must be to last into the range. These
	// searches have no tenant, since some of Jaeger's databases refuse tags with a duration.
	for least, most := time.Duration(0), time.Second; least < longestSpan; least, most = most, 8*most {
		before := between(q.since.Add(-min(most, longestSpan)), q.since.Add(-least))
		before.Set("minDuration", least.String())
		searches = append(searches, before)
	}
	return searches
}

// engineServices lists those that have requests or steps, since a search needs a service.
func (s *Store) engineServices(ctx context.Context) ([]string, error) {
	services, err := s.jaegerData(ctx, "/api/services", nil)
	if err != nil {
		return nil, err
	}
	operations, err := inParallel(ctx, services, func(ctx context.Context, service gjson.Result) ([]gjson.Result, error) {
		return s.jaegerData(ctx, "/api/operations", url.Values{"service": {service.Str}})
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

func (s *Store) jaegerData(ctx context.Context, path string, values url.Values) ([]gjson.Result, error) {
	reply, err := s.get(ctx, path, values)
	if err != nil {
		return nil, err
	}
	data := reply.Get("data")
	if !data.Exists() {
		return nil, s.isNot(Jaeger)
	}
	if problem := reply.Get("errors.0.msg"); problem.Exists() {
		return nil, fmt.Errorf("%s answered %s with an error%s", s.root, path, s.detail(problem.Str))
	}
	return data.Array(), nil
}
