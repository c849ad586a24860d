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
	a.follows, a.followsAs, a.total = true, as, a.ledger.totals[as]
	a.ledger.followers[as]++
}

// makePending has the account booked turn by turn, until it can follow a total.
func (a *Account) makePending() {
	a.detach()
	if l := a.ledger; a.position != outside {
		l.pending = append(l.pending, a)
		a.pendingAt = int32(len(l.pending))
	}
}

// detach ends either way of being booked.
func (a *Account) detach() {
	l := a.ledger
	if a.follows {
		a.follows = false
		l.followers[a.followsAs]--
	}
	if a.pendingAt > 0 {
		last := len(l.pending) - 1
		moved := l.pending[last]
		l.pending[a.pendingAt-1], moved.pendingAt = moved, a.pendingAt
		l.pending[last], a.pendingAt = nil, 0
		l.pending = l.pending[:last]
	}
}

// followIfCaughtUp ends the account's time as pending, if the ledger has passed its
// last change. A queued request stays until a step has had the chance to admit it.
func (a *Account) followIfCaughtUp() {
	switch l := a.ledger; {
	case a.reason != "":
		if a.reached >= a.reasonFrom {
			a.detach()
		}
	case a.reached == l.now && (a.position == admitted || a.queuedAt <= l.last.chosen):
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
	a.catchUp(min(m.Until, a.ledger.now))
	if a.reason == "" || a.reasonFrom > t.chosen {
		a.bookPiece(piece{turn: t, isPause: true}, m.Until)
	} else {
		a.bookPiece(piece{turn: t, isPause: true}, min(m.Until, a.reasonFrom))
		a.endReason(min(m.Until, t.start))
	}
	a.bookPiece(piece{turn: t, member: m}, m.Until)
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
	until := a.limitedByReason(t.end)
	a.catchUp(min(until, a.ledger.now))
	as := a.standing()
	if a.queuedAt > t.chosen {
		as = leftOut
	}
	t.count(as, a.bookTurn(t, as, until))
}

// pickUp books the time before the request was queued. That is the frontend's,
// unless the scheduler looks at new requests only between steps. Then the request
// was queued as a step ended, and had been waiting for that whole turn.
func (a *Account) pickUp(t *turn) {
	if a.reached >= a.queuedAt {
		return
	}
	l, until := a.ledger, a.limitedByReason(a.queuedAt)
	inPause := a.queuedAt <= t.start && t.from == l.now
	if a.queuedAt >= l.now && (inPause || a.queuedAt <= l.now+pickupDelay) {
		a.book(frontend, min(l.last.from, until))
		l.last.chargeLatecomer(a.bookTurn(l.last, leftOut, until))
		if inPause {
			a.bookPiece(piece{turn: t, isPause: true, as: leftOut}, until)
		}
	}
	a.book(frontend, until)
}

// chargeLatecomer charges the prefills of a turn that has ended with the delay of one
// more request, which was there for some fraction of the step.
func (t *turn) chargeLatecomer(fraction float64) {
	t.sharers += fraction
	if t.provisional || t.heaviest.took == 0 {
		return
	}
	for i := range t.members {
		t.members[i].Account.delayOthers(t.members[i].took, fraction)
	}
}

func (a *Account) limitedByReason(until time.Duration) time.Duration {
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
	a.bookUnseen(min(a.reasonFrom, until))
	if a.reason == spans.CauseUnknown {
		a.statedUnknown += max(until-a.reached, 0)
	}
	a.book(kindOf(a.reason), until)
	a.reason = ""
}

// catchUp books the time up to a moment that the ledger has reached.
func (a *Account) catchUp(until time.Duration) {
	l, until := a.ledger, a.limitedByReason(until)
	if until <= a.reached || a.position == outside {
		return
	}
	if !a.follows {
		a.book(frontend, min(a.queuedAt, until))
		a.bookTurn(l.last, leftOut, until)
		return
	}
	passed := l.totals[a.followsAs].since(&a.total)
	passed.prorate(until-a.reached, l.now-a.reached)
	// A total leaves out the time in which the engine had no work.
	idle := until - a.reached
	for k, took := range &passed {
		if took != 0 {
			a.total[k] += took
			a.spent[k] += took
			a.blame(kind(k), took)
			idle -= took
		}
	}
	a.spent[unknown] += idle
	a.reached = until
}

// blame finds who took the given time, of a kind, since the moment reached.
func (a *Account) blame(k kind, took time.Duration) {
	if took <= 0 || k != prefill && k != slots && k != kv {
		return
	}
	found := a.ledger.suspect(k, a.reached, a.self.ID)
	found.took = min(found.took, took)
	switch {
	case k == prefill:
		a.byPrefill.add(found)
	case k == slots && found.took > a.bySlots.took:
		a.bySlots = found
	case k == kv && found.took > a.byKV.took:
		a.byKV = found
	}
}

// book gives all the time up to a moment to one kind.
func (a *Account) book(k kind, until time.Duration) {
	if until > a.reached {
		a.blame(k, until-a.reached)
		a.spent[k] += until - a.reached
		a.reached = until
	}
}

// bookTurn books what is left of a turn, up to a moment, for a request that was not a
// member. It returns what fraction of the step that was.
func (a *Account) bookTurn(t *turn, as standing, until time.Duration) float64 {
	a.bookPiece(piece{turn: t, isPause: true, as: as}, until)
	booked := a.bookPiece(piece{turn: t, as: as}, until)
	return float64(booked) / float64(max(t.length(), 1))
}

// bookPiece books what is left of a pause or a step, up to a moment, and returns how
// much that was. Nothing explains any time before it.
func (a *Account) bookPiece(p piece, until time.Duration) time.Duration {
	l, whole := a.ledger, p.whole()
	a.book(unknown, min(whole.from, until))
	p.period = period{a.reached, min(whole.to, until)}
	if p.length() <= 0 {
		return 0
	}
	passed := p.times()
	a.spent.add(&passed)
	a.blamePiece(&p, passed[prefill])
	a.blame(slots, passed[slots])
	if p.member == nil {
		a.blame(kv, passed[kv])
	}
	a.reached = p.to
	// Hindsight would change nothing in a short pause.
	if h := l.hindsight; h != nil && !a.isCopy && (!p.isPause || whole.length() >= leastPause) {
		h.pieces = append(h.pieces, firstPiece{p, a, a.outputs})
	}
	return p.length()
}

// blamePiece blames the prefill in a piece on the heaviest other member.
func (a *Account) blamePiece(p *piece, took time.Duration) {
	other := p.turn.heaviest
	if other.ID == a.self.ID {
		other = p.turn.second
	}
	if took > 0 && !p.isPause {
		a.byPrefill.add(charge{other.Suspect, min(scale(other.took, p.length(), p.whole().length()), took)})
	}
}

// inFirstStep reports whether the step that admitted the request has yet to end.
func (a *Account) inFirstStep(p *Present) bool {
	return a.position <= queued && p.Admitted.Known && (a.reason == "" || a.reasonFrom <= p.Admitted.Value)
}

// hangs reports whether the engine hangs, with the request as work at hand.
func (a *Account) hangs(p *Present) bool {
	return (a.position != outside && !a.WaitsOutside() || a.inFirstStep(p)) && a.ledger.hung(p.WorkSince, p.Now)
}

// bookRest books all the time up to the present, and returns how much of it is a hang.
func (a *Account) bookRest(p *Present) (hang time.Duration) {
	a.catchUp(min(p.Now, a.ledger.now))
	waitedUntil := p.Now
	if a.inFirstStep(p) {
		waitedUntil = min(p.Admitted.Value, p.Now)
	}
	if a.hangs(p) {
		if a.position == outside || a.WaitsOutside() {
			a.endReason(waitedUntil)
			a.bookUnseen(waitedUntil)
		}
		a.book(frontend, min(a.queuedAt, p.Now))
		a.endReason(min(a.ledger.now, p.Now))
		hang = max(p.Now-a.reached, 0)
		a.book(stall, p.Now)
	}
	a.endReason(waitedUntil)
	a.bookUnseen(waitedUntil)
	a.book(unknown, p.Now)
	return hang
}

// bookUnseen books time that no ended step covers. A limit that held a request
// back in the last step is taken to hold still. Of the rest nothing is known.
func (a *Account) bookUnseen(until time.Duration) {
	if a.position == outside {
		a.book(frontend, until)
		return
	}
	a.book(frontend, min(a.queuedAt, until))
	if k := a.ledger.last.ordinary[a.standing()]; k.blocks() {
		a.book(k, until)
	}
	a.book(unknown, until)
}
