package cause

import (
	"slices"
	"sync"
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

// An Account is one request's causes so far. As in its time budget, time is only
// ever booked onwards from the moment that the account has reached.
type Account struct {
	// A closed account may still be in steps, which need only what is outside its books.
	ledger *Ledger
	// self is the request, whose id and tenant may yet change.
	self     *Suspect
	position position
	servedAt time.Duration
	// The request's own prefill so far began at prefillFrom, and took prefillTook.
	prefillFrom, prefillTook time.Duration
	*books
}

// books are the bulk of an account, and are used again.
type books struct {
	arrived, reached, queuedAt time.Duration
	hasAdapter, isCopy         bool
	// estimated is true if an Estimate has replaced what was booked, and ownGuessed if
	// the model had to guess what the request would have taken alone.
	estimated, ownGuessed bool
	// reason is why the request waits, from reasonFrom on, if the engine has said.
	reason     spans.Cause
	reasonFrom time.Duration
	// statedUnknown is the part of the unknown time that the engine itself called so.
	statedUnknown time.Duration

	// An account is booked in one of two ways. Either it follows one of the ledger's running
	// totals, which stood at mark at the moment reached. Or it is pending, and pendingAt is its
	// index in the ledger's list, plus one.
	follows   *total
	mark      times
	pendingAt int
	// joined is the meter's reading from when it joined the streak, with that offset.
	joined reading
	offset int

	// spent is what is booked, and the others what it was then.
	spent, atFirstOutput, atLastOutput times
	// outputs counts those outside the streak.
	outputs            int
	engineTime, caused time.Duration
	blames             []blame
	// firstGap is the worst gap among the first steps.
	firstGap gap
}

var spareBooks = sync.Pool{New: func() any { return new(books) }}

// Open starts the account at a request's arrival.
func (a *Account) Open(l *Ledger, self *Suspect, arrived time.Duration) {
	*a = Account{ledger: l, self: self, servedAt: never, books: spareBooks.Get().(*books)}
	a.arrived, a.reached, a.queuedAt, l.crowd.lastArrival = arrived, arrived, arrived, arrived
}

// Release ends all use of the account, but as a member of steps.
func (a *Account) Release() {
	a.detach()
	*a.books = books{blames: a.blames[:0]}
	spareBooks.Put(a.books)
	a.position, a.books = closed, nil
}

// Restart takes back all that was booked.
func (a *Account) Restart() {
	arrived := a.arrived
	a.Release()
	a.Open(a.ledger, a.self, arrived)
}

// Queue says that the request has reached the scheduler, unless it had before.
func (a *Account) Queue(at time.Duration, hasAdapter bool) {
	if a.position == outside {
		a.position, a.queuedAt, a.hasAdapter = queued, at, hasAdapter
		a.makePending()
	}
}

// Evict says that the request waits for KV blocks until a step serves it again.
func (a *Account) Evict(at time.Duration) {
	a.Wait(spans.CauseKV, at)
	a.position = evicted
}

// Reason returns why the engine has said that the request waits, if it has.
func (a *Account) Reason() spans.Cause { return a.reason }

// WaitsOutside reports whether that reason is none that the scheduler can work on.
func (a *Account) WaitsOutside() bool { return a.reason != "" && a.reason.Info().External }

// Wait gives the reason for which the request waits from a moment on, or none.
func (a *Account) Wait(reason spans.Cause, at time.Duration) {
	if reason == "" && a.position == evicted {
		reason = spans.CauseKV
	}
	if reason == a.reason {
		return
	}
	a.catchUp(at)
	a.endReason(at)
	a.reason, a.reasonFrom = reason, at
	a.makePending()
}

// Run says that the request runs, by its own report and not by a step's.
func (a *Account) Run(at time.Duration) {
	if a.position == evicted {
		a.position = admitted
	}
	a.Wait("", at)
}

// Output notes an output, at the moment that the account has reached.
func (a *Account) Output() {
	if a.outputs == 0 {
		a.atFirstOutput = a.spent
	}
	a.atLastOutput = a.spent
	a.outputs++
}

// A Present is a moment after the last turn, with what is known of the time in between.
type Present struct {
	// WorkSince is as in a [Step].
	Now, WorkSince time.Duration
	// Admitted is when a step admitted the request, if that is running.
	Admitted spans.Optional[time.Duration]
}

// Close books the rest of the time up to the request's outcome. If the request had
// all its outputs by then, that rest was the frontend's.
func (a *Account) Close(p Present, delivered bool) {
	var hang time.Duration
	if !delivered {
		hang = a.bookRest(&p)
	}
	a.detach()
	a.book(frontend, p.Now)
	a.conclude(&p, hang)
	a.position, a.reason = closed, ""
}

// SoFar returns a copy of the account of an open request, booked up to now, and
// the cause for which that request is not being served, if any.
func (a *Account) SoFar(p Present) (booked Account, waitingFor spans.Cause) {
	switch {
	case a.hangs(&p):
		waitingFor = spans.CauseStall
	case a.inFirstStep(&p):
	case a.reason != "":
		waitingFor = a.reason
	case a.position == outside:
		waitingFor = spans.CauseFrontend
	case a.position == queued:
		waitingFor = names[a.ledger.last.ordinary[a.standing()]]
	}
	booked = *a
	booked.books = new(*a.books)
	booked.blames, booked.isCopy = slices.Clone(a.blames), true
	booked.conclude(&p, booked.bookRest(&p))
	return booked, waitingFor
}
