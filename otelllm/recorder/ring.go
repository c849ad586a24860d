package recorder

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// A block is what a reader copies at a time. It is full once it has no room for a usual record.
	maxBlockBytes, recordBytes = 32 << 10, 2 << 10
	// minBlocks keeps small the share of a small ring that is let go of at once.
	minBlocks = 16
	// blockOverhead is more than a block takes besides its bytes.
	blockOverhead = 128
)

// A ring is a queue of blocks of packed records, in the order in which they ended.
type ring struct {
	// free is how many more bytes the blocks may take.
	blockBytes, free int
	blocks           []block
	// dropped counts the blocks that have been let go of, and so numbers the first that is left.
	dropped int
	// forgotten is the latest end of their records.
	forgotten time.Time
	// spare is the memory of the last of them, for the next block.
	spare []byte
}

type block struct {
	pack.Buffer
	// latest is the latest end of its records.
	latest time.Time
}

func (b *block) full() bool { return cap(b.Bytes)-len(b.Bytes) < recordBytes }

func newRing(bytes int) ring {
	blockBytes := max(min(bytes/minBlocks, maxBlockBytes), 2*recordBytes)
	return ring{blockBytes: blockBytes, free: bytes - 2*blockBytes} // The spare counts too.
}

func (r *ring) add(record spans.Record) {
	if len(r.blocks) == 0 || r.blocks[len(r.blocks)-1].full() {
		bytes := slices.Grow(r.spare, r.blockBytes)
		r.blocks, r.spare = append(r.blocks, block{Buffer: pack.Buffer{Bytes: bytes}}), nil
		r.free -= cap(bytes) + blockOverhead
	}
	newest := &r.blocks[len(r.blocks)-1]
	room := cap(newest.Bytes)
	newest.Append(record)
	_, _, ended := spans.Extent(record)
	newest.latest, r.free = later(newest.latest, ended), r.free+room-cap(newest.Bytes)
	if newest.full() {
		newest.Buffer = pack.Buffer{Bytes: newest.Bytes} // It lets go of its engine.
	}

	for r.free < 0 && len(r.blocks) > 0 {
		oldest := r.blocks[0]
		r.blocks, r.dropped = slices.Delete(r.blocks, 0, 1), r.dropped+1
		r.free, r.forgotten = r.free+cap(oldest.Bytes)+blockOverhead, later(r.forgotten, oldest.latest)
		if cap(oldest.Bytes) <= 2*r.blockBytes {
			r.spare = oldest.Bytes[:0]
		}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// A cursor is a reader's place in a ring.
type cursor struct {
	block, offset int
	// overtaken is set once the ring has let go of records that the reader wanted.
	overtaken bool
}

// read appends to batch the rest of the cursor's block, unless all its records ended before
// since, and moves the cursor on. It also returns the place in the ring where the batch ends.
func (r *ring) read(c *cursor, since time.Time, batch []byte) (_ []byte, end uint64) {
	if c.block < r.dropped {
		*c = cursor{block: r.dropped, overtaken: c.overtaken || !r.forgotten.Before(since)}
	}
	if c.block == r.dropped+len(r.blocks) {
		return batch, 0
	}
	b := &r.blocks[c.block-r.dropped]
	// A block that is not full may yet get a record that is wanted, and the record of that
	// one's engine may be among those that it has now.
	if !b.latest.Before(since) || !b.full() {
		batch = append(batch, b.Bytes[c.offset:]...)
	}
	c.offset, end = len(b.Bytes), uint64(c.block)<<32|uint64(len(b.Bytes))
	if b.full() {
		c.block, c.offset = c.block+1, 0
	}
	return batch, end
}
