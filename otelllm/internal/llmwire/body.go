package llmwire

import (
	"errors"
	"io"
	"net/http"
	"sync"
)

// A Body is a request's body of which the start has been read. It gives that
// again, and then how the reading ended, or else the rest.
type Body struct {
	rest io.ReadCloser

	// A transport may still read in its own goroutine when the handler returns.
	mu    sync.Mutex
	head  buffer
	given int // of head
	err   error
	// derived is the memory of what the caller has made of the body, and keeps.
	derived claim
}

// readAhead reads as much of body as may be held. Its size is -1 if unknown.
func readAhead(body io.ReadCloser, size int64) (*Body, Problem) {
	if body == nil {
		body = http.NoBody
	}
	// One more byte leaves room for the read that finds the end.
	b := &Body{rest: body, head: buffer{expected: int(min(size+1, MaxBody))}}
	b.head.makeRoom(min(max(b.head.expected, 512), keptBuffer))
	for b.err == nil {
		if problem := b.head.makeRoom(1); problem != "" {
			if int64(len(b.head.bytes)) == size {
				break
			}
			return b, problem
		}
		held := b.head.bytes
		var n int
		n, b.err = body.Read(held[len(held):cap(held)])
		b.head.bytes = held[:len(held)+n]
	}
	return b, ""
}

func (b *Body) Read(p []byte) (int, error) {
	if n, err := b.replay(p); n > 0 || err != nil || len(p) == 0 {
		return n, err
	}
	return b.rest.Read(p)
}

func (b *Body) replay(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.head.bytes) == 0 {
		return 0, b.err
	}
	n := copy(p, b.head.bytes[b.given:])
	if b.given += n; b.given == len(b.head.bytes) {
		b.drop() // a long stream must not keep its prompt in memory
	}
	return n, nil
}

// Keep reports whether there is room to keep that many bytes until the body is freed.
// That can take long, so it leaves room for other bodies to be inspected.
func (b *Body) Keep(size int) bool { return b.derived.resizeWithin(size, maxHeld-keptForSmall) }

// Close closes the original body.
func (b *Body) Close() error { return b.rest.Close() }

var errFreed = errors.New("the request's body was read after its handler returned")

// Free gives up what has not been read again.
func (b *Body) Free() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.head.bytes) > 0 {
		b.err = errFreed
	}
	b.derived.resize(0)
	b.drop()
}

func (b *Body) drop() {
	b.head.reset()
	b.head.bytes = nil
}
