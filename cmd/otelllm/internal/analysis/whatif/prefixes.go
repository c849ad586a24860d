package whatif

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
	"github.com/otelllm/otelllm-go/spans"
)

// A branch is the blocks of a request that no earlier one had. The blocks before them
// are those of the branch that it forks from.
type branch struct {
	from       *branch
	start, end int
	// forks has the nodes of the branch, by the block at which each starts.
	forks map[int]*batching.Node
	last  *batching.Node
	// reach is how many blocks of it the requests of each part have had so far.
	reach map[*recording]int
}

// linkPrefixes rebuilds the tree of prompts from whom each request shares its longest
// prefix with, and reports whether most requests are in it. A replay then decides what
// those find in the cache. The others find what they did.
func (t traffic) linkPrefixes(runs []*analysis.Run, blockTokens int) bool {
	var records []*spans.Request
	for _, run := range runs {
		records = append(records, run.All()...)
	}
	records = slices.DeleteFunc(records, func(r *spans.Request) bool { return !r.Cache.MissedTokens.Known || r.Cache.Estimated })
	slices.SortStableFunc(records, func(a, b *spans.Request) int { return a.Arrived.Compare(b.Arrived) })
	branches := growBranches(records, blockTokens)

	linked, all := 0, 0
	for _, part := range t {
		for _, r := range part.requests {
			all++
			b := branches[r.record]
			if b == nil {
				continue
			}
			linked++
			r.Leaf = b.last
			// What no earlier request of the part explains was in the cache before it began.
			found, had := r.record.CachedTokens.Value, b.visit(part)
			if r.Cached == min(found, r.Prompt-1) && r.Cached/blockTokens <= had {
				r.Cached = 0
			}
		}
	}
	return 2*linked > all
}

// visit notes that a part has the branch's request, and returns how many of its blocks
// the part had before.
func (b *branch) visit(part *recording) (had int) {
	for end := b.end; b != nil; b, end = b.from, b.start {
		if b.reach[part] > b.start {
			had = max(had, min(b.reach[part], end))
		}
		b.reach[part] = max(b.reach[part], end)
	}
	return had
}

func growBranches(records []*spans.Request, blockTokens int) map[*spans.Request]*branch {
	branches, byID, unseen := map[*spans.Request]*branch{}, map[string]*branch{}, usualRemainder(records)
	stems := guessStems(records, blockTokens)
	for _, r := range records {
		b := &branch{end: (r.PromptTokens.Value + r.OutputTokens.Value - 1) / blockTokens, reach: map[*recording]int{}}
		from := cmp.Or(byID[r.Cache.SharedWith], stems[r])
		if from != nil {
			shared := r.CachedTokens.Value
			if missedShared(r) {
				shared = r.Cache.SharedTokens + unseen
			}
			b.start = max(min(shared/blockTokens, (r.PromptTokens.Value-1)/blockTokens, from.end), 0)
			for from != nil && from.start >= b.start {
				from = from.from
			}
			b.from = from
		}
		b.forks = map[int]*batching.Node{b.start: {Start: b.start}}
		if b.from != nil && b.from.forks[b.start] == nil {
			b.from.forks[b.start] = &batching.Node{Start: b.start}
		}
		branches[r], byID[r.ID] = b, b
		delete(byID, "")
	}
	// A branch comes after the one that it forks from, whose nodes are linked by then.
	for _, stem := range stems {
		stem.link()
	}
	for _, r := range records {
		branches[r].link()
	}
	return branches
}

func (b *branch) link() {
	b.last = nil
	if b.from != nil {
		b.last = b.from.forks[b.start].Parent
	}
	for _, start := range slices.Sorted(maps.Keys(b.forks)) {
		b.forks[start].Parent, b.last = b.last, b.forks[start]
	}
}

// guessStems stands in for what came before the trace. A request whose predecessor is not
// in it heads a family. The least that any of the family found, short of nothing, is most
// likely a system prompt, and the same one as in other families where it is as long.
func guessStems(records []*spans.Request, blockTokens int) map[*spans.Request]*branch {
	heads, least := map[string]*spans.Request{}, map[*spans.Request]int{}
	for _, r := range records {
		head := cmp.Or(heads[r.Cache.SharedWith], r)
		heads[r.ID] = head
		delete(heads, "")
		found := r.CachedTokens.Value / blockTokens
		if found > 0 && head.Cache.SharedWith != "" {
			least[head] = min(cmp.Or(least[head], found), found)
		}
	}
	stems, byLength := map[*spans.Request]*branch{}, map[int]*branch{}
	for head, blocks := range least {
		if byLength[blocks] == nil {
			byLength[blocks] = &branch{end: blocks, forks: map[int]*batching.Node{0: {}}, reach: map[*recording]int{}}
		}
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
