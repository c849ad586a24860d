package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// stallTimeout is how long a client may send nothing of a body that it has begun.
const stallTimeout = 30 * time.Second

// limitStalls gives up on a body that makes no progress. The time that the
// upstream takes to read it does not count.
func limitStalls(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			body := &watchedBody{ReadCloser: r.Body, connection: http.NewResponseController(w)}
			body.extend() // net/http reads what the handler leaves
			defer body.end()
			r = r.WithContext(context.WithValue(r.Context(), watchedBodyKey{}, body))
			r.Body = body
		}
		next.ServeHTTP(w, r)
	})
}

type watchedBodyKey struct{}

// hasStalled reports whether r's body was given up on. That cancels r before the
// read returns, so the read's error would come too late to tell.
func hasStalled(r *http.Request) bool {
	body, ok := r.Context().Value(watchedBodyKey{}).(*watchedBody)
	if !ok || r.Context().Err() == nil {
		return false
	}
	body.mu.Lock()
	defer body.mu.Unlock()
	return !body.ended && !time.Now().Before(body.deadline)
}

// A watchedBody moves its connection's deadline on before each read. At the body's
// end net/http lifts the deadline, and from then on it must be left alone.
type watchedBody struct {
	io.ReadCloser
	connection *http.ResponseController

	mu       sync.Mutex // the transport reads in a goroutine of its own
	deadline time.Time
	ended    bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.extend()
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.end()
	}
	return n, err
}

func (b *watchedBody) extend() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended {
		b.deadline = time.Now().Add(stallTimeout)
		_ = b.connection.SetReadDeadline(b.deadline) // if it is closed, the read fails
	}
}

func (b *watchedBody) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = true
}
