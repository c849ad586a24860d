package otelllm

import (
	"cmp"
	"slices"

	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/prefix"
	"github.com/otelllm/otelllm-go/spans"
)

// This file takes a request's fingerprint to the index of prompts, and its miss to the causes.

const defaultIndexBytes = 64 << 20

// WithPromptIndex gives the engines that get this same option one index of recent prompts,
// which grows to about the given size, or to 64 MiB for 0. They can then tell what another
// has computed. By default an engine has its own, and those of package setup share one.
func WithPromptIndex(bytes int) Option {
	if bytes <= 0 {
		bytes = defaultIndexBytes
	}
	index := prefix.NewIndex(bytes)
	return func(c *config) { c.index = index }
}

// setFingerprint ignores a second one, and one that comes after the request's first step.
func (r *Request) setFingerprint(f Fingerprint) {
	if len(f) > 0 && !r.fingerprinted && len(r.rec.Steps) == 0 {
		r.fingerprinted, r.pieces = true, slices.Clone(f[:min(len(f), prefix.MaxPieces)])
	}
}

// lookUp asks the index, once the engine has said what its cache had at the request's admission.
func (r *Request) lookUp(admitted moment) {
	e := r.engine
	if !r.fingerprinted && !e.cache.InUse() {
		return
	}
	q := prefix.Query{
		ID: r.self.ID, Tenant: r.self.Tenant, Adapter: r.rec.Adapter, At: r.time(admitted), Pieces: r.pieces,
		Tokens: r.rec.PromptTokens.Value, Reused: spans.Optional[int]{Value: r.reused(), Known: r.rec.CachedTokens.Known},
	}
	if r.pieces != nil {
		found, fits := e.cache.Look(&q)
		if !fits {
			e.drop(dropFingerprint)
		}
		r.found, r.pieces = found, nil
	}
	e.cache.Wrote(&q)
}

// markComputed tells the index that the engine has got through the prompt.
func (r *Request) markComputed(at moment) {
	if r.fingerprinted {
		r.engine.cache.Computed(&r.found, r.time(at))
	}
}

// closeLookup is due at the outcome. Without steps, the cache's hit may be known only then.
func (r *Request) closeLookup(at moment) {
	if r.rec.Served() {
		if len(r.rec.Steps) == 0 {
			r.lookUp(max(r.moment(r.rec.Scheduled).Value, r.arrived))
		}
		if firstToken, known := r.moment(r.rec.FirstToken).Get(); known {
			at = firstToken
		}
		r.markComputed(at)
	}
	r.pieces = nil
}

// bookMiss books what the request's prefill owes to a miss, in its account or a copy of it.
func (r *Request) bookMiss(a *cause.Account) {
	a.BookMiss(&r.found, r.reused(), cmp.Or(r.rec.PrefillTokens, r.rec.PromptTokens.Value-r.reused()))
}
