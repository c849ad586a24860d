package cause

import "time"

// Others' work arrives by the clock. So while an engine loses time the work piles up, and
// a request that is kept for longer meets more of it. That is the lost time's doing, and
// no fault of the others.

const (
	// Lost time leaves a wake of wakeFactor times its length, and at most longestWake.
	wakeFactor, longestWake = 4, time.Minute
	// The usual crowd is that of about the last crowdMemory of a request's own work.
	crowdMemory = time.Minute
	// The crowd varies by more than a loss of this fraction of a request's life adds to it.
	hiccupDivisor = 6
)

// A crowd is how much of others' work a request meets while nothing is wrong.
type crowd struct {
	// usual sums the steps outside any wake, as they were to a request past its prefill.
	usual                  times
	wakeUntil, lastArrival time.Duration
}

func (c *crowd) follow(t *turn) {
	switch lost := t.step.Excess() + t.pause.Excess(); {
	case lost > 0:
		c.wakeUntil = min(max(c.wakeUntil, t.end)+wakeFactor*min(lost, longestWake), t.end+longestWake)
	case t.end < c.wakeUntil || t.provisional:
	case t.seen.Decoders == 0:
		t.addStep(&c.usual, leftOut)
	default:
		t.addStep(&c.usual, decoding)
		if c.usual[own] > crowdMemory {
			c.usual.prorate(c.usual.total()/2, c.usual.total())
		}
	}
}

// bookPileUp moves to a request's stall or slowdown what it met of others' work beyond the
// usual, as far as the lost time's share of its life explains that. What is owed to one
// long prompt or context stays where it is.
func (a *Account) bookPileUp(hang, longContext time.Duration) {
	l, to, log := a.ledger, stall, a.ledger.stalls
	if a.spent[slowdown] > a.spent[stall] {
		to, log = slowdown, l.slowdowns
	}
	during := log.since(a.arrived)
	if len(during) == 0 || l.crowd.lastArrival <= during[0].from {
		return
	}
	// Work was piling up before it arrived, if that was during a stall.
	lost := a.spent[stall] + a.spent[slowdown] - hang + scale(during[0].took, max(a.arrived-during[0].from, 0), during[0].length())
	if hiccupDivisor*lost < a.reached-a.arrived {
		return
	}
	move := func(k kind, owed time.Duration) {
		usual := time.Duration(float64(a.spent[own]) * float64(l.crowd.usual[k]) / float64(max(l.crowd.usual[own], 1)))
		met := a.spent[k]
		piled := min(met-max(usual, owed), scale(met, lost, lost+a.spent[own]))
		if piled > 0 {
			a.spent.move(piled, to, k)
			a.atFirstOutput.move(scale(a.atFirstOutput[k], piled, met), to, k)
		}
	}
	move(prefill, a.blameFor(prefill).worst.took)
	// After a cold start, a large batch may be the usual one.
	if l.crowd.usual[own] > 0 {
		move(batch, longContext)
	}
}
