package recorder

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// A block is full once it has no room for a usual record.
	maxBlockBytes, recordBytes = 32 << 10, 2 << 10
	// minBlocks keeps small the share of a small ring that is let go of at once.
	minBlocks = 16
	// blockOverhead is more than a block takes besides its bytes.
	blockOverhead = 160
)

// A ring is a queue of blocks of packed records, in the order in which they ended.
type ring struct {
	// free is how many more bytes the blocks may take.
	blockBytes, free int
	blocks           []block
	// added counts the records that the ring has ever had.
	added uint64
	// forgotten is the latest end of those that it has let go of.
	forgotten time.Time
}

// A block's bytes are only ever appended to, so a copy of it can be read without a lock.
type block struct {
	pack.Buffer
	// first is the number of its first record, and latest is the latest end of all of them.
	first  uint64
	latest time.Time
}

func (b *block) full() bool { return cap(b.Bytes)-len(b.Bytes) < recordBytes }

func newRing(bytes int) ring {
	blockBytes := max(min(bytes/minBlocks, maxBlockBytes), 2*recordBytes)
	return ring{blockBytes: blockBytes, free: bytes - blockBytes} // A new block comes before the oldest goes.
}

func (r *ring) add(record spans.Record) {
	if len(r.blocks) == 0 || r.blocks[len(r.blocks)-1].full() {
		bytes := slices.Grow([]byte(nil), r.blockBytes)
		r.blocks = append(r.blocks, block{Buffer: pack.Buffer{Bytes: bytes}, first: r.added})
		r.free -= cap(bytes) + blockOverhead
	}
	newest := &r.blocks[len(r.blocks)-1]
	room := cap(newest.Bytes)
	newest.Append(record)
	r.added++
	_, _, ended := spans.Extent(record)
	newest.latest, r.free = spans.Later(newest.latest, ended), r.free+room-cap(newest.Bytes)
	if newest.full() {
		newest.Buffer = pack.Buffer{Bytes: newest.Bytes} // It lets go of its engine.
	}

	for r.free < 0 && len(r.blocks) > 0 {
		oldest := r.blocks[0]
		r.blocks = slices.Delete(r.blocks, 0, 1)
		r.free, r.forgotten = r.free+cap(oldest.Bytes)+blockOverhead, spans.Later(r.forgotten, oldest.latest)
	}
}

// since returns a copy of each block that has a record which ended at that time or later.
func (r *ring) since(t time.Time) []block {
	return slices.DeleteFunc(slices.Clone(r.blocks), func(b block) bool { return b.latest.Before(t) })
}
