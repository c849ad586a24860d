package llmwire

import (
	"math/bits"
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
