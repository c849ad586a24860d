package output

import "github.com/otelllm/otelllm-go/spans"

// prompt is what is known of a request's prompt, and what of that has gone into
// a tally, so that nothing goes in twice.
type prompt struct {
	size, cached, transferred                  int
	sizeKnown, cachedKnown                     bool
	sizeCounted, sourcesCounted, lookupCounted bool
}

// SetPrompt gives the prompt's size, unless that has been counted.
func (l *Log) SetPrompt(size spans.Optional[int]) {
	if p := &l.prompt; !p.sizeCounted {
		p.size, p.sizeKnown = size.Get()
	}
}

// Prompt returns the prompt's size, or 0 if that is unknown.
func (l *Log) Prompt() int { return l.prompt.size }

// Reused returns how much of the prompt is known not to need computing.
func (l *Log) Reused() int { return l.prompt.cached + l.prompt.transferred }

// ReusedKnown reports whether the engine has said so.
func (l *Log) ReusedKnown() bool { return l.prompt.cachedKnown }

// SetCached gives the prompt's hit in the prefix cache, unless that has been counted.
func (l *Log) SetCached(tokens int) {
	if p := &l.prompt; !p.sourcesCounted {
		p.cached, p.cachedKnown = tokens, true
	}
}

// SetTransferred gives the part of the prompt whose KV came from elsewhere.
func (l *Log) SetTransferred(tokens int) {
	if p := &l.prompt; !p.sourcesCounted {
		p.transferred, p.cachedKnown = tokens, true
	}
}

// CountPrompt adds to t what is known of the prompt and not yet counted. It is
// due from the first output on.
func (l *Log) CountPrompt(t *spans.Tally) {
	p := &l.prompt
	if !p.sizeKnown || l.prior > 0 {
		return
	}
	if !p.sizeCounted {
		p.sizeCounted = true
		t.PromptTokens += p.size
	}
	if p.cachedKnown && !p.sourcesCounted {
		p.sourcesCounted = true
		cached := min(p.cached, p.size)
		transferred := min(p.transferred, p.size-cached)
		t.CachedTokens += cached
		t.TransferredTokens += transferred
		t.ComputedTokens += p.size - cached - transferred
	}
}

// CountLookup counts the request's lookup in the prefix cache, once, if its
// result is known.
func (l *Log) CountLookup(lookups *spans.Lookups) {
	if l.prompt.cachedKnown {
		l.CountLookupOf(l.prompt.cached, lookups)
	}
}

// CountLookupOf is CountLookup for a result that came too late for the record.
func (l *Log) CountLookupOf(cached int, lookups *spans.Lookups) {
	if p := &l.prompt; !p.lookupCounted && p.sizeKnown && l.prior == 0 {
		p.lookupCounted = true
		lookups.Queries += p.size
		lookups.Hits += min(cached, p.size)
	}
}

// SkipLookup says that a step has counted the lookup among its own.
func (l *Log) SkipLookup() { l.prompt.lookupCounted = true }
