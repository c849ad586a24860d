package recorder

import (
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
		reading := reading{recorder: r, query: q, out: lineWriter{w: w, attrs: make([]attribute.KeyValue, 0, 128)}, sentOpen: map[spans.Identity]bool{}}
		reading.send()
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
	g.recorder.mu.Lock()
	g.out.from = later(g.query.since, g.recorder.ring.forgotten)
	g.recorder.mu.Unlock()

	g.sendRing()
	engines := g.recorder.taps.Engines()
	for i := range engines {
		g.sendOpen(&engines[i])
	}
	g.sendRing()
	g.sendLosses()
	g.out.endLine()
}

// sendRing sends what the ring has now, so that it ends however fast more comes.
func (g *reading) sendRing() {
	r := g.recorder
	r.mu.Lock()
	newest := r.ring.numbered
	r.mu.Unlock()
	for more := newest > 0; more && g.out.err == nil; more = g.cursor.number < newest {
		r.mu.Lock()
		g.batch = r.ring.read(&g.cursor, g.query.since, g.batch[:0])
		r.mu.Unlock()

		g.out.overtaken = g.cursor.overtaken
		for record, after := range g.unpacker.Records(g.batch) {
			place := uint64(g.cursor.number)<<32 | uint64(g.cursor.offset-after)
			switch rec := record.(type) {
			case *spans.Step:
				if g.query.wantsStep(rec) {
					g.out.step(rec, place)
				}
			case *spans.Request:
				if g.query.wantsRequest(rec) && !g.sentOpen[rec.Identity()] {
					g.out.request(rec, place)
				}
			}
		}
	}
}

func (g *reading) sendOpen(e *tap.Engine) {
	g.out.status(e)
	for rec := range e.OpenRequests() {
		if g.out.err != nil {
			return
		}
		if g.query.wantsRequest(rec) {
			g.sentOpen[rec.Identity()] = true
			g.out.openRequest(rec)
		}
	}
}

func (g *reading) sendLosses() {
	g.recorder.mu.Lock()
	losses := slices.Clone(g.recorder.losses)
	g.recorder.mu.Unlock()
	for _, loss := range losses {
		if g.query.request == "" && g.query.overlaps(loss.Start, loss.End) && !loss.End.Before(g.out.from) {
			place := uint64(loss.Start.UnixNano())
			ref := spanRef(new(spans.Export), &spans.Engine{Run: string(loss.Reason)}, place, place)
			g.out.beginSpan(semconv.SpanLoss, ref, loss.Start, loss.End, loss.AppendAttributes(g.out.attrs))
			g.out.endSpan()
		}
	}
}
