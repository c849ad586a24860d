package otelllm

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A state is where a request stands. A call that makes no sense in it is ignored, since
// late and repeated calls are normal where handlers race a scheduler.
type state uint8

const (
	// arrived is before the scheduler has heard of the request.
	arrived state = iota
	// inFlight is a provisional request, and held is one that is said to be waiting.
	inFlight
	held
	// queued waits for its first step, and preempted to be admitted again.
	queued
	running
	preempted
	// branched is a parent, which takes no report of its own.
	branched
	// decided has its outcome, while its span goes on.
	decided
	// ended has a record that never changes again.
	ended
	states
)

// public is the coarser state that records and gauges know.
var public = [states]spans.State{
	arrived:  spans.StateArrived,
	inFlight: spans.StateRunning, running: spans.StateRunning,
	held: spans.StateWaiting, queued: spans.StateWaiting, preempted: spans.StateWaiting,
	branched: spans.StateDone, decided: spans.StateDone, ended: spans.StateDone,
}

// done reports whether reports on the request are now ignored.
func (r *Request) done() bool { return r.state >= branched }

// become moves the request to another state, and tells all who count states.
func (r *Request) become(to state, at moment) {
	r.leaveStreak()
	e, from := r.engine, r.state
	e.roster.move(r, to, at)
	r.showProgress()
	if from == running || to == running {
		r.isRunning.Store(to == running)
	}
	if public[to] == spans.StateWaiting {
		e.progress.Queued++
	}
}

// lockBefore takes the engine's lock unless the request has reached a state. The caller
// then unlocks it.
func (r *Request) lockBefore(s state) bool {
	if r == nil {
		return false
	}
	r.engine.mu.Lock()
	if r.state >= s {
		r.engine.unlock()
		return false
	}
	r.leaveStreak()
	return true
}

// lock is for the reports that need a request with no outcome, which is no parent.
func (r *Request) lock() bool { return r.lockBefore(branched) }

// latest is the last moment that the request is known to have reached.
func (r *Request) latest() moment {
	if r.inStreak {
		return max(r.engine.streak.end(), r.changed)
	}
	return max(r.budget.reached, r.changed)
}

// hear notes news of the request, which shows that it has not been forgotten.
func (r *Request) hear(at moment) { r.heard = max(r.heard, at) }

// time returns the time of a moment. It counts from the arrival, so that a
// change of the wall clock cannot move a child span out of its parent.
func (r *Request) time(at moment) time.Time { return r.rec.Arrived.Add(at - r.arrived) }

// moment is the inverse of time. For the zero time it is unknown.
func (r *Request) moment(on time.Time) spans.Optional[moment] {
	if on.IsZero() {
		return spans.Optional[moment]{}
	}
	return spans.Known(r.arrived + on.Sub(r.rec.Arrived))
}
