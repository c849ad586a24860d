package recorder

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/otelllm/internal/tap"
	"github.com/otelllm/otelllm-go/semconv"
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
	q, err := parseQuery(req.URL.Query(), earliestClock(r.taps.Engines()))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if req.Method == http.MethodGet {
		(&reading{recorder: r, query: q, out: lineWriter{to: w}, sentOpen: map[spans.Identity]bool{}}).send()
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

// A reading is one reply on its way.
type reading struct {
	recorder *Recorder
	query    query
	out      lineWriter

	cursor   cursor
	batch    []byte
	unpacker pack.Reader
	sentOpen map[spans.Identity]bool
}

// send comes back to the ring after the open requests, for those that have ended
// meanwhile. So no request is missed, and none is sent twice.
func (g *reading) send() {
	r := g.recorder
	r.mu.Lock()
	from, losses := later(g.query.since, r.ring.forgotten), slices.Clone(r.losses)
	g.cursor.block = r.ring.dropped
	r.mu.Unlock()
	g.out.resource = []attribute.KeyValue{attribute.String("service.name", "otelllm-recorder")}
	if !from.IsZero() {
		g.out.resource = append(g.out.resource, recorderwire.From.Int64(from.UnixNano()))
	}

	g.sendRing()
	for _, engine := range r.taps.Engines() {
		g.sendOpen(engine)
	}
	g.sendRing()
	for _, loss := range losses {
		if g.query.wants(&loss) && !loss.End.Before(from) {
			g.out.write(&loss, uint64(loss.Start.UnixNano()))
		}
	}
	g.out.endLine()
}

// sendRing sends what the ring has now, so that it ends however fast more comes.
func (g *reading) sendRing() {
	r := g.recorder
	r.mu.Lock()
	newest := r.ring.dropped + len(r.ring.blocks) - 1
	r.mu.Unlock()
	for more := true; more && g.out.err == nil; {
		more = g.cursor.block < newest
		wasOvertaken := g.cursor.overtaken
		r.mu.Lock()
		batch, end := r.ring.read(&g.cursor, g.query.since, g.batch[:0])
		r.mu.Unlock()
		g.batch = batch
		if g.cursor.overtaken && !wasOvertaken {
			g.out.endLine()
			g.out.resource = append(g.out.resource, recorderwire.Overtaken.Bool(true))
		}
		for record, after := range g.unpacker.Records(batch) {
			if request, isRequest := record.(*spans.Request); g.query.wants(record) && (!isRequest || !g.sentOpen[request.Identity()]) {
				g.out.write(record, end-uint64(after))
			}
		}
	}
}

// sendOpen begins with the engine's scheduler span, on a line whose resource says how the engine is.
func (g *reading) sendOpen(e tap.Engine) {
	g.out.beginLine(e.Status.Attributes()...)
	g.out.beginSpan(semconv.SpanScheduler, spanRef(spans.Export{}, e.Info.Run, rand.Uint64(), rand.Uint64()), e.Status.Now, e.Status.Now, e.Info.AppendAttributes(nil))
	g.out.endSpan()
	g.out.endLine()
	for request := range e.OpenRequests() {
		if g.out.err != nil {
			return
		}
		if g.query.wants(request) {
			// Its span has an id of its own, since it is not the one that will end.
			g.sentOpen[request.Identity()], request.Exported = true, false
			g.out.write(request, rand.Uint64())
		}
	}
}
