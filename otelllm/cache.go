package otelllm

import (
	"slices"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/prefix"
	"github.com/otelllm/otelllm-go/otelllm/internal/timeline"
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

// A lookup is a request's fingerprint, and then what the index made of it.
type lookup struct {
	pieces Fingerprint
	prefix.Result
}

// describePrompt takes a session, and a fingerprint unless the request has had one.
func (r *Request) describePrompt(session string, f Fingerprint) {
	if session != "" {
		r.about.more().session = bounded.Text(session)
	}
	if len(f) > 0 && r.lookup() == nil && r.asParent == nil && r.steps.Latest.Last == 0 {
		r.about.more().lookup = &lookup{pieces: slices.Clone(f[:min(len(f), prefix.MaxPieces)])}
	}
}

func (r *Request) lookup() *lookup { return r.about.seldom().lookup }

// lookUp asks the index, once the engine has said what its cache had at the request's admission.
func (r *Request) lookUp(admitted moment) {
	e, l := r.engine, r.lookup()
	if l == nil && !e.cache.InUse() {
		return
	}
	q := prefix.Query{
		ID: r.about.ID, Tenant: r.about.Tenant, Adapter: r.about.adapter, At: r.times.Time(admitted),
		Tokens: r.outputs.Prompt(), Reused: r.outputs.Reused(),
	}
	if l != nil && l.pieces != nil {
		var fits bool
		q.Pieces, l.pieces = l.pieces, nil
		if l.Result, fits = e.cache.Look(&q); !fits {
			e.drop(dropFingerprint, 1)
		}
	}
	e.cache.Wrote(&q)
}

// markComputed tells the index that the engine has got through the prompt.
func (r *Request) markComputed(at moment) {
	if l := r.lookup(); l != nil {
		r.engine.cache.Computed(&l.Result, r.times.Time(at))
	}
}

// closeLookup is due at the outcome. Without steps, the cache's hit may be known only then.
func (r *Request) closeLookup(at moment, outcome Outcome) {
	firstToken, served := r.times.At(timeline.FirstToken)
	if !served {
		firstToken, served = at, outcome.Success()
	}
	if served && r.steps.Latest.Last == 0 {
		admitted, _ := r.times.At(timeline.Scheduled)
		r.lookUp(max(admitted, r.times.Arrived))
	}
	if l := r.lookup(); l != nil {
		if served {
			r.markComputed(firstToken)
		}
		l.Forget()
		l.pieces = nil
	}
}

// miss returns what the request's prefill owes to a miss.
func (r *Request) miss() (m cause.Miss) {
	if l := r.lookup(); l != nil && l.MissedTokens.Value > 0 {
		m = cause.Miss{From: r.outputs.Reused().Value, Tokens: l.MissedTokens.Value, Reason: l.Reason, By: cause.Suspect{ID: l.By, Tenant: l.ByTenant}}
		if m.Prefilled = r.steps.PrefillTokens; m.Prefilled == 0 {
			m.Prefilled = r.outputs.Prompt() - m.From
		}
	}
	return m
}
