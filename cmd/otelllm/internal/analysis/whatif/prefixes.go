package whatif

import (
	"cmp"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
	"github.com/otelllm/otelllm-go/spans"
)

// linkPrefixes gives each request its place in the tree of prompts, and reports whether most
// have one. A replay then decides what those find in the cache. The others find what they did.
func (p *Predictor) linkPrefixes() bool {
	var records []*spans.Request
	for _, run := range p.Runs {
		records = append(records, run.All()...)
	}
	records = slices.DeleteFunc(records, func(r *spans.Request) bool { return !r.Cache.MissedTokens.Known || r.Cache.Estimated })
	slices.SortStableFunc(records, func(a, b *spans.Request) int { return a.Arrived.Compare(b.Arrived) })
	block := blockTokens(p.Engine)
	leaves := growTree(predecessorsFirst(records), block)

	for _, part := range p.parts {
		seen := map[*batching.Node]bool{}
		for _, r := range part.requests {
			r.leaf = leaves[r.record]
			// The blocks before its first node that is new to the part were an earlier request's.
			first := r.leaf
			for ; first != nil && first.Parent != nil && !seen[first.Parent]; first = first.Parent {
				seen[first.Parent] = true
			}
			// A hit that those do not explain was in the cache before the part began.
			r.explained = first != nil && r.Cached == min(r.record.CachedTokens.Value, r.Prompt-1) && r.Cached/block <= first.Start
		}
	}
	return 2*count(p.requests, func(r *request) bool { return r.leaf != nil }) > len(p.requests)
}

// predecessorsFirst puts each request after the one that it shares its prefix with, which was
// admitted before it, but need not have arrived before it.
func predecessorsFirst(records []*spans.Request) (ordered []*spans.Request) {
	byID, placed := map[string]*spans.Request{}, map[*spans.Request]bool{nil: true}
	for _, r := range slices.Backward(records) {
		byID[r.ID] = r
	}
	delete(byID, "")
	for _, r := range records {
		from := len(ordered)
		for ; !placed[r]; r = byID[r.Cache.SharedWith] {
			ordered, placed[r] = append(ordered, r), true
		}
		slices.Reverse(ordered[from:])
	}
	return ordered
}

// A branch is the blocks of one request, from the root of the tree to its leaf.
type branch struct {
	leaf   *batching.Node
	blocks int
}

// fork returns a new leaf, which has the branch's first blocks before it.
func (b branch) fork(blocks int) *batching.Node {
	n, at := b.leaf, max(min(blocks, b.blocks), 0)
	if n == nil {
		return new(batching.Node)
	}
	for n.Start > at {
		n = n.Parent
	}
	if n.Start < at {
		n.Parent, n.Start = new(*n), at
	}
	return new(*n)
}

// growTree rebuilds the tree of prompts from whom each request shares its longest prefix with.
func growTree(records []*spans.Request, block int) map[*spans.Request]*batching.Node {
	leaves, byID := map[*spans.Request]*batching.Node{}, map[string]branch{}
	stems, unseen := guessStems(records, block), usualRemainder(records)
	for _, r := range records {
		shared := r.CachedTokens.Value
		if missedShared(r) {
			shared = r.Cache.SharedTokens + unseen
		}
		leaves[r] = cmp.Or(byID[r.Cache.SharedWith], stems[r]).fork(min(shared, r.PromptTokens.Value-1) / block)
		byID[r.ID] = branch{leaves[r], (r.PromptTokens.Value + r.OutputTokens.Value - 1) / block}
		delete(byID, "")
	}
	return leaves
}

// guessStems stands in for what came before the trace. A request whose predecessor is not
// in it heads a family. The least that any of the family found, short of nothing, is most
// likely a system prompt, and the same one as in other families where it is as long.
func guessStems(records []*spans.Request, block int) map[*spans.Request]branch {
	heads, least := map[string]*spans.Request{}, map[*spans.Request]int{}
	for _, r := range records {
		head := cmp.Or(heads[r.Cache.SharedWith], r)
		heads[r.ID] = head
		delete(heads, "")
		found := r.CachedTokens.Value / block
		if found > 0 && head.Cache.SharedWith != "" {
			least[head] = min(cmp.Or(least[head], found), found)
		}
	}
	stems, byLength := map[*spans.Request]branch{}, map[int]branch{}
	for head, blocks := range least {
		byLength[blocks] = cmp.Or(byLength[blocks], branch{new(batching.Node), blocks})
		stems[head] = byLength[blocks]
	}
	return stems
}

// missedShared reports whether the cache had less of a request than it shares with another.
func missedShared(r *spans.Request) bool {
	return r.CachedTokens.Value < r.Cache.SharedTokens && r.Cache.MissedTokens.Value > 0
}

// usualRemainder returns how far a common prefix goes on beyond its last whole piece, on
// average. Only the requests that found theirs in the cache show it.
func usualRemainder(records []*spans.Request) int {
	sum, count := 0, 0
	for _, r := range records {
		if r.Cache.SharedTokens > 0 && !missedShared(r) {
			sum, count = sum+max(r.CachedTokens.Value-r.Cache.SharedTokens, 0), count+1
		}
	}
	return sum / max(count, 1)
}
