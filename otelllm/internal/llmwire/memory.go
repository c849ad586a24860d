package llmwire

import "sync/atomic"

const (
	// MaxBody is the size of the largest request, unstreamed reply or single
	// event that is inspected, in bytes after decompression.
	MaxBody = 16 << 20
	// maxHeld bounds all the bodies that the process holds for inspection, with
	// their decompressors.
	maxHeld = 96 << 20
	// Bodies over largeBody must leave keptForSmall of that free, so that a few of
	// them cannot keep ordinary ones from being inspected.
	largeBody    = 1 << 20
	keptForSmall = 32 << 20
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
func (c *claim) resize(size int) bool {
	if size > largeBody {
		return c.resizeWithin(size, maxHeld-keptForSmall)
	}
	return c.resizeWithin(size, maxHeld)
}

func (c *claim) resizeWithin(size int, limit int64) bool {
	if size <= keptBuffer {
		size = 0
	}
	more := int64(size - int(*c))
	for more != 0 {
		now := held.Load()
		if more > 0 && now+more > limit {
			return false
		}
		if held.CompareAndSwap(now, now+more) {
			break
		}
	}
	*c = claim(size)
	return true
}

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
	if need <= cap(b.bytes) {
		return ""
	}
	if need > MaxBody {
		return TooLarge
	}
	size := max(need, 2*cap(b.bytes))
	// A sender that has come this far is believed, which saves the largest copies.
	if b.expected >= need && (b.expected < size || need > largeBody) {
		size = b.expected
	}
	for _, step := range [...]int{keptBuffer, largeBody, MaxBody} {
		if need <= step {
			size = min(size, step)
		}
	}
	if !b.claim.resize(size) {
		return NoMemory
	}
	b.bytes = append(make([]byte, 0, size), b.bytes...)
	return ""
}

// reset empties the buffer, letting go of one that has grown past keptBuffer.
func (b *buffer) reset() {
	if b.bytes = b.bytes[:0]; cap(b.bytes) > keptBuffer {
		b.bytes = nil
		b.claim.resize(0)
	}
}
