// Package stores reads Jaeger and Tempo: a trace by its address, a request by any
// of its ids, or what was under way in a range of time.
package stores

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/remote"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// A search takes at most so many traces: of requests, of steps, and with one id.
	maxRequests, maxWindows, maxNamesakes = 2000, 100, 20
	// maxRelated bounds the searches for culprits and steps.
	maxRelated = 32
	// Without --since a search goes back this far, and without --until it allows for
	// an engine whose clock is ahead.
	lookback, lookahead = 48 * time.Hour, time.Hour
)

// A Kind is a store's name.
type Kind string

// The kinds.
const (
	Jaeger Kind = "Jaeger"
	Tempo  Kind = "Tempo"
)

// A Store is a [sources.Source], to be read once.
type Store struct {
	*remote.Server
	// Trace is the id in the address, if that is a trace's.
	Trace string

	kind Kind
	// traceRoutes are the paths under which the store may have a trace.
	traceRoutes []string
	// services are Jaeger's to search, and nil until they are known.
	services []string

	observer tracefile.Observer
	// traces has the records so far, by [hit.key].
	traces map[string][]tracefile.Entry
}

var (
	// tracePath cuts the path of a trace in three: where the store is mounted, the route
	// of its API (empty for the page that a browser shows), and the trace's id.
	tracePath = regexp.MustCompile(`^(.*?)(?:/trace|(/api/(?:v\d+/)?traces))/([^/]*)/?$`)
	// page is what an address has after the store's own path when it is copied from a browser.
	page    = regexp.MustCompile(`(/search|/api(/search|/traces|/services)?)?/*$`)
	traceID = regexp.MustCompile(`^[0-9a-fA-F]{1,32}$`)
)

// IsTrace reports whether an argument is the address of a trace. Browsers hide the
// scheme, so one with a port needs none, unless a file has that name.
func IsTrace(arg string) bool {
	place, _, _ := strings.Cut(strings.TrimSpace(arg), "?")
	host, _, _ := strings.Cut(place, "/")
	_, err := os.Stat(arg)
	return err != nil && len(host) > len("C:") && strings.Contains(host, ":") && tracePath.MatchString(place)
}

// Open returns the store at an address, which may be that of one trace. Only then
// may the kind be empty. Each header is "Name: value".
func Open(kind Kind, address string, headers []string) (*Store, error) {
	server, err := remote.At(address, time.Minute, headers...)
	if err != nil {
		return nil, err
	}
	s := &Store{Server: server, kind: kind, traceRoutes: []string{"/api/traces", "/api/v3/traces"}, traces: map[string][]tracefile.Entry{}}
	if kind == Tempo { // Its older route refuses a large trace, of which the newer sends a part.
		s.traceRoutes = []string{"/api/v2/traces", "/api/traces"}
	}
	parts := tracePath.FindStringSubmatch(s.Root.Path)
	if parts == nil {
		s.Root.Path = page.ReplaceAllString(s.Root.Path, "")
		return s, nil
	}
	if !traceID.MatchString(parts[3]) {
		return nil, fmt.Errorf("the address ends in %q, which is no trace id", parts[3])
	}
	if parts[2] != "" {
		s.traceRoutes = parts[2:3]
	}
	s.Root.Path, s.Trace = parts[1], parts[3]
	return s, nil
}

// A query asks for the traces with a span that was under way in a range, and took at least so long.
type query struct {
	span  string
	equal attributes
	// idPattern only saves work, so a store may give requests that do not match it.
	idPattern    string
	since, until time.Time
	least        time.Duration
	limit        int
}

// attributes have strings or numbers.
type attributes map[attribute.Key]any

// names reports whether the query names a request or a step.
func (q query) names() bool { return len(q.equal) > 0 && q.equal[semconv.Tenant] == nil }

// Read fetches the address's trace, or else the filter's request, or else its range.
func (s *Store) Read(ctx context.Context, filter sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) (err error) {
	s.observer = observer
	filter.Until = cmp.Or(filter.Until, spans.Later(time.Now(), filter.Since).Add(lookahead))
	filter.Since = cmp.Or(filter.Since, spans.Earlier(time.Now(), filter.Until).Add(-lookback))
	switch {
	case s.Trace != "":
		err = s.add(ctx, hit{id: s.Trace})
	case filter.OneRequest():
		err = s.readRequest(ctx, filter)
	default:
		err = s.readRange(ctx, filter)
	}
	switch {
	case err != nil:
		return err
	case len(s.traces) == 0 && s.Trace != "":
		return fmt.Errorf("%s has no trace %s; it may have expired or not been sampled, or the address may be wrong", s, s.Trace)
	case len(s.traces) == 0 && s.kind == Tempo:
		return fmt.Errorf("%s in %s; Tempo's search may leave out its last 30 s, so try again or give the trace's id; or it was not sampled", filter.Unmet(), s)
	case len(s.traces) == 0:
		return fmt.Errorf("%s in %s; it may not have been sampled", filter.Unmet(), s)
	case filter.OneRequest():
		// A request explains itself, if less well, without these.
		if err := s.readRelated(ctx); err != nil && ctx.Err() == nil {
			s.lacks("some culprits or steps were not fetched: %v", err)
		}
	}
	for _, entry := range s.entries() {
		each(entry)
	}
	return context.Cause(ctx)
}

func (s *Store) entries() (all []tracefile.Entry) {
	for _, key := range slices.Sorted(maps.Keys(s.traces)) {
		all = append(all, s.traces[key]...)
	}
	return all
}

func (s *Store) readRequest(ctx context.Context, filter sources.Filter) error {
	id := strings.TrimSpace(filter.Request)
	// A request's id may look like a trace's, too.
	if len(id) >= 16 && traceID.MatchString(id) {
		if err := s.add(ctx, hit{id: id}); err != nil || len(s.traces) > 0 {
			return err
		}
	}
	q := query{span: semconv.SpanRequest, since: filter.Since, until: filter.Until, limit: maxNamesakes}
	for _, q.equal = range []attributes{{semconv.RequestID: id}, {semconv.Aliases: id}} {
		if err := s.search(ctx, q, "requests with that id"); err != nil {
			return err
		}
	}
	if len(s.traces) > 0 {
		return nil
	}
	q.equal, q.idPattern, q.limit = nil, sources.IDPattern(id), maxRequests
	err := s.search(ctx, q, "requests")
	hasID := sources.HasID(id)
	wanted := func(entry tracefile.Entry) bool {
		request, ok := entry.Record.(*spans.Request)
		return ok && hasID(request)
	}
	if !slices.ContainsFunc(s.entries(), wanted) {
		hasID = sources.HasExtendedID(id)
	}
	maps.DeleteFunc(s.traces, func(_ string, trace []tracefile.Entry) bool { return !slices.ContainsFunc(trace, wanted) })
	return err
}

// readRange goes no further if a tenant has no request, or if there is no request or step.
func (s *Store) readRange(ctx context.Context, filter sources.Filter) error {
	requests := query{span: semconv.SpanRequest, since: filter.Since, until: filter.Until, limit: maxRequests}
	if filter.Tenant != "" {
		requests.equal = attributes{semconv.Tenant: filter.Tenant}
	}
	err := s.search(ctx, requests, "requests")
	if err == nil && (len(s.traces) > 0 || filter.Tenant == "") {
		err = s.search(ctx, query{span: semconv.SpanStep, since: filter.Since, until: filter.Until, limit: maxWindows}, "steps")
	}
	if err == nil && len(s.traces) > 0 {
		err = s.search(ctx, query{span: semconv.SpanLoss, since: filter.Since, until: filter.Until, limit: maxWindows}, "losses")
	}
	return err
}

// readRelated adds the requests and steps that the ones at hand name.
func (s *Store) readRelated(ctx context.Context) error {
	var queries []query
	asked := map[[2]any]bool{}
	for _, entry := range s.entries() {
		r, ok := entry.Record.(*spans.Request)
		if !ok {
			continue
		}
		ask := func(span string, key attribute.Key, name any, known bool) {
			if both := [2]any{r.Engine.Run, name}; known && !asked[both] {
				asked[both] = true
				queries = append(queries, query{span: span, equal: attributes{semconv.EngineRun: r.Engine.Run, key: name}, since: r.Arrived, until: r.Ended, limit: maxNamesakes})
			}
		}
		for _, delay := range append([]spans.Delay{{By: r.WorstGap.By}}, r.Causes...) {
			ask(semconv.SpanRequest, semconv.RequestID, delay.By, delay.By != "")
		}
		for _, step := range []spans.KeyStep{r.WorstGap.Step, r.FirstTokenStep} {
			ask(semconv.SpanStep, semconv.StepNumber, step.Number, step.Number > 0)
		}
	}
	for i, q := range queries {
		if i == maxRelated {
			return fmt.Errorf("at most %d are looked for", maxRelated)
		}
		if err := s.search(ctx, q, "culprits"); err != nil {
			return err
		}
	}
	return nil
}

// search adds the traces that a query finds. At its limit it warns, and calls them what.
func (s *Store) search(ctx context.Context, q query, what string) error {
	search := s.searchJaeger
	if s.kind == Tempo {
		search = s.searchTempo
	}
	hits, err := search(ctx, q)
	if err != nil {
		return err
	}
	if len(hits) >= q.limit {
		s.lacks("the search for %s stopped at its limit of %s, so there may be more; narrow --since and --until", what, human.Of(q.limit, "trace"))
	}
	return s.add(ctx, hits[:min(len(hits), q.limit)]...)
}

func (s *Store) lacks(format string, args ...any) {
	s.observer.Tell(sources.Incomplete(fmt.Sprintf(format, args...)))
}
