package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A position is where a request is in its life, as far as its causes care.
type position uint8

const (
	outside position = iota
	queued
	admitted
	evicted
	closed
)

// pickupDelay is how soon after a step's end a scheduler has queued what came in
// during that step.
const pickupDelay = 2 * time.Millisecond

// An Account is one request's causes so far. As in its time budget, time is only
// ever booked onwards from the moment that the account has reached.
type Account struct {
	// self is the request, whose id and tenant may yet change.
	self       *Suspect
	reached    time.Duration
	position   position
	hasAdapter bool
	estimated  bool
	// reason is why the request waits, from reasonFrom on, if the engine has said.
	reason Kind
	// While isReading, the account follows the clock of its standing, and reading is
	// what that clock showed at the moment reached.
	isReading bool
	// unreadAt is its place in Clocks.unread, plus one.
	unreadAt             int32
	queuedAt, reasonFrom time.Duration
	reading              clock

	// spent is what is booked, and the other two what it was at those outputs.
	spent, atFirstOutput, atLastOutput times
	engineTime                         time.Duration
	// The request's own prefill so far began at prefillFrom, and took prefillTook.
	prefillFrom, prefillTook time.Duration

	byPrefill     blame
	bySlots, byKV charge
}

// Open starts the account at a request's arrival.
func (a *Account) Open(self *Suspect, arrived time.Duration) {
	a.self, a.reached, a.queuedAt = self, arrived, arrived
}

// Restart takes back all that was booked.
func (a *Account) Restart(c *Clocks, arrived time.Duration) {
	a.stopReading(c)
	*a = Account{self: a.self, reached: arrived, queuedAt: arrived}
}

// Estimated reports whether an [Estimate] has replaced what was booked.
func (a *Account) Estimated() bool { return a.estimated }

// Queue says that the request has reached the scheduler, unless it had before.
func (a *Account) Queue(c *Clocks, at time.Duration, hasAdapter bool) {
	if a.position == outside {
		a.position, a.queuedAt, a.hasAdapter = queued, at, hasAdapter
		a.awaitReading(c)
	}
}

// Evict says that the request waits for KV blocks until a step serves it again.
func (a *Account) Evict(c *Clocks, at time.Duration) {
	a.Wait(c, kv, at)
	a.position, a.prefillTook = evicted, 0
}

// Reason returns why the engine has said that the request waits.
func (a *Account) Reason() Kind { return a.reason }

// Wait gives the reason for which the request waits from a moment on.
func (a *Account) Wait(c *Clocks, reason Kind, at time.Duration) {
	if reason == NoReason && a.position == evicted {
		reason = kv
	}
	if reason == a.reason {
		return
	}
	a.catchUp(c, min(at, c.now))
	a.endReason(c, at)
	a.reason, a.reasonFrom = reason, at
	a.awaitReading(c)
}

// Run says that the request runs, by its own report and not by a step's.
func (a *Account) Run(c *Clocks, at time.Duration) {
	if a.reason == NoReason {
		return
	}
	if a.position == evicted {
		a.position = admitted
	}
	a.Wait(c, NoReason, at)
}

// endReason books the wait that the engine gave a reason for, and forgets the reason.
func (a *Account) endReason(c *Clocks, until time.Duration) {
	if a.reason == NoReason {
		return
	}
	a.bookUnseen(c, min(a.reasonFrom, until))
	a.book(c, a.reason, until)
	a.reason = NoReason
}

// A Service is what a step did for one member.
type Service struct {
	// Decodes is true for a member that is past its prefill, and Context is then its
	// context. Otherwise Prefill is its chunk, and Recomputes says whether that
	// follows an eviction.
	Decodes, Recomputes bool
	Context             int
	Prefill             Prefiller
	// Until is the step's end, or an earlier moment at which the request ended.
	Until time.Duration
}

// Serve books the step between Begin and Commit for one of its members. For a
// request that has its outcome, it only notes its prefill as a delay to others.
func (a *Account) Serve(c *Clocks, s *Service) {
	t := c.next
	mine := c.chargeOf(&s.Prefill)
	if mine.took > 0 {
		if a.prefillTook == 0 {
			a.prefillFrom = t.start
		}
		a.prefillTook += mine.took
		c.freshPrefills = append(c.freshPrefills, spell{charge{*a.self, a.prefillTook}, a.prefillFrom, t.end})
	}
	if a.position == closed {
		return
	}

	a.pickUp(c)
	a.catchUp(c, min(s.Until, c.now))
	a.stopReading(c)
	if a.reason == NoReason || a.reasonFrom > t.chosen {
		a.bookPause(t, decoding, s.Until)
	} else {
		a.bookPause(t, decoding, min(s.Until, a.reasonFrom))
		a.endReason(c, min(s.Until, t.start))
	}

	var passed clock
	other, share := t.heaviest, c.meter.perMember
	if s.Decodes {
		t.addStep(&passed, decoding)
		share += c.meter.perDecoder + c.meter.perContextToken*float64(s.Context)
	} else {
		work := own
		if s.Recomputes {
			work = kv
		}
		passed[work], passed[prefill], passed[batch] = t.step.Floor+mine.took, t.step.Prefill-mine.took, t.step.Decode+t.step.Context
		passed[stall], passed[unknown] = t.step.Stall, t.step.Unexplained
		if s.Prefill == c.step.Heaviest {
			other = c.chargeOf(&c.step.Second)
		}
	}
	a.bookStep(t, &passed, other, s.Until)
	a.engineTime += time.Duration(share) + mine.took
	a.position = admitted
	a.awaitReading(c)
}

// Output notes an output, at the moment that the account has reached.
func (a *Account) Output(first bool) {
	if a.atLastOutput = a.spent; first {
		a.atFirstOutput = a.spent
	}
}

// Gap returns the cause of the gap that is ending, which began at the given moment.
func (a *Account) Gap(c *Clocks, since, gap time.Duration) spans.Delay {
	var passed times
	for k := range passed {
		passed[k] = a.spent[k] - a.atLastOutput[k]
	}
	delay := gapCause(&passed, gap)
	if delay.Cause != spans.CauseOwn {
		by := c.suspect(passed.largest(), since, a.self.ID)
		delay.By, delay.ByTenant = by.ID, by.Tenant
	}
	return delay
}

// StatedGap is Gap for an output outside a step. Only a wait that was given a reason
// can be its cause, and otherwise it is own.
func (a *Account) StatedGap(gap time.Duration) spans.Delay {
	passed := times{own: gap}
	for k := range kinds {
		if k.stated() {
			passed[k] = a.spent[k] - a.atLastOutput[k]
		}
	}
	return gapCause(&passed, gap)
}

// A Present is a moment that the clocks may not have reached, with what is known of
// the time in between.
type Present struct {
	// WorkSince is as in a [Step].
	Now, WorkSince time.Duration
	// Admitted is when a step admitted the request, if that is running.
	Admitted spans.Optional[time.Duration]
}

// inFirstStep reports whether the step that admitted the request has yet to end.
func (a *Account) inFirstStep(p *Present) bool {
	return a.position <= queued && p.Admitted.Known && (a.reason == NoReason || a.reasonFrom <= p.Admitted.Value)
}

// Close books the rest of the time up to the request's outcome. If the request had
// all its outputs by then, that rest was the frontend's.
func (a *Account) Close(c *Clocks, p Present, delivered bool) {
	if !delivered {
		a.bookRest(c, &p)
	}
	a.stopReading(c)
	a.book(c, frontend, p.Now)
	a.position, a.reason = closed, NoReason
}

// SoFar returns a copy of the account of an open request, booked up to now, and
// the cause for which that request is not being served, if any.
func (a *Account) SoFar(c *Clocks, p Present) (Account, spans.Cause) {
	var waitingFor spans.Cause
	switch {
	case a.hangs(c, &p):
		waitingFor = spans.CauseStall
	case a.inFirstStep(&p):
	case a.reason != NoReason:
		waitingFor = names[a.reason]
	case a.position == outside:
		waitingFor = spans.CauseFrontend
	case a.position == queued:
		waitingFor = names[c.last.ordinary[a.standing()]]
	}
	booked := *a
	booked.bookRest(c, &p)
	return booked, waitingFor
}

// Fill writes the causes into a record, reusing its slice. The record must have
// its times. The request's span has lasted from one moment until the other.
func (a *Account) Fill(rec *spans.Request, arrived, until time.Duration) {
	spent, early := a.spent, a.atFirstOutput
	// What follows the outcome is the frontend's.
	spent[frontend] += max(until-a.reached, 0)
	if a.reached > until {
		ceiling := spent
		spent.fit(until-arrived, &ceiling)
	}
	toFirstToken, _ := rec.TimeToFirstToken()
	early[frontend] += rec.Handover
	early.fit(toFirstToken, &spent)

	// Insertion keeps the kinds sorted, and there are seldom more than four.
	var order [kinds]Kind
	n := 0
	for k := range kinds {
		if spent[k] == 0 {
			continue
		}
		i := n
		for n++; i > 0 && spent[order[i-1]] < spent[k]; i-- {
			order[i] = order[i-1]
		}
		order[i] = k
	}
	causes := rec.Causes[:0]
	for _, k := range order[:n] {
		by := a.by(k)
		causes = append(causes, spans.Delay{Cause: names[k], Time: spent[k], ToFirstToken: early[k], By: by.ID, ByTenant: by.Tenant})
	}
	rec.Causes, rec.EngineTime = causes, a.engineTime
}

func (a *Account) by(k Kind) Suspect {
	switch k {
	case prefill:
		return a.byPrefill.worst.Suspect
	case slots:
		return a.bySlots.Suspect
	case kv:
		return a.byKV.Suspect
	}
	return Suspect{}
}
