package batching

import (
	"cmp"
	"iter"
	"math"
)

// A Node is some consecutive KV blocks that all the same requests have in common. A
// request's are those from its leaf up to the root of the tree of prompts. Engines
// only read it.
type Node struct {
	Parent *Node
	// Start counts the blocks before its first.
	Start int
}

// A cache counts KV blocks. Free blocks keep what they hold until they are taken, which
// is in the order in which they were freed. A sequence frees its last blocks first,
// so what remains of it is always its start.
type cache struct {
	Policy
	size, free int
	copies     map[*Node]*nodeCopy
	// queue holds the free blocks, next to be taken first.
	queue []*freeRun
	// refused is true once a sequence has found too few blocks.
	refused bool
}

// A freeRun is free blocks that follow each other in the queue.
type freeRun struct{ blocks int }

// A nodeCopy is what one cache has of a node.
type nodeCopy struct {
	parent *nodeCopy
	start  int
	// While any sequence uses the copy it has blocks, of which the first are computed.
	// Otherwise left is what remains of those.
	users, blocks, computed int
	left                    *freeRun
}

func newCache(blocks int, policy Policy) cache {
	size := cmp.Or(blocks, math.MaxInt) - policy.SpareBlocks
	return cache{Policy: policy, size: size, free: size, copies: map[*Node]*nodeCopy{}, queue: []*freeRun{{blocks: size}}}
}

func (c *cache) copyOf(n *Node) *nodeCopy {
	if n != nil && c.copies[n] == nil {
		c.copies[n] = &nodeCopy{parent: c.copyOf(n.Parent), start: n.Start}
	}
	return c.copies[n]
}

// path yields the copies of a sequence's nodes from the last, each with how many of the
// sequence's first so many blocks lie in it.
func (s *Sequence) path(blocks int) iter.Seq2[*nodeCopy, int] {
	return func(yield func(*nodeCopy, int) bool) {
		for n := s.leaf; n != nil && yield(n, max(blocks-n.start, 0)); n = n.parent {
			blocks = min(blocks, n.start)
		}
	}
}

func (p *Policy) blocksFor(tokens int) int { return (tokens + p.BlockTokens - 1) / p.BlockTokens }

// find returns the tokens of a waiting sequence that the cache has.
func (c *cache) find(s *Sequence) (tokens int) {
	if s.leaf == nil {
		s.leaf = cmp.Or(c.copyOf(s.Leaf), &nodeCopy{start: s.Shared / c.BlockTokens})
	}
	for n, blocks := range s.path(math.MaxInt) {
		has := n.computed
		if n.left != nil {
			has = n.left.blocks
		}
		if has < blocks {
			tokens = (n.start + has) * c.BlockTokens
		}
	}
	return tokens
}

// fits reports whether there are enough free blocks for a sequence to hold so many tokens.
func (c *cache) fits(s *Sequence, tokens int) bool {
	lacking := 0
	for n, blocks := range s.path(c.blocksFor(tokens)) {
		if n.left != nil {
			blocks = max(blocks, n.left.blocks)
		}
		lacking += max(blocks-n.blocks, 0)
		if n.start*c.BlockTokens < s.room {
			break
		}
	}
	c.refused = c.refused || lacking > c.free
	return lacking <= c.free
}

// claim makes a sequence a user of its nodes, which takes what is left of them off the queue.
func (c *cache) claim(s *Sequence) {
	for n := range s.path(0) {
		n.users++
		if n.left != nil {
			n.blocks, n.computed, c.free = n.left.blocks, n.left.blocks, c.free-n.left.blocks
			n.left.blocks, n.left = 0, nil
		}
	}
}

// grow gives a sequence room for so many tokens, if there is enough.
func (c *cache) grow(s *Sequence, tokens int) bool {
	if !c.fits(s, tokens) {
		return false
	}
	lacking := 0
	for n, blocks := range s.path(c.blocksFor(tokens)) {
		lacking, n.blocks = lacking+max(blocks-n.blocks, 0), max(blocks, n.blocks)
		if n.start*c.BlockTokens < s.room {
			break
		}
	}
	c.free, s.room = c.free-lacking, c.blocksFor(tokens)*c.BlockTokens
	for lacking > c.queue[0].blocks {
		lacking -= c.queue[0].blocks
		c.queue[0].blocks = 0
		c.queue = c.queue[1:]
	}
	c.queue[0].blocks -= lacking
	return true
}

// publish lets others find the full blocks that a sequence has computed.
func (c *cache) publish(s *Sequence) {
	if !c.Recovers {
		return
	}
	for n, blocks := range s.path(s.computed / c.BlockTokens) {
		n.computed = min(max(n.computed, blocks), n.blocks)
	}
}

// release frees the blocks that no other sequence uses.
func (c *cache) release(s *Sequence) {
	c.publish(s)
	for n := range s.path(0) {
		n.users--
		if n.users == 0 {
			n.left = &freeRun{n.computed}
			c.queue = append(c.queue, &freeRun{n.blocks - n.computed}, n.left)
			c.free, n.blocks, n.computed = c.free+n.blocks, 0, 0
		}
	}
	s.room = 0
}
