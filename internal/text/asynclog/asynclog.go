// Package asynclog is the way to a log that never makes its writers wait.
package asynclog

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// A Handler hands lines to another in the background. Past its limit it drops them, and a
// warning says how many. Its goroutine lives only while there are lines, so there is nothing to close.
type Handler struct {
	slog.Handler
	*backlog
}

// A backlog is shared by a Handler and those derived from it.
type backlog struct {
	limit int

	mu      sync.Mutex
	waiting []line
	untold  int
	onDrop  func()
	// idle is nil when no goroutine runs, and is closed when it stops.
	idle chan struct{}
}

type line struct {
	to     slog.Handler
	record slog.Record
}

// New returns a handler in which that many lines may wait for next.
func New(next slog.Handler, limit int) *Handler {
	return &Handler{next, &backlog{limit: limit, onDrop: func() {}}}
}

// WithAttrs implements [slog.Handler].
func (h *Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &Handler{h.Handler.WithAttrs(attrs), h.backlog}
}

// WithGroup implements [slog.Handler].
func (h *Handler) WithGroup(name string) slog.Handler {
	return &Handler{h.Handler.WithGroup(name), h.backlog}
}

// Handle implements [slog.Handler]. It never fails.
func (h *Handler) Handle(_ context.Context, record slog.Record) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.waiting) >= h.limit {
		h.drop()
		return nil
	}
	h.waiting = append(h.waiting, line{h.Handler, record.Clone()})
	if h.idle == nil {
		h.idle = make(chan struct{})
		go h.drain()
	}
	return nil
}

// OnDrop has count called for each line that found no room, or could not be written.
func (b *backlog) OnDrop(count func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.onDrop = count
}

func (b *backlog) drop() {
	b.untold++
	b.onDrop()
}

func (b *backlog) drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for n := 1; len(b.waiting) > 0; n++ {
		next := b.waiting[0]
		b.waiting = b.waiting[1:]
		b.mu.Unlock()
		written := next.write()
		b.mu.Lock()
		if !written {
			b.drop()
		} else if b.untold > 0 && (len(b.waiting) == 0 || n%b.limit == 0) { // a log may never catch up
			next.record = slog.NewRecord(time.Now(), slog.LevelWarn, "log lines dropped", 0)
			next.record.Add("count", b.untold)
			b.waiting, b.untold = append(b.waiting, next), 0
		}
	}
	close(b.idle)
	b.waiting, b.idle = nil, nil
}

// write takes a handler's panic for a failure, since it must not take the engine down.
func (l line) write() (written bool) {
	defer func() { _ = recover() }()
	return l.to.Handle(context.Background(), l.record) == nil
}

// Flush waits until the lines so far are written, or ctx is done.
func (b *backlog) Flush(ctx context.Context) error {
	b.mu.Lock()
	idle := b.idle
	b.mu.Unlock()
	if idle == nil {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
