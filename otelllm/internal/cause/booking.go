package cause

import "time"

// This file moves an account forwards in time: by a clock where it has a reading,
// and otherwise by the part of a turn that it was there for.

func (a *Account) standing() standing {
	switch {
	case a.position == admitted:
		return leftOut
	case a.hasAdapter:
		return waitingWithAdapter
	}
	return waiting
}

// read makes the account follow its clock from the clocks' present on.
func (a *Account) read(c *Clocks) {
	as := a.standing()
	a.isReading, a.reading = true, c.running[as]
	c.readers[as]++
}

// awaitReading has the account booked turn by turn, until it can follow a clock.
func (a *Account) awaitReading(c *Clocks) {
	if a.stopReading(c); a.position != outside {
		c.unread = append(c.unread, a)
		a.unreadAt = int32(len(c.unread))
	}
}

// stopReading ends either way of following the clocks.
func (a *Account) stopReading(c *Clocks) {
	if a.isReading {
		a.isReading = false
		c.readers[a.standing()]--
	}
	if a.unreadAt > 0 {
		last := len(c.unread) - 1
		moved := c.unread[last]
		c.unread[a.unreadAt-1], moved.unreadAt = moved, a.unreadAt
		c.unread[last], a.unreadAt = nil, 0
		c.unread = c.unread[:last]
	}
}

// follow books the turn at hand for an account that has no reading.
func (a *Account) follow(c *Clocks) {
	t := c.next
	if a.reached >= t.end || a.queuedAt > t.end {
		return
	}
	a.pickUp(c)
	until := a.limitedByReason(t.end)
	a.catchUp(c, min(until, c.now))
	as := a.standing()
	if a.queuedAt > t.chosen {
		as = leftOut
	}
	a.bookTurn(t, as, until)
}

// startReading takes the account off the unread list, if the clocks have caught up
// with it. A queued request stays until a step has had the chance to admit it.
func (a *Account) startReading(c *Clocks) {
	switch {
	case a.reason != NoReason:
		if a.reached >= a.reasonFrom {
			a.stopReading(c)
		}
	case a.reached == c.now && (a.position == admitted || a.queuedAt <= c.last.chosen):
		a.stopReading(c)
		a.read(c)
	}
}

func (a *Account) limitedByReason(until time.Duration) time.Duration {
	if a.reason != NoReason {
		return min(until, a.reasonFrom)
	}
	return until
}

// pickUp books the time before the request was queued. That is the frontend's,
// unless the scheduler looks at new requests only between steps. Then the request
// was queued as a step ended, and had been waiting for that whole turn.
func (a *Account) pickUp(c *Clocks) {
	if a.reached >= a.queuedAt {
		return
	}
	t, until := c.next, a.limitedByReason(a.queuedAt)
	inPause := a.queuedAt <= t.start && t.from == c.now
	if a.queuedAt >= c.now && (inPause || a.queuedAt <= c.now+pickupDelay) {
		a.book(c, frontend, min(c.last.from, until))
		a.bookTurn(c.last, leftOut, until)
		if inPause {
			a.bookPause(t, leftOut, until)
		}
	}
	a.book(c, frontend, until)
}

// catchUp books the time up to a moment that the clocks have reached.
func (a *Account) catchUp(c *Clocks, until time.Duration) {
	until = a.limitedByReason(until)
	switch {
	case until <= a.reached || a.position == outside:
	case a.isReading:
		running := &c.running[a.standing()]
		passed := running.since(&a.reading)
		if until < c.now {
			passed = passed.part(until-a.reached, c.now-a.reached)
		}
		for k, d := range passed {
			a.reading[k] += d
		}
		a.collect(c, &passed, until)
	default:
		a.book(c, frontend, min(a.queuedAt, until))
		a.bookTurn(c.last, leftOut, until)
	}
}

// collect books what a clock says has passed up to a moment. If that is less than
// the time itself, the engine was without work meanwhile, and nothing explains the rest.
func (a *Account) collect(c *Clocks, passed *clock, until time.Duration) {
	rest := until - a.reached
	for k, d := range passed {
		a.spent[k] += d
		rest -= d
	}
	a.spent[unknown] += rest
	for _, k := range [...]Kind{prefill, slots, kv} {
		a.blame(c, k, passed[k])
	}
	a.reached = until
}

// blame finds who took the given time, of a kind, since the moment reached.
func (a *Account) blame(c *Clocks, k Kind, took time.Duration) {
	if took <= 0 {
		return
	}
	found := c.suspect(k, a.reached, a.self.ID)
	switch found.took = min(found.took, took); {
	case k == prefill:
		a.byPrefill.add(found)
	case k == slots && found.took > a.bySlots.took:
		a.bySlots = found
	case k == kv && found.took > a.byKV.took:
		a.byKV = found
	}
}

// book gives all the time up to a moment to one kind.
func (a *Account) book(c *Clocks, k Kind, until time.Duration) {
	if took := until - a.reached; took > 0 {
		a.blame(c, k, took)
		a.spent[k] += took
		a.reached = until
	}
}

// bookTurn books what is left of a turn, up to a moment, for a request that was
// not a member of its step.
func (a *Account) bookTurn(t *turn, as standing, until time.Duration) {
	a.bookPause(t, as, until)
	var passed clock
	t.addStep(&passed, as)
	a.bookStep(t, &passed, t.heaviest, until)
}

func (a *Account) bookPause(t *turn, as standing, until time.Duration) {
	if a.reached < t.start {
		var passed clock
		t.addPause(&passed, as)
		a.bookPart(&passed, t.from, t.start, until)
	}
}

// bookStep books a step, with its prefill blamed on the given member.
func (a *Account) bookStep(t *turn, passed *clock, other charge, until time.Duration) {
	before := a.spent[prefill]
	a.bookPart(passed, t.start, t.end, until)
	if other.ID != a.self.ID {
		a.byPrefill.add(charge{other.Suspect, min(other.took, a.spent[prefill]-before)})
	}
}

// bookPart books the part, up to a moment, that is not yet booked of what passed
// between two others. Nothing explains any time before that.
func (a *Account) bookPart(passed *clock, from, to, until time.Duration) {
	until = min(until, to)
	if unexplained := min(from, until) - a.reached; unexplained > 0 {
		a.spent[unknown] += unexplained
		a.reached += unexplained
	}
	if until <= a.reached {
		return
	}
	if took := until - a.reached; took < to-from {
		*passed = passed.part(took, to-from)
	}
	for k, d := range passed {
		a.spent[k] += d
	}
	a.reached = until
}

// part returns the share of a clock that falls to part of the whole time in which
// it ran. Where the clock adds up to the whole, the result adds up to the part.
func (c *clock) part(part, whole time.Duration) (share clock) {
	var sum, given time.Duration
	for k, d := range c {
		if d == 0 {
			continue
		}
		sum += d
		upToHere := scale(sum, part, whole)
		if sum == whole {
			upToHere = part
		}
		share[k] = min(upToHere, part) - given
		given += share[k]
	}
	return share
}

// hangs reports whether the engine hangs, with the request as work at hand.
func (a *Account) hangs(c *Clocks, p *Present) bool {
	return (a.position != outside && !a.reason.External() || a.inFirstStep(p)) && c.hung(p.WorkSince, p.Now)
}

// bookRest books all the time up to the present.
func (a *Account) bookRest(c *Clocks, p *Present) {
	a.catchUp(c, min(p.Now, c.now))
	waitedUntil := p.Now
	if a.inFirstStep(p) {
		waitedUntil = min(p.Admitted.Value, p.Now)
	}
	if a.hangs(c, p) {
		if a.position == outside || a.reason.External() {
			a.endReason(c, waitedUntil)
			a.bookUnseen(c, waitedUntil)
		}
		a.book(c, frontend, min(a.queuedAt, p.Now))
		a.endReason(c, min(c.now, p.Now))
		a.book(c, stall, p.Now)
	}
	a.endReason(c, waitedUntil)
	a.bookUnseen(c, waitedUntil)
	a.book(c, unknown, p.Now)
}

// bookUnseen books time that no ended step covers. A limit that held a request
// back in the last step is taken to hold still. Of the rest nothing is known.
func (a *Account) bookUnseen(c *Clocks, until time.Duration) {
	if a.position == outside {
		a.book(c, frontend, until)
		return
	}
	a.book(c, frontend, min(a.queuedAt, until))
	if k := c.last.ordinary[a.standing()]; k == slots || k == kv || k == adapter {
		a.book(c, k, until)
	}
	a.book(c, unknown, until)
}
