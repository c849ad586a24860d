package recorder

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/otelllm/internal/tap"
	"github.com/otelllm/otelllm-go/spans"
)

// ServeHTTP replies with a trace file of the records and the open requests. The
// parameters since and until, as in 2026-01-31T14:05:00Z, or last, as in 90s, narrow it.
func (r *Recorder) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	w.Header().Set(recorderwire.ReplyHeader, "1")
	if err := r.refusal(req); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	if req.Method != http.MethodGet && req.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the recorder can only be read", http.StatusMethodNotAllowed)
		return
	}
	engines, open := r.taps.Snapshot()
	q, err := parseQuery(req.URL.Query(), earliestClock(engines))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if req.Method == http.MethodGet {
		r.send(&lineWriter{to: w}, q, engines, open)
	}
}

// earliestClock is what "last" counts back from. An engine's clock need not be the
// machine's, and the earliest of them cuts no engine's records short.
func earliestClock(engines []tap.Engine) time.Time {
	now := time.Now()
	for i := range engines {
		if t := engines[i].Status.Now; i == 0 || t.Before(now) {
			now = t
		}
	}
	return now
}

// send looks at the ring after the open requests were gathered, so that none is missed which
// ended meanwhile. It copies a block at a time, so that a slow reader holds on to no more.
func (r *Recorder) send(out *lineWriter, q query, engines []tap.Engine, open []byte) {
	r.mu.Lock()
	from, losses := spans.Later(q.Start, r.ring.forgotten), slices.Clone(r.losses)
	first, end := r.ring.dropped, r.ring.dropped+len(r.ring.blocks)
	r.mu.Unlock()

	out.resource = []attribute.KeyValue{attribute.String("service.name", "otelllm-recorder")}
	if !from.IsZero() {
		out.resource = append(out.resource, recorderwire.From.Int64(from.UnixNano()))
	}
	stillOpen := map[spans.Identity]bool{}
	for record := range pack.Records(open) {
		stillOpen[record.(*spans.Request).Identity()] = q.wants(record)
	}
	var batch []byte
	var lost, overtaken bool
	for block := first; block < end && out.err == nil; block++ {
		r.mu.Lock()
		batch, lost = r.ring.read(block, q.Start, batch[:0])
		r.mu.Unlock()
		if lost && !overtaken {
			out.endLine()
			out.resource, overtaken = append(out.resource, recorderwire.Overtaken.Bool(true)), true
		}
		number := uint64(block) << 32
		for record := range pack.Records(batch) {
			number++
			if request, ok := record.(*spans.Request); ok {
				delete(stillOpen, request.Identity())
			}
			if q.wants(record) {
				out.write(record, number)
			}
		}
	}
	for _, engine := range engines {
		out.writeEngine(engine.Info, &engine.Status)
	}
	for record := range pack.Records(open) {
		if request := record.(*spans.Request); stillOpen[request.Identity()] && out.err == nil {
			request.Exported = false // Its span has an id of its own, since it is not the one that will end.
			out.write(request, rand.Uint64())
		}
	}
	for _, loss := range losses {
		if q.wants(&loss) && !loss.End.Before(from) {
			out.write(&loss, uint64(loss.Start.UnixNano()))
		}
	}
	out.endLine()
}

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
