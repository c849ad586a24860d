package cause

import "time"

// This file splits each step among its members: as engine time, which adds up to the
// engine's busy time, and as the delay that they cause others.

// A rate is what a step charges a decoder, in nanoseconds: a flat amount, and so much
// for each token of its context.
type rate struct{ flat, perToken float64 }

// An accrual is the running total of a rate. A streak member's context is an offset of
// its own plus the count of steps, so three sums give the total for any offset.
type accrual struct{ flat, perOffset, grown float64 }

func (a *accrual) add(r rate, steps int) {
	a.flat += r.flat
	a.perOffset += r.perToken
	a.grown += r.perToken * float64(steps)
}

func (a *accrual) since(then *accrual, offset int) time.Duration {
	return time.Duration(max(a.flat-then.flat+float64(offset)*(a.perOffset-then.perOffset)+a.grown-then.grown, 0))
}

// A meter keeps those totals for the streak.
type meter struct {
	reading
	// members counts the streak, and offsets sums its members' offsets.
	members, offsets int
}

type reading struct {
	steps                           int
	engineTime, caused, ownContexts accrual
}

// A tariff is what one step charges. Every member pays the common part. A decoder also
// pays its rate, and a prefiller the time of its chunk.
type tariff struct {
	common  float64
	decoder rate
}

// tariff splits a step among its open members. They share the floor and any excess evenly,
// and decoders share the decoding evenly and the cost of context by their own.
func (m *meter) tariff(t *turn) tariff {
	members, decoders, tokens := m.members, m.members, m.offsets+m.members*m.steps
	for i := range t.members {
		if member := &t.members[i]; member.Account.position != closed {
			members, tokens = members+1, tokens+member.Context
			if member.Decodes {
				decoders++
			}
		}
	}
	s := &t.step
	decode, context := s.Decode, s.Context
	if tokens == 0 {
		decode, context = decode+context, 0
	}
	if decoders == 0 {
		decode = 0
	}
	// The next step's members pay for its launch.
	common := t.length() + t.unpaid - decode - context - s.Prefill - t.launch
	per := func(d time.Duration, n int) float64 { return float64(d) / float64(max(n, 1)) }
	return tariff{per(common, members), rate{per(decode, decoders), per(context, tokens)}}
}

// charge charges a turn's step to its members.
func (m *meter) charge(t *turn) {
	price := m.tariff(t)
	for i := range t.members {
		if a := t.members[i].Account; a.position != closed {
			a.engineTime += time.Duration(price.common) + price.added(&t.members[i])
		}
	}
	caused := t.chargeDelay(price)
	if m.members == 0 {
		// Small sums keep their precision.
		m.reading = reading{}
		return
	}
	m.accrue(t, price, caused)
}

// accrue adds a step to the streak's totals.
func (m *meter) accrue(t *turn, price tariff, caused rate) {
	m.engineTime.add(rate{price.common + price.decoder.flat, price.decoder.perToken}, m.steps)
	m.caused.add(caused, m.steps)
	if t.seen.Decoders > 1 {
		m.ownContexts.add(rate{perToken: price.decoder.perToken}, m.steps)
	}
	m.steps++
}

// added returns the time that a member adds to its step.
func (p *tariff) added(m *Member) time.Duration {
	if m.Decodes {
		return time.Duration(p.decoder.flat + p.decoder.perToken*float64(m.Context))
	}
	return m.took
}

// chargeDelay charges the members outside the streak with the delay that they caused,
// and returns the rate for those in it. What a member adds to the step delays all who
// share it. Those outside lose its floor, or all of it if they are blocked, to the
// members alike.
func (t *turn) chargeDelay(price tariff) rate {
	if t.provisional {
		return rate{}
	}
	others := max(float64(t.size-1), 0) + t.sharers
	alike := t.blocked * float64(t.length()-t.step.Stall-t.step.Slowdown)
	if t.ordinary[leftOut] != own {
		alike += t.sharers * float64(t.step.Floor)
	}
	alike /= float64(max(t.size, 1))
	for i := range t.members {
		m := &t.members[i]
		m.Account.delayOthers(price.added(m), others)
		m.Account.delayOthers(time.Duration(alike), 1)
	}
	return rate{price.decoder.flat*others + alike, price.decoder.perToken * others}
}

// chargeLatecomer charges the prefills of a turn that has ended with the delay of one
// more request, which was there for some fraction of the step.
func (t *turn) chargeLatecomer(fraction float64) {
	t.sharers += fraction
	for i := 0; i < len(t.members) && t.prefills.worst.took > 0; i++ {
		t.members[i].Account.delayOthers(t.members[i].took, fraction)
	}
}

// delayOthers notes that the request cost a number of others some time each.
func (a *Account) delayOthers(took time.Duration, others float64) {
	if a.position != closed {
		a.caused += time.Duration(float64(took) * others)
	}
}

// JoinStreak books the request, which the last step served, with the streak from now on.
// It reports whether it could. Nothing may then be called on the account until LeaveStreak.
func (a *Account) JoinStreak(context int) bool {
	l, m := a.ledger, &a.ledger.meter
	if a.reached != l.now || a.reason != "" {
		return false
	}
	if h := l.hindsight; h != nil {
		h.joined = append(h.joined, a)
	}
	a.follow(decoding)
	a.joined, a.offset = m.reading, context-m.steps
	m.members++
	m.offsets += a.offset
	return true
}

// LeaveStreak collects the request's share of the steps since it joined.
func (a *Account) LeaveStreak() {
	l, m := a.ledger, &a.ledger.meter
	m.members--
	m.offsets -= a.offset
	from, before := a.reached, a.spent
	a.catchUp(l.now)
	a.spent.move(m.ownContexts.since(&a.joined.ownContexts, a.offset), own, batch)
	a.engineTime += m.engineTime.since(&a.joined.engineTime, a.offset)
	a.caused += m.caused.since(&a.joined.caused, a.offset)
	a.atLastOutput, a.servedAt = a.spent, l.now
	a.follow(leftOut)
	if h := l.hindsight; h != nil {
		last := &h.turns[len(h.turns)-1]
		last.stays, h.pieces = append(last.stays, stay{a, from, a.offset, a.spent.since(&before)}), h.pieces+1
		a.makePending()
	}
}
