package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// This file moves an account forwards in time: by a running total if it follows one,
// and otherwise by the pieces of each turn that it was there for.

// pickupDelay is how soon after a step's end a scheduler has queued what came in
// during that step.
const pickupDelay = 2 * time.Millisecond

func (a *Account) standing() standing {
	switch {
	case a.position == admitted:
		return leftOut
	case a.hasAdapter:
		return waitingWithAdapter
	}
	return waiting
}

// follow makes the account follow a running total, from the ledger's present on.
func (a *Account) follow(as standing) {
	a.detach()
	a.follows = &a.ledger.totals[as]
	a.mark = a.follows.times
	a.follows.followers++
}

// makePending has the account booked turn by turn, until it can follow a total.
func (a *Account) makePending() {
	if l := a.ledger; a.position != outside && a.pendingAt == 0 {
		a.detach()
		l.pending = append(l.pending, a)
		a.pendingAt = len(l.pending)
	}
}

// detach ends either way of being booked.
func (a *Account) detach() {
	if a.follows != nil {
		a.follows.followers--
	}
	if l := a.ledger; a.pendingAt > 0 {
		last := len(l.pending) - 1
		l.pending[a.pendingAt-1], l.pending[last].pendingAt = l.pending[last], a.pendingAt
		l.pending[last], l.pending = nil, l.pending[:last]
	}
	a.follows, a.pendingAt = nil, 0
}

// followIfCaughtUp ends the account's time as pending, if the ledger has passed its
// last change. A queued request stays until a step has had the chance to admit it.
func (a *Account) followIfCaughtUp() {
	switch l := a.ledger; {
	case a.reason != "" && a.reached >= a.reasonFrom:
		a.detach()
	case a.reason == "" && a.reached == l.now && (a.position == admitted || a.queuedAt <= l.last.chosen):
		a.follow(a.standing())
	}
}

// serve books a turn for one of its step's members.
func (a *Account) serve(t *turn, m *Member) {
	if a.position == closed {
		return
	}
	// A request that was never queued has reached the scheduler now.
	a.Queue(max(t.chosen, a.queuedAt), false)
	a.pickUp(t)
	a.catchUp(m.Until)
	// A reason that was given after the step had chosen its members is for later steps.
	if a.reason == "" || a.reasonFrom > t.chosen {
		a.bookPiece(t, piece{isPause: true}, m.Until)
	} else {
		a.bookPiece(t, piece{isPause: true}, a.untilReason(m.Until))
		a.endReason(min(m.Until, t.start))
	}
	a.bookPiece(t, piece{member: m}, m.Until)
	if t.launched > 0 && a.ledger.hindsight == nil {
		// It sat through the launch of its own chunk, which was booked as another's.
		a.spent.move(scale(m.took, t.launched, t.launched+t.step.Prefill), own, prefill)
	}
	a.position, a.servedAt = admitted, t.end
	a.makePending()
}

// sitOut books a turn for a pending account, unless it was a member.
func (a *Account) sitOut(t *turn) {
	if a.reached >= t.end || a.queuedAt > t.end {
		return
	}
	a.pickUp(t)
	a.catchUp(t.end)
	as := a.standing()
	if a.queuedAt > t.chosen {
		as = leftOut
	}
	t.count(as, a.bookTurn(t, as, a.untilReason(t.end)))
}

// pickUp books the time before the request was queued, if the scheduler looks at new requests
// only between steps. Then the request was queued as a step ended, and had been waiting for that
// whole turn. Otherwise that time is the frontend's.
func (a *Account) pickUp(t *turn) {
	if a.reached >= a.queuedAt {
		return
	}
	l, until := a.ledger, a.untilReason(a.queuedAt)
	inPause := a.queuedAt <= t.start && t.from == l.now
	if a.queuedAt >= l.now && (inPause || a.queuedAt <= l.now+pickupDelay) {
		a.book(frontend, min(l.last.from, until))
		l.last.chargeLatecomer(a.bookTurn(l.last, leftOut, until))
		if inPause {
			a.bookPiece(t, piece{isPause: true, as: leftOut}, until)
		}
	}
	a.book(frontend, until)
}

// untilReason returns a moment, or the start of a wait with a stated reason if that is earlier.
func (a *Account) untilReason(until time.Duration) time.Duration {
	if a.reason != "" {
		return min(until, a.reasonFrom)
	}
	return until
}

// endReason books the wait that the engine gave a reason for, and forgets the reason.
func (a *Account) endReason(until time.Duration) {
	if a.reason == "" {
		return
	}
	a.bookUnseen(a.untilReason(until))
	if a.reason == spans.CauseUnknown {
		a.statedUnknown += max(until-a.reached, 0)
	}
	a.book(kindOf(a.reason), until)
	a.reason = ""
}

// catchUp books the time up to a moment, as far as the ledger has come.
func (a *Account) catchUp(until time.Duration) {
	l := a.ledger
	until = a.untilReason(min(until, l.now))
	switch {
	case until <= a.reached || a.position == outside:
	case a.follows == nil:
		a.book(frontend, min(a.queuedAt, until))
		a.bookTurn(l.last, leftOut, until)
	default:
		passed := a.follows.since(&a.mark)
		passed.prorate(until-a.reached, l.now-a.reached)
		a.mark.add(&passed)
		a.spent.add(&passed)
		for _, k := range [...]kind{prefill, slots, kv} {
			a.blameSpell(k, passed[k])
		}
		// A total leaves out the time in which the engine had no work.
		a.spent[unknown] += until - a.reached - passed.total()
		a.reached = until
	}
}

// book gives all the time up to a moment to one kind.
func (a *Account) book(k kind, until time.Duration) {
	if until > a.reached {
		a.blameSpell(k, until-a.reached)
		a.spent[k] += until - a.reached
		a.reached = until
	}
}

// bookTurn books what is left of a turn, up to a moment, for a request that was not a
// member. It returns what fraction of the step that was.
func (a *Account) bookTurn(t *turn, as standing, until time.Duration) float64 {
	a.bookPiece(t, piece{isPause: true, as: as}, until)
	return float64(a.bookPiece(t, piece{as: as}, until)) / float64(max(t.length(), 1))
}

// bookPiece books what is left of a pause or a step, up to a moment, and returns how
// much that was. Nothing explains any time before it.
func (a *Account) bookPiece(t *turn, p piece, until time.Duration) time.Duration {
	whole := t.whole(&p)
	a.book(unknown, min(whole.from, until))
	p.period = period{a.reached, min(whole.to, until)}
	if p.length() <= 0 {
		return 0
	}
	passed := t.times(&p)
	a.spent.add(&passed)
	a.blamePiece(t, &p, passed[prefill])
	a.blameSpell(slots, passed[slots])
	if p.member == nil {
		a.blameSpell(kv, passed[kv])
	}
	a.reached = p.to
	// Hindsight would change nothing in a short pause.
	if h := a.ledger.hindsight; h != nil && !a.isCopy && (!p.isPause || whole.length() >= leastPause) {
		t.pieces, h.pieces = append(t.pieces, firstPiece{p, a, a.outputs}), h.pieces+1
	}
	return p.length()
}

// inFirstStep reports whether the step that admitted the request has yet to end.
func (a *Account) inFirstStep(p *Present) bool {
	return a.position <= queued && p.Admitted.Known && (a.reason == "" || a.reasonFrom <= p.Admitted.Value)
}

// atHand reports whether the request is work that the scheduler could do.
func (a *Account) atHand() bool { return a.position != outside && !a.WaitsOutside() }

// hangs reports whether the engine hangs, and the request with it.
func (a *Account) hangs(p *Present) bool {
	return (a.atHand() || a.inFirstStep(p)) && a.ledger.hung(p.WorkSince, p.Now)
}

// bookRest books all the time up to the present, and returns how much of it is a hang.
func (a *Account) bookRest(p *Present) (hang time.Duration) {
	a.catchUp(p.Now)
	waited, hangs := p.Now, a.hangs(p)
	if hangs && a.atHand() {
		waited = min(max(a.ledger.now, a.queuedAt), p.Now)
	} else if a.inFirstStep(p) {
		waited = min(p.Admitted.Value, p.Now)
	}
	a.endReason(waited)
	a.bookUnseen(waited)
	if hangs {
		hang = max(p.Now-a.reached, 0)
		a.book(stall, p.Now)
	}
	a.book(unknown, p.Now)
	return hang
}

// bookUnseen books time that no ended step covers. A limit that held a request
// back in the last step is taken to hold still. Of the rest nothing is known.
func (a *Account) bookUnseen(until time.Duration) {
	if a.position == outside {
		a.book(frontend, until)
	}
	a.book(frontend, min(a.queuedAt, until))
	if k := a.ledger.last.ordinary[a.standing()]; k.blocks() {
		a.book(k, until)
	}
	a.book(unknown, until)
}
