package otelllm

import (
	"cmp"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/otelllm/internal/budget"
	"github.com/otelllm/otelllm-go/otelllm/internal/lifecycle"
	"github.com/otelllm/otelllm-go/otelllm/internal/timeline"
	"github.com/otelllm/otelllm-go/spans"
)

// An Outcome says how a request ended.
type Outcome = spans.Outcome

// The two ways to finish.
const (
	// Stop is a finish at a stop token or string.
	Stop = spans.Stop
	// Length is a finish at the token limit.
	Length = spans.Length
)

// otherError is the error type that OpenTelemetry gives an unnamed error.
const otherError = "_OTHER"

// A postponedEnd is what the handler has said of a request's end, while steps
// that may still hold the request are open.
type postponedEnd struct {
	// outcome holds unless one of the steps up to afterStep finishes the request.
	outcome   Outcome
	decided   moment
	afterStep int64
	// ended is when End was called, if it has been.
	ended spans.Optional[moment]
}

func (p *postponedEnd) isFinish() bool { return p != nil && p.outcome.Success() }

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
	case r.steps.Admitting == 0 || e.steps.oldest() == nil:
		r.decide(outcome, "", e.at(opts))
		e.settle()
	case !r.postponed.isFinish():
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
	if !r.lockBefore(lifecycle.Ended) {
		return
	}
	defer r.engine.unlock()
	switch at := r.engine.at(opts); {
	case r.asParent != nil:
		r.asParent.seal(outcome, errorType, at)
	case !r.life.Done() && r.postponed.isFinish():
		r.postponed.ended = spans.Known(at)
	default:
		r.endAs(outcome, errorType, at)
	}
}

// End ends the request's span. If no outcome has been reported, it is abort when
// the request's context is done, and otherwise abandoned.
//
// End returns at once, but takes effect when the steps now open have ended, and
// a finish in one of them wins. So a handler that races with the scheduler loses
// no token.
func (r *Request) End(opts ...CallOption) {
	if !r.lockBefore(lifecycle.Ended) {
		return
	}
	e, state, outcome := r.engine, r.life.State, spans.Abandoned
	defer e.unlock()
	if state != lifecycle.Decided && r.ctx.Err() != nil {
		outcome = spans.Abort
	}
	switch at := e.at(opts); {
	case r.postponed != nil && r.postponed.ended.Known:
	case r.asParent != nil:
		r.asParent.seal(outcome, "", at)
	case state == lifecycle.Decided || state == lifecycle.Arrived || r.provisional || e.steps.oldest() == nil:
		r.endAs(outcome, "", at)
	default:
		if r.postponed == nil {
			r.postpone(outcome, at)
		}
		r.postponed.ended = spans.Known(at)
	}
}

// Reported tells the starter of a provisional request whether its handler has
// taken it over, or has reported on it with more than Chunk, Update, Alias and Waiting.
func (r *Request) Reported() bool {
	if r == nil {
		return false
	}
	r.engine.mu.Lock()
	defer r.engine.unlock()
	return !r.provisional || r.life.Done() || r.postponed != nil
}

func (r *Request) postpone(outcome Outcome, at moment) {
	steps := &r.engine.steps
	if r.postponed == nil {
		r.postponed = new(postponedEnd)
		steps.awaitedBy = append(steps.awaitedBy, r)
	}
	r.postponed.outcome, r.postponed.decided, r.postponed.afterStep = outcome, at, steps.started
}

// settle carries out the postponed ends that no open step can change.
func (e *Engine) settle() {
	if len(e.steps.awaitedBy) == 0 {
		return
	}
	oldest := e.steps.oldest()
	e.steps.awaitedBy = slices.DeleteFunc(e.steps.awaitedBy, func(r *Request) bool {
		p := r.postponed
		if !r.life.Done() && oldest != nil && oldest.rec.Number <= p.afterStep {
			return false
		}
		r.decide(p.outcome, "", p.decided)
		if p.ended.Known {
			r.end(p.ended.Value)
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
	if !r.life.Allows(lifecycle.Decide) {
		return
	}
	e := r.engine
	r.leaveStreak()
	at = max(at, r.latest())
	if r.times.Handover() > 0 {
		sent, _ := r.times.At(timeline.FirstTokenSent)
		at = max(at, sent)
	}
	if outcome.Success() {
		// A request such as an embedding finishes with no output.
		t := e.emptyTally()
		r.countPrompt(t)
		r.tallyAlone(t)
		e.roster.progress(at)
		e.roster.lastServedArrival = max(e.roster.lastServedArrival, r.times.Arrived)
	}
	if !outcome.Success() && r.life.State == lifecycle.Running {
		e.steps.noteDeparture(r, math.MaxInt64)
	}
	// After its last output, a finished request is the frontend's.
	delivered := outcome.Success() && r.times.Passed(timeline.LastToken)
	if !delivered {
		r.bookRest(&r.budget, at, outcome == spans.Rejected)
	}
	r.budget.Idle = spans.PartFrontend
	r.closeCauses(at, delivered)
	r.closeLookup(at, outcome)
	r.causes.BookMiss(r.miss())
	if outcome == spans.Error || outcome == spans.Rejected {
		errorType = cmp.Or(bounded.Text(errorType), otherError)
	}
	r.life.Outcome, r.life.ErrorType = outcome, errorType
	r.times.Set(timeline.Finished, at)
	r.apply(lifecycle.Decide, at)
}

// bookRest gives the time that a budget has not booked to the part that the request
// was in. Open steps have not booked their changes yet.
func (r *Request) bookRest(b *budget.Book, until moment, rejected bool) {
	switch state := r.life.State; {
	case r.provisional && b.Idle == spans.PartFrontend && !rejected:
		// All that is known is that it was in flight, with no output yet.
		b.Idle = spans.PartPrefill
	case state == lifecycle.Preempted:
		b.Enter(spans.PartPreempted, r.life.Changed)
	case state == lifecycle.Running:
		r.enterOpenStep(b, until)
	}
	b.SpendIdle(until)
}

// enterOpenStep takes a running request to be in the oldest open step, if any.
// That step's rows are its own until it ends, so they cannot be asked.
func (r *Request) enterOpenStep(b *budget.Book, now moment) {
	if oldest := r.engine.steps.oldest(); oldest != nil && r.steps.Admitting > 0 {
		b.Enter(r.steps.Work, min(max(oldest.start, r.life.Changed), now))
	}
}

// end closes the record of a request that has its outcome, and hands it on.
func (r *Request) end(at moment) {
	if !r.life.Allows(lifecycle.End) {
		return
	}
	e := r.engine
	at = max(at, r.latest())
	r.times.Set(timeline.Ended, at)
	if arrived := r.times.Arrived; len(r.stages) > 0 {
		e.drop(dropNegativeDuration, r.stages.Close(r.times.Time(arrived), at-arrived))
	}
	r.apply(lifecycle.End, at)
	e.roster.remove(r)

	rec := r.decidedRecord()
	if r.asParent == nil && (rec.Outcome.Failure() || rec.Verdict.Result == spans.SLOMissed) {
		r.keepIfAllowed()
	}
	r.fillEnd(rec, at)
	e.tellRequest(rec)
	e.outbox.requests.add(r)
	r.parent.sequenceEnded(r, rec, at)
}

func (r *Request) keepIfAllowed() {
	switch e := r.engine; {
	case e.keep == nil || !r.span.CanKeep():
	case e.keep.AllowN(e.clock(), 1):
		r.span.Keep()
	default:
		e.drop(dropKeepLimit, 1)
	}
}
