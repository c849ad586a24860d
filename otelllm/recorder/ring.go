package recorder

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// maxBlockBytes is what a reader copies at a time, unless one record is larger.
	maxBlockBytes = 32 << 10
	// minBlocks keeps small the share of a small ring that is let go of at once.
	minBlocks = 16
	// blockOverhead is more than a block takes besides its data.
	blockOverhead = 128
)

// A ring is a queue of blocks of packed records, in the order in which they ended.
// When it is full, the oldest block becomes the newest.
type ring struct {
	blockBytes int
	// free is how many more bytes the blocks may take, and limit how many in all.
	free, limit    int
	oldest, newest *block
	numbered       int64
	// forgotten is the latest end of a record that has been let go of.
	forgotten time.Time
	// engine is that of the newest block's last record.
	engine *spans.Engine
	// packed is the record that is being added.
	packed []byte
}

// A block can be read alone: it has an engine's record before those of that engine.
type block struct {
	// number counts from 1, and is 0 for a block that has left the ring.
	number int64
	data   []byte
	// latest is the latest end of its records.
	latest time.Time
	next   *block
}

func newRing(bytes int) ring {
	blockBytes := min(bytes/minBlocks, maxBlockBytes)
	// The record that is being added counts too.
	limit := bytes - 2*blockBytes
	return ring{blockBytes: blockBytes, free: limit, limit: limit}
}

// add packs a record into the newest block. The engine's record goes before it if the
// block is new, or its last record is another engine's.
func (r *ring) add(rec spans.Record) {
	engine, _, ended := spans.Extent(rec)
	r.packed = pack.Append(r.packed[:0], rec)
	size := len(r.packed)
	if engine != r.engine || !r.newest.fits(size) {
		r.packed = pack.Append(r.packed, engine)
	}
	if r.newest.fits(len(r.packed)) || r.grow(len(r.packed)) {
		b := r.newest
		record, itsEngine := r.packed[:size], r.packed[size:]
		b.data = append(append(b.data, itsEngine...), record...)
		b.latest, r.engine = later(b.latest, ended), engine
	}
	// The bound leaves no room to hold on to so large a record.
	if cap(r.packed) > 2*r.blockBytes {
		r.packed = nil
	}
}

func (b *block) fits(size int) bool { return b != nil && len(b.data)+size <= cap(b.data) }

func (b *block) cost() int { return cap(b.data) + blockOverhead }

// grow adds a block with room for size bytes, unless the whole ring is too small.
func (r *ring) grow(size int) bool {
	size = max(size, r.blockBytes)
	if size > r.limit/2 {
		return false
	}
	var b *block
	if r.free < size+blockOverhead && r.oldest != nil {
		b = r.removeOldest()
	}
	if b == nil || cap(b.data) < size || cap(b.data) > 2*size {
		// Unlike make, Grow shows in the capacity what the allocator has rounded up to.
		b = &block{data: slices.Grow([]byte(nil), size)}
	}
	for r.free < b.cost() && r.oldest != nil {
		r.removeOldest()
	}
	r.free -= b.cost()
	r.numbered++
	*b = block{number: r.numbered, data: b.data[:0]}
	if r.oldest == nil {
		r.oldest = b
	} else {
		r.newest.next = b
	}
	r.newest = b
	return true
}

func (r *ring) removeOldest() *block {
	b := r.oldest
	r.oldest, r.free, r.forgotten = b.next, r.free+b.cost(), later(r.forgotten, b.latest)
	b.number, b.next = 0, nil
	return b
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// A cursor is a reader's place in a ring. The zero cursor is before all records.
type cursor struct {
	block  *block
	number int64
	offset int
	// whole is true if the block had all its records when it was last read.
	whole bool
	// overtaken is set once the ring has let go of records that the reader wanted.
	overtaken bool
}

// read appends to batch the rest of the cursor's block or, if there is none, all of
// the next block. It passes over a block whose records all ended before since.
func (r *ring) read(c *cursor, since time.Time, batch []byte) []byte {
	switch {
	case r.oldest == nil:
		return batch
	case c.block == nil || c.block.number != c.number:
		// The cursor is new, or its block has left the ring.
		missed := c.block != nil && (!c.whole || r.oldest.number > c.number+1)
		c.overtaken = c.overtaken || missed && !r.forgotten.Before(since)
		c.block, c.offset = r.oldest, 0
	case c.offset == len(c.block.data) && c.block.next != nil:
		c.block, c.offset = c.block.next, 0
	}
	// The newest block is never passed over: it may yet get a record that is wanted,
	// and the record of that one's engine may be among those that it has now.
	if !c.block.latest.Before(since) || c.block == r.newest {
		batch = append(batch, c.block.data[c.offset:]...)
	}
	c.number, c.offset, c.whole = c.block.number, len(c.block.data), c.block != r.newest
	return batch
}
