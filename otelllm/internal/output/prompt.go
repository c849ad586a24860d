package output

import "github.com/otelllm/otelllm-go/spans"

// prompt is what is known of a request's prompt, and what of that has gone into
// a tally. What has been counted can no longer be changed, and nothing goes in twice.
type prompt struct {
	size, cached                spans.Optional[int]
	transferred                 int
	sizeCounted, sourcesCounted bool
	// LookupCounted is true once the lookup in the prefix cache is in a tally.
	LookupCounted bool
}

// Prompt returns the prompt's size, or 0 if that is unknown.
func (p *prompt) Prompt() int { return p.size.Value }

// Reused returns how much of the prompt needs no computing, if the engine has said.
func (p *prompt) Reused() spans.Optional[int] {
	return spans.Optional[int]{Value: p.cached.Value + p.transferred, Known: p.cached.Known}
}

// SetPrompt gives the prompt's size.
func (p *prompt) SetPrompt(size spans.Optional[int]) {
	if !p.sizeCounted {
		p.size = size
	}
}

// SetCached gives the prompt's hit in the prefix cache.
func (p *prompt) SetCached(tokens int) {
	if !p.sourcesCounted {
		p.cached = spans.Known(tokens)
	}
}

// SetTransferred gives the part of the prompt whose KV came from elsewhere.
func (p *prompt) SetTransferred(tokens int) {
	if !p.sourcesCounted {
		p.transferred, p.cached.Known = tokens, true
	}
}

// CountPrompt adds to t what is known of the prompt and not yet counted. It is
// due from the first output on.
func (l *Log) CountPrompt(t *spans.Tally) {
	size, known := l.size.Get()
	if !known || l.Prior > 0 {
		return
	}
	if !l.sizeCounted {
		l.sizeCounted = true
		t.PromptTokens += size
	}
	if l.cached.Known && !l.sourcesCounted {
		l.sourcesCounted = true
		cached := min(l.cached.Value, size)
		transferred := min(l.transferred, size-cached)
		t.CachedTokens += cached
		t.TransferredTokens += transferred
		t.ComputedTokens += size - cached - transferred
	}
}

// CountLookup counts the request's lookup in the prefix cache, if its result is known.
func (l *Log) CountLookup(lookups *spans.Lookups) {
	if l.cached.Known {
		l.CountLookupOf(l.cached.Value, lookups)
	}
}

// CountLookupOf is CountLookup for a result that came too late for the record.
func (l *Log) CountLookupOf(cached int, lookups *spans.Lookups) {
	if !l.LookupCounted && l.size.Known && l.Prior == 0 {
		l.LookupCounted = true
		lookups.Queries += l.size.Value
		lookups.Hits += min(cached, l.size.Value)
	}
}
