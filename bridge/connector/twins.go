package connector

import (
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	// twinWait is more than the 5 s for which an exporter gathers a batch.
	twinWait = 7 * time.Second
	// maxTwins bounds the requests that are held, and each generation of calls.
	maxTwins = 50_000
)

// twins counts a request once if both a proxy and the engine behind it exported it.
// Either may come first, so a proxy's record waits a little for the engine's.
type twins struct {
	mu   sync.Mutex
	held []heldRequest // oldest first
	// calls has what engines have lately served, in two generations.
	calls, olderCalls map[call]bool
	renewed           time.Time
}

type call struct {
	trace trace.TraceID
	model string
}

type heldRequest struct {
	*spans.Request
	from  *replica
	since time.Time
}

// hold reports whether it has kept a request for [twins.release].
func (t *twins) hold(r *spans.Request, hasCaller bool, from *replica, now time.Time) bool {
	if r.Server == "" && !hasCaller {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.Server != "" {
		if len(t.held) == maxTwins {
			t.count(1)
		}
		kept, engine := r.Clone(), *r.Engine // the decoder reuses both
		kept.Engine = &engine
		t.held = append(t.held, heldRequest{kept, from, now})
		return true
	}
	if len(t.calls) >= maxTwins || now.Sub(t.renewed) > time.Minute {
		t.calls, t.olderCalls, t.renewed = map[call]bool{}, t.calls, now
	}
	t.calls[call{r.Span.TraceID, r.Engine.Model}] = true
	if r.Adapter != "" { // a client asks for an adapter as if it were a model
		t.calls[call{r.Span.TraceID, r.Adapter}] = true
	}
	return false
}

// release lets go of the requests that were held by a time.
func (t *twins) release(by time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	due := slices.IndexFunc(t.held, func(h heldRequest) bool { return h.since.After(by) })
	if due < 0 {
		due = len(t.held)
	}
	t.count(due)
}

// count counts the oldest n held requests, but for those that an engine has served.
func (t *twins) count(n int) {
	for _, h := range t.held[:n] {
		if key := (call{h.Span.TraceID, h.Engine.Model}); !t.calls[key] && !t.olderCalls[key] {
			h.from.bridge.Add(h.Request)
		}
	}
	clear(t.held[:n])
	t.held = t.held[n:]
}
