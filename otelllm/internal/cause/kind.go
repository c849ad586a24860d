package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A kind is a [spans.Cause] as an index.
type kind uint8

const kinds = kind(spans.NumCauses)

func kindOf(cause spans.Cause) kind { return kind(cause.Index()) }

// These are the kinds that the package has a rule for.
var (
	own       = kindOf(spans.CauseOwn)
	prefill   = kindOf(spans.CausePrefill)
	batch     = kindOf(spans.CauseBatch)
	slots     = kindOf(spans.CauseSlots)
	kv        = kindOf(spans.CauseKV)
	cacheMiss = kindOf(spans.CauseCacheMiss)
	adapter   = kindOf(spans.CauseAdapter)
	stall     = kindOf(spans.CauseStall)
	slowdown  = kindOf(spans.CauseSlowdown)
	peer      = kindOf(spans.CausePeer)
	frontend  = kindOf(spans.CauseFrontend)
	modelLoad = kindOf(spans.CauseModelLoad)
	unknown   = kindOf(spans.CauseUnknown)
)

var names = spans.Causes()

// stated reports whether, without steps, only the engine's word can give this kind.
func (k kind) stated() bool { return k != unknown && names[k].Info().Stated }

// blocks reports whether a request that waits for this could not have been in a step,
// whatever the step did.
func (k kind) blocks() bool { return k == slots || k == kv || k == adapter }

// times has a time for every kind.
type times [kinds]time.Duration

func (t *times) add(other *times) {
	for k := range t {
		t[k] += other[k]
	}
}

func (t *times) since(earlier *times) (passed times) {
	for k := range t {
		passed[k] = t[k] - earlier[k]
	}
	return passed
}

func (t *times) total() (sum time.Duration) {
	for _, d := range t {
		sum += d
	}
	return sum
}

// largest returns the kind, but own, with the most time.
func (t *times) largest() kind {
	most := unknown
	for k := range kinds {
		if t[k] > t[most] && k != own {
			most = k
		}
	}
	return most
}

// move takes up to the given time from the first kinds that have any, gives it to
// another, and returns how much that was.
func (t *times) move(amount time.Duration, to kind, from ...kind) (moved time.Duration) {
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
	short := total
	for k := range t {
		t[k] = min(t[k], ceiling[k])
		short -= t[k]
	}
	for k := kind(0); k < kinds && short > 0; k++ {
		added := min(short, ceiling[k]-t[k])
		t[k] += added
		short -= added
	}
	t.prorate(total, total-short)
}

// prorate scales the times by part over whole. If they added up to the whole, they
// then add up to the part exactly.
func (t *times) prorate(part, whole time.Duration) {
	if part >= whole {
		return
	}
	var sum, given time.Duration
	for k, d := range t {
		if d != 0 {
			sum += d
			t[k] = scale(part, sum, whole) - given
			given += t[k]
		}
	}
}

// scale returns d times part over whole, for a part no larger than the whole.
func scale(d, part, whole time.Duration) time.Duration {
	if part >= whole {
		return d
	}
	return min(time.Duration(float64(d)*float64(part)/float64(whole)), d)
}
