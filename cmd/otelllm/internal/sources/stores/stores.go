// Package stores reads Jaeger and Tempo: a trace by its address, a request by any
// of its ids, or what was under way in a range of time.
package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"golang.org/x/sync/errgroup"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/requestid"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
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
	// parallel is how many questions a store is asked at once.
	parallel = 8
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
	// Trace is the id in the address, if that is a trace's.
	Trace string

	*client
	kind Kind
	// traceAPI is the path under which the address has its trace, if not the UI's.
	traceAPI string
	// services are Jaeger's to search, and nil until they are known.
	services []string
	// onlyV3 is true for a Jaeger that does not serve the API of its UI.
	onlyV3 bool
}

// A query asks for the traces with a span that was under way in a range.
type query struct {
	span  string
	equal []attribute.KeyValue
	// tenant and idPattern only save work, so a store may give requests that do not match them.
	tenant, idPattern string
	since, until      time.Time
	limit             int
}

// A reading gathers the records of each trace once.
type reading struct {
	*Store
	observer tracefile.Observer
	seen     map[string]bool
	entries  []tracefile.Entry
}

// Read fetches the address's trace, or else the filter's request, or else its range.
func (s *Store) Read(ctx context.Context, filter sources.Filter, observer tracefile.Observer, each func(tracefile.Entry)) (err error) {
	r := reading{Store: s, observer: observer, seen: map[string]bool{}}
	filter.Until = cmp.Or(filter.Until, slices.MaxFunc([]time.Time{time.Now(), filter.Since}, time.Time.Compare).Add(lookahead))
	filter.Since = cmp.Or(filter.Since, slices.MinFunc([]time.Time{time.Now(), filter.Until}, time.Time.Compare).Add(-lookback))
	oneRequest := filter.Request != "" && !requestid.IsSlowest(filter.Request)
	switch {
	case s.Trace != "":
		err = r.readTrace(ctx, s.Trace)
	case oneRequest:
		err = r.readRequest(ctx, filter)
	default:
		err = r.readRange(ctx, filter)
	}
	if err != nil {
		return err
	}
	if oneRequest {
		// A request explains itself, if less well, without these.
		if err := r.readRelated(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			r.lacks("some culprits or steps were not fetched: %v", err)
		}
	}
	for _, entry := range r.entries {
		each(entry)
	}
	return nil
}

func (r *reading) readTrace(ctx context.Context, id string) error {
	trace, err := r.fetch(ctx, hit{id: id})
	if err != nil {
		return err
	}
	if trace.json == "" {
		return fmt.Errorf("%s has no trace %s; it may have expired or not been sampled, or the address may be wrong", r.root, id)
	}
	r.kind = cmp.Or(r.kind, trace.kind())
	return r.parse(ctx, trace)
}

func (r *reading) readRequest(ctx context.Context, filter sources.Filter) error {
	id := strings.TrimSpace(filter.Request)
	// A request's id may look like a trace's, too.
	if len(id) >= 16 && traceID.MatchString(id) {
		if err := r.add(ctx, []hit{{id: id}}); err != nil || len(r.entries) > 0 {
			return err
		}
	}
	q := query{span: semconv.SpanRequest, since: filter.Since, until: filter.Until, limit: maxNamesakes}
	for _, q.equal = range [][]attribute.KeyValue{{semconv.RequestID.String(id)}, {semconv.Aliases.StringSlice([]string{id})}} {
		if err := r.search(ctx, q, "requests with that id"); err != nil {
			return err
		}
	}
	if len(r.entries) > 0 {
		return nil
	}
	q.equal, q.idPattern, q.limit = nil, requestid.Pattern(id), maxRequests
	if err := r.search(ctx, q, "requests"); err != nil {
		return err
	}
	if !r.keepTracesOf(requestid.Exact(id)) && !r.keepTracesOf(requestid.Extended(id)) {
		return fmt.Errorf("found no request with the id or trace id %q in %s%s; %s", id, r.root, filter.Period(), r.whyMissing())
	}
	return nil
}

func (r *reading) whyMissing() string {
	if r.kind == Tempo {
		return "Tempo's search may leave out its last 30 s, so try again or give the trace's id; or it was not sampled"
	}
	return "it may not have been sampled"
}

// keepTracesOf drops the traces that lack a wanted request, unless all do.
func (r *reading) keepTracesOf(wanted func(*spans.Request) bool) (found bool) {
	kept := map[string]bool{}
	for _, entry := range r.entries {
		if request, ok := entry.Record.(*spans.Request); ok && wanted(request) {
			kept[traceKey(request.Span.TraceID.String())] = true
		}
	}
	if len(kept) > 0 {
		r.seen, r.entries = kept, slices.DeleteFunc(r.entries, func(entry tracefile.Entry) bool {
			request, ok := entry.Record.(*spans.Request)
			return !ok || !kept[traceKey(request.Span.TraceID.String())]
		})
	}
	return len(kept) > 0
}

func (r *reading) readRange(ctx context.Context, filter sources.Filter) error {
	requests := query{span: semconv.SpanRequest, tenant: filter.Tenant, since: filter.Since, until: filter.Until, limit: maxRequests}
	if err := r.search(ctx, requests, "requests"); err != nil {
		return err
	}
	if len(r.entries) == 0 && filter.Tenant != "" {
		return fmt.Errorf("%s has no request of the tenant %q%s; %s", r.root, filter.Tenant, filter.Period(), r.whyMissing())
	}
	if err := r.search(ctx, query{span: semconv.SpanStep, since: filter.Since, until: filter.Until, limit: maxWindows}, "steps"); err != nil {
		return err
	}
	if len(r.entries) == 0 {
		return fmt.Errorf("%s has no request or step%s; %s", r.root, filter.Period(), r.whyMissing())
	}
	return r.search(ctx, query{span: semconv.SpanLoss, since: filter.Since, until: filter.Until, limit: maxWindows}, "losses")
}

// readRelated adds the requests and steps that the ones at hand name.
func (r *reading) readRelated(ctx context.Context) error {
	var queries []query
	asked := map[[2]attribute.KeyValue]bool{}
	for _, entry := range r.entries {
		request, ok := entry.Record.(*spans.Request)
		if !ok {
			continue
		}
		ask := func(span string, name attribute.KeyValue, known bool) {
			if names := [2]attribute.KeyValue{semconv.EngineRun.String(request.Engine.Run), name}; known && !asked[names] {
				asked[names] = true
				queries = append(queries, query{span: span, equal: names[:], since: request.Arrived, until: request.Ended, limit: maxNamesakes})
			}
		}
		gap := &request.WorstGap
		ask(semconv.SpanRequest, semconv.RequestID.String(gap.By), gap.By != "")
		for _, delay := range request.Causes {
			ask(semconv.SpanRequest, semconv.RequestID.String(delay.By), delay.By != "")
		}
		for _, step := range []spans.KeyStep{gap.Step, request.FirstTokenStep} {
			ask(semconv.SpanStep, semconv.StepNumber.Int64(step.Number), step.Number > 0)
		}
	}
	for i, q := range queries {
		if i == maxRelated {
			return fmt.Errorf("at most %d are looked for", maxRelated)
		}
		if err := r.search(ctx, q, "culprits"); err != nil {
			return err
		}
	}
	return nil
}

// search adds the traces that a query finds. At its limit it warns, and calls them what.
func (r *reading) search(ctx context.Context, q query, what string) error {
	search := r.searchJaeger
	if r.kind == Tempo {
		search = r.searchTempo
	}
	hits, err := search(ctx, q)
	if err != nil {
		return err
	}
	if len(hits) >= q.limit {
		r.lacks("the search for %s stopped at its limit of %s, so there may be more; narrow --since and --until", what, human.Of(q.limit, "trace"))
	}
	return r.add(ctx, hits[:min(len(hits), q.limit)])
}

// add passes over a trace that has gone, or that is another program's.
func (r *reading) add(ctx context.Context, hits []hit) error {
	for batch := range slices.Chunk(hits, 4*parallel) {
		traces, err := inParallel(ctx, slices.DeleteFunc(batch, func(h hit) bool { return r.seen[traceKey(h.id)] }), r.fetch)
		if err != nil {
			return err
		}
		for _, trace := range traces {
			if err := r.parse(ctx, trace); err != nil && !errors.Is(err, tracefile.ErrForeign) {
				return err
			}
		}
	}
	return nil
}

func (r *reading) parse(ctx context.Context, trace hit) error {
	if trace.json == "" || r.seen[traceKey(trace.id)] {
		return nil
	}
	r.seen[traceKey(trace.id)] = true
	if trace.isPartial() {
		r.lacks("the store sent only a part of trace %s", human.Text(trace.id))
	}
	return tracefile.Read(ctx, strings.NewReader(trace.json), "trace "+human.Text(trace.id), r.observer, func(entry tracefile.Entry) {
		entry.Path = r.root.String()
		r.entries = append(r.entries, entry)
	})
}

func (r *reading) lacks(format string, args ...any) {
	if r.observer.Warn != nil {
		r.observer.Warn(sources.Incomplete(fmt.Sprintf(format, args...)))
	}
}

// inParallel returns what ask gives for each item.
func inParallel[In, Out any](ctx context.Context, items []In, ask func(context.Context, In) (Out, error)) ([]Out, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	answers := make([]Out, len(items))
	for i, item := range items {
		group.Go(func() (err error) {
			answers[i], err = ask(ctx, item)
			return err
		})
	}
	return answers, group.Wait()
}
