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
	blockOverhead = 160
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
	newest.latest, r.free = spans.Later(newest.latest, ended), r.free+room-cap(newest.Bytes)
	if newest.full() {
		newest.Buffer = pack.Buffer{Bytes: newest.Bytes} // It lets go of its engine.
	}

	for r.free < 0 && len(r.blocks) > 0 {
		oldest := r.blocks[0]
		r.blocks, r.dropped = slices.Delete(r.blocks, 0, 1), r.dropped+1
		r.free, r.forgotten = r.free+cap(oldest.Bytes)+blockOverhead, spans.Later(r.forgotten, oldest.latest)
		if cap(oldest.Bytes) <= 2*r.blockBytes {
			r.spare = oldest.Bytes[:0]
		}
	}
}

// read appends the records of a block to batch, unless all ended before since. Lost is true
// if the ring has let go of the block, and of something that ended since then.
func (r *ring) read(number int, since time.Time, batch []byte) (_ []byte, lost bool) {
	if number < r.dropped {
		return batch, !r.forgotten.Before(since)
	}
	if b := &r.blocks[number-r.dropped]; !b.latest.Before(since) {
		batch = append(batch, b.Bytes...)
	}
	return batch, false
}
