package prefix

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	// leastMiss is the fewest tokens that are called a miss. An engine may also give up a
	// whole block of a hit, as vLLM does for a draft model.
	leastMiss = 32
	// Tokens that are reckoned from bytes must be missing by this fraction of them.
	estimateDivisor = 4
	// maxWrites is how many of an engine's latest prompts can be blamed for an eviction, at least.
	maxWrites = 1024
)

// A Cache is one engine's view of an index. The engine's lock guards it.
type Cache struct {
	Index  *Index
	Engine *spans.Engine
	// Emptied is when the engine's cache last held nothing. Nobody pushed out what went before.
	Emptied time.Time
	writes  []write
}

// A write is what one prompt added to the engine's cache.
type write struct {
	id, tenant string
	at         int64
	tokens     int
}

// A Query is a request as it is admitted.
type Query struct {
	ID, Tenant, Adapter string
	At                  time.Time
	Pieces              []Piece
	// Tokens is the size of the prompt, or 0, and Reused the part that needed no computing.
	Tokens int
	Reused spans.Optional[int]
}

// A Result is what the index had for a request.
type Result struct {
	spans.Cache
	// By is the largest request of ByTenant, who pushed out what was evicted.
	By, ByTenant string
	last         *node
}

var scopeSeed = maphash.MakeSeed()

// Look compares a prompt with the earlier ones, and adds it to them. It reports false if
// the pieces cannot be those of the prompt.
func (c *Cache) Look(q *Query) (r Result, ok bool) {
	size := 0
	for i, piece := range q.Pieces {
		size += piece.Tokens
		if piece.Tokens <= 0 || piece.Tokens > 1<<31 || piece.Shared && i > 0 {
			return r, false
		}
	}
	r.Estimated = q.Pieces[0].Part != ""
	tokensPerUnit := 1.0
	if r.Estimated {
		tokensPerUnit = float64(q.Tokens) / float64(size)
	} else if q.Tokens > 0 && size > q.Tokens {
		return Result{}, false
	}

	x := c.Index
	x.mu.Lock()
	defer x.mu.Unlock()
	x.makeRoom(q.At)
	x.young.bytes += len(q.ID)
	path := x.walk(q.Pieces, maphash.Comparable(scopeSeed, [2]string{c.Engine.Model, q.Adapter}))
	// Of a shared piece that the index has lost, nobody knows where it was computed.
	lost := q.Pieces[0].Shared && path[0].latest == ""
	for i := range path {
		l := &path[i]
		own := int(float64(l.size) * tokensPerUnit)
		l.start, l.end = path[max(i-1, 0)].end, min(own, cmp.Or(l.tokens, own))
		if l.latest != "" {
			r.SharedWith, r.SharedTokens = l.latest, l.end
		}
		l.latest, l.tokens, r.last = q.ID, cmp.Or(own, l.tokens), l.node
	}
	if q.Reused.Known && q.Tokens > 0 && !lost {
		c.judge(q, path, &r)
	}
	return r, true
}

// judge finds the missed tokens, and gives them the reason that most of them have.
func (c *Cache) judge(q *Query, path []link, r *Result) {
	block, reused := max(c.Engine.BlockSize, 1), q.Reused.Value
	// The last token is always computed, and a hit is of whole blocks.
	beyondHit := func(tokens int) int { return max(min(tokens, q.Tokens-1)/block*block-reused, 0) }
	var here, anywhere *use
	var evicted, elsewhere, known int
	for i, l := range path {
		u := l.lastUse(c.Engine.Name, q.At.UnixNano())
		if u == nil {
			continue // it may have been computed as part of a shared piece
		}
		end := l.end
		known = i + 1
		if known < len(path) && beyondHit(end) > 0 && !r.Estimated && len(path[known].uses) == 0 {
			end += l.tailInto(path[known].node, 1)
		}
		anywhere, elsewhere = u, beyondHit(end)
		if u.engine == c.Engine.Name {
			here, evicted = u, elsewhere
		}
	}
	elsewhere -= evicted
	change := c.Index.findChange(path, known, reused, q.At.UnixNano())

	missed := min(evicted+elsewhere+change.tokens, beyondHit(q.Tokens))
	if missed <= max(block, leastMiss) || r.Estimated && missed <= (missed+reused)/estimateDivisor {
		missed = 0
	}
	r.MissedTokens = spans.Known(missed)
	switch most := max(evicted, elsewhere, change.tokens); {
	case missed == 0:
	case most == evicted:
		r.Reason = spans.ReasonEvicted
		if here.last >= c.Emptied.UnixNano() {
			r.By, r.ByTenant = c.largestWriter(here.last)
		}
	case most == elsewhere:
		r.Reason, r.Replica = spans.ReasonOtherReplica, anywhere.engine
	default:
		r.Reason, r.AtToken, r.Part = spans.ReasonChanged, spans.Known(change.at), change.part
	}
}

// Computed notes that the engine has got through the prompt of a result.
func (c *Cache) Computed(r *Result, at time.Time) {
	if r.last != nil {
		c.Index.markComputed(r.last, c.Engine.Name, at.UnixNano())
		r.last = nil
	}
}

// InUse reports whether the engine has had a fingerprint.
func (c *Cache) InUse() bool { return c.writes != nil }

// Wrote notes what a request adds to the engine's cache, with a fingerprint or without.
func (c *Cache) Wrote(q *Query) {
	if len(c.writes) == 2*maxWrites {
		c.writes = slices.Delete(c.writes, 0, maxWrites)
	}
	c.writes = append(c.writes, write{q.ID, q.Tenant, q.At.UnixNano(), max(q.Tokens-q.Reused.Value, 0)})
}

// largestWriter returns the largest request of the tenant that has written most since some time.
func (c *Cache) largestWriter(since int64) (id, tenant string) {
	tokens, largest := map[string]int{}, map[string]write{}
	for _, w := range c.writes {
		if w.at < since {
			continue
		}
		tokens[w.tenant] += w.tokens
		if tokens[w.tenant] > tokens[tenant] {
			tenant = w.tenant
		}
		if w.tokens > largest[w.tenant].tokens {
			largest[w.tenant] = w
		}
	}
	return largest[tenant].id, tenant
}
