package batching

import "math"

// A cache counts KV blocks. Free blocks are taken in the order in which they were
// freed, so those of an evicted sequence last until all earlier ones are gone.
// Without that, a short cache looks several times as slow as it is.
type cache struct {
	size, free  int
	blockTokens int
	recovers    bool
	// queue holds the free blocks, next to be taken first.
	queue []*freeRun
	// refused is true once a sequence has found too few blocks.
	refused bool
}

// A freeRun is free blocks that follow each other in the queue.
type freeRun struct {
	blocks int
	// evicted is true if they hold one evicted sequence. Its last blocks are taken first,
	// so what remains is always its start.
	evicted bool
}

// A holding is a sequence's part of the cache.
type holding struct {
	// blocks counts its own, and room the tokens that fit in those and the shared ones.
	blocks, room int
	// left is what remains of its blocks since it was evicted.
	left *freeRun
}

func newCache(blocks int, policy Policy) cache {
	size := blocks - policy.SpareBlocks
	if blocks == 0 {
		size = math.MaxInt
	}
	return cache{size: size, free: size, blockTokens: policy.BlockTokens, recovers: policy.Recovers, queue: []*freeRun{{blocks: size}}}
}

func (c *cache) shared(s *Sequence) int { return s.Shared / c.blockTokens }

// lacks returns the blocks that a sequence must add to hold so many tokens.
func (c *cache) lacks(s *Sequence, tokens int) int {
	return max((tokens+c.blockTokens-1)/c.blockTokens-c.shared(s)-s.blocks, 0)
}

func (c *cache) fits(s *Sequence, tokens int) bool {
	fits := c.lacks(s, tokens) <= c.free
	c.refused = c.refused || !fits
	return fits
}

// grow gives a sequence room for so many tokens, if there is enough.
func (c *cache) grow(s *Sequence, tokens int) bool {
	if !c.fits(s, tokens) {
		return false
	}
	lacking := c.lacks(s, tokens)
	c.free -= lacking
	s.blocks += lacking
	s.room = (s.blocks + c.shared(s)) * c.blockTokens
	if s.left != nil {
		own := min(s.left.blocks, lacking)
		s.left.blocks -= own
		lacking -= own
		s.left = nil
	}
	for lacking > c.queue[0].blocks {
		lacking -= c.queue[0].blocks
		c.queue[0].blocks = 0
		c.queue = c.queue[1:]
	}
	c.queue[0].blocks -= lacking
	return true
}

// recoverable returns the tokens that an evicted sequence would find again.
func (c *cache) recoverable(s *Sequence) int {
	if s.left == nil {
		return 0
	}
	return (c.shared(s) + s.left.blocks) * c.blockTokens
}

func (c *cache) release(s *Sequence) {
	if last := c.queue[len(c.queue)-1]; !last.evicted {
		last.blocks += s.blocks
	} else if s.blocks > 0 {
		c.queue = append(c.queue, &freeRun{blocks: s.blocks})
	}
	c.free += s.blocks
	s.holding = holding{}
}

// evict frees a sequence's blocks, and notes where its full ones are.
func (c *cache) evict(s *Sequence) {
	full := min(s.computed/c.blockTokens-c.shared(s), s.blocks)
	if !c.recovers || full <= 0 {
		c.release(s)
		return
	}
	s.blocks -= full
	c.release(s)
	s.left = &freeRun{blocks: full, evicted: true}
	c.queue = append(c.queue, s.left)
	c.free += full
}
