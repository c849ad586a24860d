package cause

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	// An excess is extended by the next one like it, up to about the period of a poll.
	longestExcess = 100 * time.Millisecond
	maxExcesses   = 256
)

// An excess is what one turn lost to a stall or a slowdown, and why.
type excess struct {
	period
	took time.Duration
	sighted
}

// excesses are at least the latest maxExcesses of a kind, oldest first.
type excesses []excess

// noteExcess notes a turn's stall and slowdown, and gives a step's record the reason of the larger.
func (l *Ledger) noteExcess(t *turn, rec *spans.Step) {
	stalled, slowed, g := t.pause.Stall+t.step.Stall, t.pause.Slowdown+t.step.Slowdown, &l.evidence
	note := func(log *excesses, took time.Duration, k kind) {
		if took == 0 {
			return
		}
		why := g.pick(t.evidence, took, k)
		if why.account != nil {
			why.account.delayOthers(why.by.took, max(float64(t.size-1), 0)+t.sharers+t.blocked)
			why.account = nil // or the log would keep the request in memory
		}
		log.add(excess{period{t.from, t.end}, took, why})
		if took >= max(stalled, slowed) && rec.Stall+rec.Slowdown > 0 {
			rec.Reason, rec.Where = why.reason, why.where
		}
	}
	switch {
	case stalled+slowed > 0:
		note(&l.slowdowns, slowed, slowdown)
		note(&l.stalls, stalled, stall)
	case g.throttle != t.throttle:
		g.throttle, g.calm = t.throttle, 0
	case t.peer == 0:
		g.calm++
	}
}

func (x *excesses) add(latest excess) {
	if n := len(*x); n > 0 {
		last := &(*x)[n-1]
		if last.to == latest.from && latest.to-last.from <= longestExcess && last.reason == latest.reason && last.by.Suspect == latest.by.Suspect {
			last.to, last.took, last.by.took = latest.to, last.took+latest.took, last.by.took+latest.by.took
			return
		}
	}
	if len(*x) == 2*maxExcesses {
		*x = slices.Delete(*x, 0, maxExcesses)
	}
	*x = append(*x, latest)
}

// since returns those that ended after a moment.
func (x excesses) since(at time.Duration) excesses {
	return x[sort.Search(len(x), func(i int) bool { return x[i].to > at }):]
}

// explainLate looks again at the evidence for those in a period.
func (x excesses) explainLate(during period, g *evidenceLog, k kind) {
	for x = x.since(during.from); len(x) > 0 && x[0].from < during.to; x = x[1:] {
		e := &x[0]
		why := g.pick(g.sum(make([]sighted, 0, 4), period{}, e.period), e.took, k)
		if e.reason == "" {
			e.reason, e.by = why.reason, why.by
		}
		e.where = cmp.Or(e.where, why.where)
	}
}

// blame gives an account the reason that took the most in its life, which may be none, with
// the other request that had the largest hand in it.
func (x excesses) blame(a *Account, k kind) {
	x, b := x.since(a.arrived), a.blameFor(k)
	after := func(e *excess, d time.Duration) time.Duration { return scale(d, e.to-a.arrived, e.length()) }
	byReason := map[spans.Reason]time.Duration{}
	var run time.Duration
	for i := range x {
		// In a slowdown there are hundreds, so the map is spared until the reason changes.
		run += after(&x[i], x[i].took)
		if reason := x[i].reason; i+1 == len(x) || x[i+1].reason != reason {
			byReason[reason], run = byReason[reason]+run, 0
			if byReason[reason] > byReason[b.reason] {
				b.reason = reason
			}
		}
	}
	var longest time.Duration
	for i := range x {
		e := &x[i]
		if e.by.ID != "" && e.reason == b.reason && e.by.ID != a.self.ID {
			b.add(charge{e.by.Suspect, after(e, e.by.took)})
		}
		if e.where != "" && e.reason == b.reason && after(e, e.took) > longest {
			b.where, longest = e.where, after(e, e.took)
		}
	}
}
