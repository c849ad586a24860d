package scheduler

import (
	"container/list"
	"slices"
)

// kvCache accounts for the blocks of a paged KV cache with prefix caching. A full
// block of prompt is published under its hash, so that other sequences can share
// it, and stays after its last user has left until the room is needed.
type kvCache struct {
	blockTokens int
	capacity    int // blocks
	used        int // blocks that some sequence holds
	published   map[uint64]*block
	idle        list.List // published blocks that nobody holds, next to be evicted first
}

type block struct {
	hash    uint64
	holders int
	idle    *list.Element
}

// A holding is one sequence's part of the cache.
type holding struct {
	shared  []*block // the start of its prompt
	private int      // the blocks after those
}

func (c *kvCache) usage() float64 { return float64(c.used) / float64(c.capacity) }

// reuse takes the longest run of leading hashes that is cached, and returns the
// number of tokens that it covers.
func (c *kvCache) reuse(h *holding, hashes []uint64) int {
	for _, hash := range hashes {
		b := c.published[hash]
		if b == nil {
			break
		}
		c.share(h, b)
	}
	return len(h.shared) * c.blockTokens
}

// grow makes h large enough for tokens, if there is room.
func (c *kvCache) grow(h *holding, tokens int) bool {
	short := tokens - (len(h.shared)+h.private)*c.blockTokens
	if short <= 0 {
		return true
	}
	blocks := (short + c.blockTokens - 1) / c.blockTokens
	if c.used+blocks > c.capacity {
		return false
	}
	h.private += blocks
	c.used += blocks
	for c.used+c.idle.Len() > c.capacity {
		delete(c.published, c.idle.Remove(c.idle.Front()).(*block).hash)
	}
	return true
}

// publish shares those of h's prompt blocks that its first computed tokens fill.
func (c *kvCache) publish(h *holding, hashes []uint64, computed int) {
	for len(h.shared) < len(hashes) && (len(h.shared)+1)*c.blockTokens <= computed {
		hash := hashes[len(h.shared)]
		b := c.published[hash] // another sequence may have computed the same
		if b == nil {
			b = &block{hash: hash}
			c.published[hash] = b
		}
		h.private--
		c.used--
		c.share(h, b)
	}
}

func (c *kvCache) share(h *holding, b *block) {
	if b.holders == 0 {
		c.used++
	}
	if b.idle != nil {
		c.idle.Remove(b.idle)
		b.idle = nil
	}
	b.holders++
	h.shared = append(h.shared, b)
}

func (c *kvCache) release(h *holding) {
	// Backward, so that a prompt's end is evicted before its start, without which it is useless.
	for _, b := range slices.Backward(h.shared) {
		b.holders--
		if b.holders == 0 {
			b.idle = c.idle.PushBack(b)
			c.used--
		}
	}
	c.used -= h.private
	*h = holding{}
}
