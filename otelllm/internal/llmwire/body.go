package llmwire

import (
	"io"
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	// MaxBody is the size of the largest request, unstreamed reply or single
	// event that is inspected, in bytes after decompression.
	MaxBody = 16 << 20
	// maxHeld bounds all the bodies that the process holds for inspection, with
	// their decompressors. Bodies over largeBody and fingerprints stop at maxHeldByLarge,
	// so that a few of them cannot keep ordinary ones from being inspected.
	maxHeld, maxHeldByLarge = 96 << 20, 64 << 20
	largeBody               = 1 << 20
	// keptBuffer is the size up to which a buffer is always granted, and which a
	// stream holds on to between events.
	keptBuffer = 8 << 10
)

// held is the sum of the claims. It is global because memory is the process's,
// however many handlers it has.
var held atomic.Int64

// A claim is a number of bytes of maxHeld.
type claim int

// resize reports whether there was room for the new size. It never waits.
func (c *claim) resize(size int, large bool) bool {
	if size <= keptBuffer {
		size = 0
	}
	more := int64(size - int(*c))
	if all := held.Add(more); more > 0 && (all > maxHeld || large && all > maxHeldByLarge) {
		held.Add(-more)
		return false
	}
	*c = claim(size)
	return true
}

func (c *claim) release() { c.resize(0, false) }

// A buffer holds bytes within MaxBody and maxHeld. It must be reset after use.
type buffer struct {
	bytes []byte
	// expected is the final size, if a header has given it.
	expected int
	claim    claim
}

// add appends p, or says why it cannot.
func (b *buffer) add(p []byte) Problem {
	problem := b.makeRoom(len(p))
	if problem == "" {
		b.bytes = append(b.bytes, p...)
	}
	return problem
}

// makeRoom makes room for n more bytes, or says why it cannot.
func (b *buffer) makeRoom(n int) Problem {
	need := len(b.bytes) + n
	size := 1 << bits.Len(uint(need-1))
	switch {
	case need <= cap(b.bytes):
		return ""
	case need > MaxBody:
		return TooLarge
	case need > keptBuffer && need <= b.expected:
		// Believing the sender saves copies, but one that stalls must not hold all that it announced.
		size = min(b.expected, 16*need, MaxBody)
	}
	if !b.claim.resize(size, size > largeBody) {
		return NoMemory
	}
	b.bytes = append(make([]byte, 0, size), b.bytes...)
	return ""
}

// reset empties the buffer, letting go of one that has grown past keptBuffer.
func (b *buffer) reset() {
	b.bytes = b.bytes[:0]
	if cap(b.bytes) > keptBuffer {
		b.bytes = nil
		b.claim.release()
	}
}

// A Body is a request's, of which the head has been read. It gives that again, and
// then how the reading ended, or else the rest.
type Body struct {
	io.ReadCloser
	head []byte
	err  error
	// release gives up the head's claim. A transport may still read in its own
	// goroutine when the handler returns, so either of them may call it.
	release func()
}

// readAhead reads as much of from as may be held. Its size is -1 if unknown.
func readAhead(from io.ReadCloser, size int64) (*Body, Problem) {
	// One more byte leaves room for the read that finds the end.
	b, head := &Body{ReadCloser: from}, buffer{expected: int(min(size+1, MaxBody))}
	problem := head.makeRoom(min(max(head.expected, 512), keptBuffer))
	for b.err == nil && problem == "" {
		var n int
		n, b.err = from.Read(head.bytes[len(head.bytes):cap(head.bytes)])
		head.bytes = head.bytes[:len(head.bytes)+n]
		if b.err == nil {
			problem = head.makeRoom(1)
		}
	}
	if int64(len(head.bytes)) == size {
		problem = ""
	}
	b.head, b.release = head.bytes, sync.OnceFunc(new(head.claim).release)
	return b, problem
}

func (b *Body) Read(p []byte) (int, error) {
	if len(b.head) == 0 && b.err != nil {
		return 0, b.err
	}
	if len(b.head) == 0 {
		return b.ReadCloser.Read(p)
	}
	n := copy(p, b.head)
	b.head = b.head[n:]
	if len(b.head) == 0 {
		b.head = nil // a long stream must not keep its prompt in memory
		b.release()
	}
	return n, nil
}
