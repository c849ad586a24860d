package setup

import (
	"context"
	"sync"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	gatherSpans = 64
	gatherFor   = 50 * time.Millisecond
)

// A gatherer passes ended spans on to the batch processor many at a time. Given one
// at a time, that wakes a thread for each, which costs the engine's goroutine about
// as much as making the span did.
type gatherer struct {
	sdktrace.SpanProcessor
	// mayWait is true offline, where the batch processor waits for room in its queue.
	mayWait bool
	// limit is how many it gathers. They count against the queue, so a small one lowers it.
	limit int

	mu    sync.Mutex
	spans []sdktrace.ReadOnlySpan
	timer *time.Timer
}

func newGatherer(next sdktrace.SpanProcessor, queueSize int, mayWait bool) *gatherer {
	g := &gatherer{SpanProcessor: next, mayWait: mayWait, limit: min(gatherSpans, queueSize/8)}
	g.timer = time.AfterFunc(gatherFor, g.passOn)
	return g
}

func (g *gatherer) OnEnd(s sdktrace.ReadOnlySpan) {
	g.mu.Lock()
	g.spans = append(g.spans, s)
	n := len(g.spans)
	g.mu.Unlock()
	if n >= g.limit {
		g.passOn()
	} else if n == 1 {
		g.timer.Reset(gatherFor)
	}
}

// passOn holds the lock throughout, so that spans keep their order.
func (g *gatherer) passOn() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.spans {
		g.SpanProcessor.OnEnd(s)
	}
	clear(g.spans)
	g.spans = g.spans[:0]
}

// passOnUntil is passOn for a caller with a deadline.
func (g *gatherer) passOnUntil(ctx context.Context) {
	if !g.mayWait {
		g.passOn()
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		g.passOn()
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (g *gatherer) ForceFlush(ctx context.Context) error {
	g.passOnUntil(ctx)
	return g.SpanProcessor.ForceFlush(ctx)
}

func (g *gatherer) Shutdown(ctx context.Context) error {
	g.timer.Stop()
	g.passOnUntil(ctx)
	return g.SpanProcessor.Shutdown(ctx)
}
