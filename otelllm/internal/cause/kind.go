// Package cause works out why each request took the time that it did.
//
// The step model divides each step's time. What that time was to a request
// depends only on where the request stood: decoding in the step, left out of it,
// or waiting for admission. So the engine's [Clocks] keep one running clock for
// each of those, and a request's [Account] reads a clock only when its standing
// changes. A step does nothing for the requests whose standing stays the same.
//
// A request that is in no step has no such evidence. Its causes are an [Estimate].
package cause

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Kind is a [spans.Cause] as an index.
type Kind uint8

// The kinds. Those before frontend can follow from a step.
const (
	own Kind = iota
	prefill
	batch
	slots
	kv
	adapter
	stall
	unknown
	frontend
	remoteKV
	grammar
	modelLoad
	paused
	client
	kinds

	// NoReason is the reason of a request that the engine has not said to be waiting.
	NoReason = own
)

var names = [kinds]spans.Cause{
	own: spans.CauseOwn, prefill: spans.CausePrefill, batch: spans.CauseBatch, slots: spans.CauseSlots,
	kv: spans.CauseKV, adapter: spans.CauseAdapter, stall: spans.CauseStall, unknown: spans.CauseUnknown,
	frontend: spans.CauseFrontend, remoteKV: spans.CauseRemoteKV, grammar: spans.CauseGrammar,
	modelLoad: spans.CauseModelLoad, paused: spans.CausePaused, client: spans.CauseClient,
}

// Reason returns the kind of a cause, if an engine can give that as why a request
// waits. The empty cause is [NoReason].
func Reason(cause spans.Cause) (Kind, bool) {
	if cause == "" {
		return NoReason, true
	}
	i := slices.Index(names[:], cause)
	if i < 0 || Kind(i) == own || Kind(i) == stall || Kind(i) == frontend {
		return NoReason, false
	}
	return Kind(i), true
}

// External reports whether a request that waits for this reason is no work that
// the scheduler could be doing.
func (k Kind) External() bool { return k > frontend }

// stated reports whether, without steps, only the engine's word can give this kind.
func (k Kind) stated() bool { return k != own && k != stall && k != frontend && k != unknown }

// A clock has a time for each kind that can follow from a step.
type clock [frontend]time.Duration

func (c *clock) since(earlier *clock) (passed clock) {
	for k := range c {
		passed[k] = c[k] - earlier[k]
	}
	return passed
}

// times has a time for every kind.
type times [kinds]time.Duration

func (t *times) total() (sum time.Duration) {
	for _, d := range t {
		sum += d
	}
	return sum
}

// largest returns the kind, but own, with the most time.
func (t *times) largest() Kind {
	most := prefill
	for k := most; k < kinds; k++ {
		if t[k] > t[most] {
			most = k
		}
	}
	return most
}

// move takes up to the given time from the first kinds that have any, gives it to
// another, and returns how much that was.
func (t *times) move(amount time.Duration, to Kind, from ...Kind) (moved time.Duration) {
	for _, k := range from {
		taken := min(amount-moved, t[k])
		t[k] -= taken
		moved += taken
	}
	t[to] += moved
	return moved
}

// fit makes the times add up to a total, with none above its ceiling. They can be
// off by a little where a call is dated before a step that has already ended, or
// where an output is reported inside a step that has not.
func (t *times) fit(total time.Duration, ceiling *times) {
	for k := range t {
		t[k] = min(t[k], ceiling[k])
	}
	short := total - t.total()
	for k := Kind(0); k < kinds && short > 0; k++ {
		added := min(short, ceiling[k]-t[k])
		t[k] += added
		short -= added
	}
	for short < 0 {
		k := t.largest()
		if t[k] == 0 {
			k = own
		}
		taken := min(-short, t[k])
		t[k] -= taken
		short += taken
	}
}
