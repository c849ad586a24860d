// Package prefix works out what a request could have found in a prefix cache.
//
// An [Index] is a tree of recent prompts, with a node for each piece. A node knows which
// engines have computed it. Each engine reads and adds to the tree through its [Cache].
package prefix

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// A Piece is a stretch of a prompt.
type Piece struct {
	// Hash stands for the piece's content alone, wherever in a prompt that is.
	Hash uint64
	// Tokens is its size, which is in bytes if it has a Part.
	Tokens int
	// Part names what a piece of text belongs to, such as "the system message".
	Part string
	// Shared marks a first piece that stands for several which an earlier prompt began
	// with. Its Hash is c after c = c*0x9E3779B97F4A7C15 + hash + 1 for each, from c = 0.
	Shared bool
}

func chain(before, hash uint64) uint64 { return before*0x9E3779B97F4A7C15 + hash + 1 }

const (
	// MaxPieces is how many of a prompt's pieces count: about two million tokens.
	MaxPieces = 1 << 14
	// maxEngines is how many engines a node remembers.
	maxEngines = 64
	// These are measured, and include the maps' spare room.
	nodeBytes, useBytes = 220, 48
)

// A key names a prefix. The size in it makes a node longer than its parent, so that no
// choice of hashes can tie the tree into a cycle.
type key struct {
	chain uint64
	size  int
}

type node struct {
	key
	parent *node
	hash   uint64
	// latest is the last request that began with this prefix, and tokens is the prefix's
	// length by that request's count.
	latest string
	tokens int
	uses   []use
	// tail is the size of a child with which a prompt ended.
	children, tail int
}

// tailInto returns how much of a next piece was computed as the end of an earlier prompt. The
// hashes cannot tell, since that end cut the piece short. So it is a guess, for a prefix that
// only the earlier prompt and so many others have gone on from, as the turns of a conversation do.
func (n *node) tailInto(next *node, others int) int {
	if n.children > 1+others || next.size-next.parent.size <= n.tail {
		return 0
	}
	return n.tail
}

// A use says when an engine first and last got through a prefix, in Unix nanoseconds.
type use struct {
	engine      string
	first, last int64
}

// lastUse returns the use of the given engine, or else the latest of any, that began by some time.
func (n *node) lastUse(engine string, by int64) (found *use) {
	for i := range n.uses {
		switch u := &n.uses[i]; {
		case u.first > by:
		case u.engine == engine:
			return u
		case found == nil || u.last >= found.last:
			found = u
		}
	}
	return found
}

// An Index is safe from any goroutine. It keeps two generations: a prefix that is used moves
// to the young one, and when that has half of the bytes, the old one is dropped.
type Index struct {
	mu         sync.Mutex
	limit      int
	young, old generation
}

type generation struct {
	since    time.Time
	bytes    int
	prefixes map[key]*node
	// contents has the node at which each piece was last computed.
	contents map[uint64]*node
}

// NewIndex returns an index of about the given size in bytes, at most.
func NewIndex(bytes int) *Index { return &Index{limit: bytes} }

// Reach returns the time since which the index has forgotten nothing. It is zero
// until the first prompt.
func (x *Index) Reach() time.Time {
	x.mu.Lock()
	defer x.mu.Unlock()
	return cmp.Or(x.old.since, x.young.since)
}

func (x *Index) makeRoom(now time.Time) {
	if x.young.prefixes == nil || x.young.bytes > x.limit/2 {
		x.old, x.young = x.young, generation{since: now, prefixes: map[key]*node{}, contents: map[uint64]*node{}}
	}
}

// keep returns the node of a prefix, which is in the young generation from now on.
func (x *Index) keep(k key) *node {
	n := x.young.prefixes[k]
	if n != nil {
		return n
	}
	n = x.old.prefixes[k]
	if n == nil {
		n = &node{key: k}
	}
	x.young.prefixes[k] = n
	x.young.bytes += nodeBytes + len(n.uses)*useBytes
	return n
}

// A link is a node as one prompt has it.
type link struct {
	*node
	// The piece has the tokens from start to end.
	start, end int
	part       string
}

// walk returns the path of a prompt, and adds the nodes that are new. Prompts of different
// scopes share nothing. A shared piece that is not known stays one piece.
func (x *Index) walk(pieces []Piece, scope uint64) []link {
	path := make([]link, 0, len(pieces))
	var at key
	if first := pieces[0]; first.Shared {
		at, pieces = key{first.Hash, first.Tokens}, pieces[1:]
		for n := x.keep(key{at.chain ^ scope, at.size}); n != nil; n = n.parent {
			path = append(path, link{node: x.keep(n.key)})
		}
		slices.Reverse(path)
	}
	for _, piece := range pieces[:min(len(pieces), max(MaxPieces-len(path), 0))] {
		at = key{chain(at.chain, piece.Hash), at.size + piece.Tokens}
		n := x.keep(key{at.chain ^ scope, at.size})
		n.hash = piece.Hash ^ scope
		if len(path) > 0 && n.parent != path[len(path)-1].node {
			n.parent = path[len(path)-1].node
			n.parent.children++
		}
		path = append(path, link{node: n, part: piece.Part})
	}
	return path
}

// markComputed notes that an engine has got through a prompt.
func (x *Index) markComputed(last *node, engine string, at int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if last.parent != nil {
		last.parent.tail = last.size - last.parent.size
	}
	for n := last; n != nil; n = n.parent {
		x.young.contents[n.hash] = n
		switch i := slices.IndexFunc(n.uses, func(u use) bool { return u.engine == engine }); {
		case i >= 0:
			n.uses[i].first, n.uses[i].last = min(n.uses[i].first, at), max(n.uses[i].last, at)
		case len(n.uses) == maxEngines:
			n.uses = append(slices.Delete(n.uses, 0, 1), use{engine, at, at})
		default:
			n.uses = append(n.uses, use{engine, at, at})
			x.young.bytes += useBytes
		}
	}
}
