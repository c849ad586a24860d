package otelllm

import (
	"cmp"
	"slices"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/spans"
)

// An ending is what the handler has said of a request's end, while steps that
// may still hold the request are open.
type ending struct {
	// outcome holds unless one of the steps up to afterStep finishes the request.
	outcome   Outcome
	decided   moment
	afterStep int64
	// called is true once End has been called, at the given moment.
	called bool
	at     moment
}

// Finish records that the request ran to its end, with [Stop] or [Length]. Its
// span goes on until End. If steps are open, their outputs still count.
func (r *Request) Finish(outcome Outcome, opts ...CallOption) {
	if !r.lock() {
		return
	}
	e := r.engine
	defer e.unlock()
	switch {
	case !outcome.Success():
		e.misuse(misuseUnknownOutcome)
	case r.firstStep == 0 || len(e.openSteps) == 0:
		r.decide(outcome, "", e.at(opts))
		e.settle()
	case !r.ending.outcome.Success():
		r.postpone(outcome, e.at(opts))
	}
}

// Abort ends the request at once, because its client has left. What open steps
// put out for it is not counted. After a finish, Abort is End.
func (r *Request) Abort(opts ...CallOption) { r.endNow(spans.Abort, "", opts) }

// Fail ends the request at once, by the engine's fault. errorType is a label
// value, such as "out_of_memory". Do not pass a message: it may quote the prompt.
func (r *Request) Fail(errorType string, opts ...CallOption) { r.endNow(spans.Error, errorType, opts) }

// Reject ends a request that the engine refuses to run. errorType is a label
// value, such as "prompt_too_long".
func (r *Request) Reject(errorType string, opts ...CallOption) {
	r.endNow(spans.Rejected, errorType, opts)
}

func (r *Request) endNow(outcome Outcome, errorType string, opts []CallOption) {
	if r == nil {
		return
	}
	r.engine.mu.Lock()
	defer r.engine.unlock()
	at := r.engine.at(opts)
	if r.parentOf != nil {
		r.parentOf.seal(outcome, errorType, at)
		return
	}
	if r.state != spans.StateDone && r.ending.outcome.Success() {
		r.ending.called, r.ending.at = true, at
		return
	}
	r.endAs(outcome, errorType, at)
}

// End ends the request's span. If no outcome has been reported, it is abort when
// the request's context is done, and otherwise abandoned.
//
// End returns at once, but takes effect when the steps now open have ended, and
// a finish in one of them wins. So a handler that races with the scheduler loses
// no token.
func (r *Request) End(opts ...CallOption) {
	if r == nil {
		return
	}
	outcome := r.unreportedOutcome()
	e := r.engine
	e.mu.Lock()
	defer e.unlock()
	if r.ending.called {
		return
	}
	at := e.at(opts)
	if r.parentOf != nil {
		r.parentOf.seal(outcome, "", at)
		return
	}
	if r.state == spans.StateDone || len(e.openSteps) == 0 || r.state == spans.StateArrived || r.provisional {
		r.endAs(outcome, "", at)
		return
	}
	r.ending.called, r.ending.at = true, at
	if r.ending.outcome == "" {
		r.postpone(outcome, at)
	}
}

func (r *Request) unreportedOutcome() Outcome {
	if r.ctx.Err() != nil {
		return spans.Abort
	}
	return spans.Abandoned
}

func (r *Request) postpone(outcome Outcome, at moment) {
	e := r.engine
	if r.ending.outcome == "" {
		e.settling = append(e.settling, r)
	}
	r.ending.outcome, r.ending.decided, r.ending.afterStep = outcome, at, e.lastStep
}

// settle carries out the postponed endings that no open step can change.
func (e *Engine) settle() {
	e.settling = slices.DeleteFunc(e.settling, func(r *Request) bool {
		if r.state != spans.StateDone && len(e.openSteps) > 0 && e.openSteps[0].rec.Number <= r.ending.afterStep {
			return false
		}
		r.decide(r.ending.outcome, "", r.ending.decided)
		if r.ending.called {
			r.end(r.ending.at)
		}
		return true
	})
}

func (r *Request) endAs(outcome Outcome, errorType string, at moment) {
	r.decide(outcome, errorType, at)
	r.end(at)
}

// decide gives the request its outcome, unless it has one.
func (r *Request) decide(outcome Outcome, errorType string, at moment) {
	if r.state == spans.StateDone {
		return
	}
	r.leaveStreak()
	at = max(at, r.latest())
	if outcome.Success() {
		// A request such as an embedding finishes with no output.
		t := r.engine.emptyTally()
		r.countPrompt(t)
		r.own(t)
	}
	// After its last output, a finished request is the frontend's.
	if !outcome.Success() || r.outputs == 0 && r.rec.LastToken.IsZero() {
		r.bookRest(outcome, at)
	}
	r.ledger.idle = spans.PartFrontend
	if r.rec.Scheduled.IsZero() {
		r.noteBacklogWork()
	}

	rec := &r.rec
	r.syncTo(rec)
	rec.Outcome, rec.Finished = outcome, r.wall(at)
	if outcome == spans.Error || outcome == spans.Rejected {
		rec.ErrorType = cmp.Or(bounded.Text(errorType), otherError)
	}
	rec.Verdict = r.engine.slo.judge(rec)
	r.move(spans.Finished, spans.StateDone, at)
}

// otherError is the error type that OpenTelemetry gives an unnamed error.
const otherError = "_OTHER"

// bookRest gives the time since the ledger's mark to the part that the request
// was in. Open steps have not booked their changes yet.
func (r *Request) bookRest(outcome Outcome, until moment) {
	l := &r.ledger
	switch {
	case r.provisional && l.idle == spans.PartFrontend && outcome != spans.Rejected:
		// All that is known is that it was in flight, with no output yet.
		l.idle = spans.PartPrefill
	case r.state == spans.StateWaiting && r.rec.Preemptions > 0:
		l.wait(spans.PartPreempted, r.changed)
	case r.state == spans.StateRunning:
		r.enterOpenStep(until)
	}
	l.spend(l.idle, until)
}

// enterOpenStep takes a running request to be in the oldest open step, if any.
// That step's rows are its own until it ends.
func (r *Request) enterOpenStep(now moment) {
	if open := r.engine.openSteps; r.firstStep > 0 && len(open) > 0 {
		r.ledger.wait(r.ledger.phase, min(max(open[0].start, r.changed), now))
	}
}

// end closes the record of a request that has its outcome. From here on the
// record does not change, so it can be exported without the lock.
func (r *Request) end(at moment) {
	e, rec := r.engine, &r.rec
	if !rec.Ended.IsZero() {
		return
	}
	at = max(at, r.latest())
	r.ending.called = true
	rec.Ended = r.wall(at)
	if r.parentOf == nil {
		r.ledger.spend(spans.PartFrontend, at)
		r.closeStages()
		if !rec.Exported && (rec.Outcome.Failure() || rec.Verdict.Result == spans.SLOMissed) {
			r.keepIfAllowed()
		}
	}

	last := len(e.requests) - 1
	e.requests[r.index], e.requests[last].index = e.requests[last], r.index
	e.requests[last] = nil
	e.requests = e.requests[:last]

	e.tellRequest(rec)
	e.outbox.add(r)
	r.parent.sequenceEnded(r, at)
}
