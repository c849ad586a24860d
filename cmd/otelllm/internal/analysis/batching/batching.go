// Package batching is a small model of a continuous-batching scheduler: a token
// budget, sequence slots, KV blocks and preemption, first come first served.
//
// It keeps no clock. Its caller submits sequences, asks for a step's work, and
// says when that step ended.
package batching

import (
	"slices"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
)

// Limits are what an operator can set.
type Limits struct {
	StepTokens, Sequences int
	// Blocks is the size of the KV cache, or 0 for a cache that never fills.
	Blocks int
}

// A Policy holds the ways in which engines differ.
type Policy struct {
	// PrefillFirst gives prefill steps of its own, ahead of any decoding, as SGLang
	// does. Otherwise prefill gets the tokens that decoding leaves, as in vLLM.
	PrefillFirst bool
	Admission    Admission
	// Recovers is true if a sequence finds its blocks in the prefix cache, as far as
	// nobody has taken them: its own after an eviction, and those of earlier prompts.
	Recovers bool
	// Overlaps is true if a step is planned while the one before it runs. A finished
	// sequence then keeps its slot and its blocks for one more step.
	Overlaps bool
	// DecodeTokens is what a decoding member computes in a step: 1, and its drafts.
	DecodeTokens int
	// BlockTokens is the size of a block. The engine keeps SpareBlocks for itself.
	BlockTokens, SpareBlocks int
}

// An Admission is the room in the KV cache that a sequence needs to start.
type Admission int

// The kinds of admission.
const (
	// ChunkFits asks only for the first chunk's blocks, as vLLM 0.10 does.
	ChunkFits Admission = iota
	// PromptFits wants room for the whole prompt, but takes it chunk by chunk, as
	// later releases of vLLM do.
	PromptFits
	// PromptHeld takes the whole prompt's blocks at once.
	PromptHeld
	// ReplyHeld also takes those of the longest reply allowed, so nothing is evicted.
	ReplyHeld
)

// An Engine schedules sequences.
type Engine struct {
	// Peak has the most tokens and sequences of any step so far.
	Peak Limits

	limits Limits
	policy Policy
	cache  cache

	// queue has the waiting sequences from head on. An evicted one goes back to the head.
	queue []*Sequence
	head  int
	// running are in order of admission.
	running []*Sequence
	// leaving have finished, but the scheduler does not know it yet.
	leaving []*Sequence

	// work is that of the step being planned, and speaking its members that get a token.
	work     stepmodel.Load
	speaking []*Sequence
	// lastEnd is when the step before it ended.
	lastEnd float64
}

// New returns an idle engine.
func New(limits Limits, policy Policy) *Engine {
	return &Engine{limits: limits, policy: policy, cache: newCache(limits.Blocks, policy)}
}

// Submit queues a new sequence. It must fit in the cache: see [Policy.BlocksFor].
func (e *Engine) Submit(s *Sequence) { s.length, e.queue = s.Prompt, append(e.queue, s) }

// Busy reports whether any sequence has not finished.
func (e *Engine) Busy() bool { return len(e.running) > 0 || e.head < len(e.queue) }

// BlocksInUse is the number of KV blocks that sequences hold.
func (e *Engine) BlocksInUse() int { return e.cache.size - e.cache.free }

// RanShort reports whether any sequence has been refused KV blocks.
func (e *Engine) RanShort() bool { return e.cache.refused }

// Plan returns the work of the next step, which may be none. Call
// [Engine.Complete] before planning another.
func (e *Engine) Plan() stepmodel.Load {
	e.work, e.speaking = stepmodel.Load{}, e.speaking[:0]
	if e.policy.PrefillFirst {
		// Only the latest to be admitted can be in the middle of its prefill.
		if last := len(e.running) - 1; last >= 0 && !e.running[last].decoding {
			e.advance(last)
		}
		e.admit()
		if e.work.Prefill.Tokens > 0 {
			return e.work
		}
	}
	head := e.head
	e.advance(0)
	// After an eviction, a newcomer would take the room that was just made.
	if !e.policy.PrefillFirst && e.head == head {
		e.admit()
	}
	return e.work
}

func (e *Engine) budget() int { return e.limits.StepTokens - e.work.Tokens() }

// advance schedules the running sequences from the first given, and evicts the
// latest to be admitted where blocks are short.
func (e *Engine) advance(first int) {
	for i := first; i < len(e.running) && e.budget() > 0; i++ {
		s := e.running[i]
		tokens := min(s.length-s.computed, e.budget())
		for s.computed+tokens > s.room && !e.cache.grow(s, s.computed+tokens) {
			if e.evictLatest() == s {
				return
			}
		}
		if s.decoding {
			e.decode(s)
		} else {
			e.prefill(s, tokens)
		}
	}
}

func (e *Engine) evictLatest() *Sequence {
	s := e.running[len(e.running)-1]
	e.running = e.running[:len(e.running)-1]
	e.cache.release(s)
	e.head--
	e.queue[e.head], s.decoding = s, false
	return s
}

func (e *Engine) admit() {
	for ; e.head < len(e.queue) && len(e.running)+len(e.leaving) < e.limits.Sequences && e.budget() > 0; e.head++ {
		s := e.queue[e.head]
		// The last token is computed even if it is cached, since it gives the next.
		cached := min(max(s.Cached, e.cache.find(s)), s.length-1)
		tokens := min(s.length-cached, e.budget())
		wanted, taken := e.policy.room(s, cached+tokens)
		if !e.cache.fits(s, wanted) {
			return
		}
		e.cache.claim(s)
		e.cache.grow(s, taken)
		if s.computed == 0 {
			s.Found = cached
		}
		s.computed = cached
		e.running = append(e.running, s)
		e.prefill(s, tokens)
	}
}

// room returns the tokens for which a sequence must find room to be admitted, and
// those for which it takes room at once.
func (p *Policy) room(s *Sequence, chunkEnd int) (wanted, taken int) {
	switch p.Admission {
	case ChunkFits:
		return chunkEnd, chunkEnd
	case PromptFits:
		return s.length, chunkEnd
	case PromptHeld:
		return s.length, s.length
	default:
		return s.longest(), s.longest()
	}
}

// BlocksFor returns the size of the smallest cache in which a request can run.
func (p *Policy) BlocksFor(r *Request) int {
	tokens := r.Prompt + r.Tokens - 1
	if p.Admission == ReplyHeld {
		tokens = r.longest()
	}
	return p.blocksFor(tokens) + p.SpareBlocks
}

// decode is apart from prefill so that it is inlined: a replay spends most of its time on it.
func (e *Engine) decode(s *Sequence) {
	e.work.DecodeTokens += min(e.policy.DecodeTokens, e.budget())
	e.work.Context += s.length
	s.computed, e.speaking = s.length, append(e.speaking, s)
}

func (e *Engine) prefill(s *Sequence, tokens int) {
	e.work.Prefill.Tokens += tokens
	e.work.Prefill.Attention += tokens * (2*s.computed + tokens) / 2
	s.computed += tokens
	e.cache.publish(s)
	if s.computed == s.length {
		e.speaking = append(e.speaking, s)
	}
}

// Complete gives out the tokens of the planned step at the time end, and tells
// onGaps of the times since those sequences' previous outputs.
func (e *Engine) Complete(end float64, onGaps func(seconds float64, count int)) {
	e.Peak.StepTokens, e.Peak.Sequences = max(e.Peak.StepTokens, e.work.Tokens()), max(e.Peak.Sequences, len(e.running)+len(e.leaving))
	e.releaseLeaving()
	// Most members also had a token from the previous step, and so have the same gap.
	inStride := 0
	for _, s := range e.speaking {
		switch {
		case s.outputs == 0:
		case s.LastToken == e.lastEnd:
			inStride++
		default:
			onGaps(end-s.LastToken, 1)
		}
		s.output(end)
		if s.finished() {
			e.leaving = append(e.leaving, s)
		}
	}
	if inStride > 0 {
		onGaps(end-e.lastEnd, inStride)
	}
	e.lastEnd = end
	if len(e.leaving) > 0 {
		e.running = slices.DeleteFunc(e.running, (*Sequence).finished)
	}
	if !e.policy.Overlaps || !e.Busy() {
		e.releaseLeaving()
	}
}

func (e *Engine) releaseLeaving() {
	for _, s := range e.leaving {
		e.cache.release(s)
	}
	e.leaving = e.leaving[:0]
}
