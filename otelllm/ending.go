package otelllm

import (
	"cmp"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/otelllm/internal/export"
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
	// outcome, if any, holds unless one of the steps up to afterStep finishes the request.
	outcome   Outcome
	decided   moment
	afterStep int64
	// ended is when End was called, if it has been.
	ended spans.Optional[moment]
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
	case r.admittedBy == 0 || e.steps.oldest() == nil:
		r.decide(outcome, "", e.at(opts))
		e.settle()
	case !r.postponed.outcome.Success():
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
	if !r.lockBefore(ended) {
		return
	}
	defer r.engine.unlock()
	switch at := r.engine.at(opts); {
	case r.asParent != nil:
		r.asParent.seal(outcome, errorType, at)
	case !r.done() && r.postponed.outcome.Success():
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
	if !r.lockBefore(ended) {
		return
	}
	e, state, outcome := r.engine, r.state, spans.Abandoned
	defer e.unlock()
	if state != decided && r.ctx.Err() != nil {
		outcome = spans.Abort
	}
	switch at := e.at(opts); {
	case r.postponed.ended.Known:
	case r.asParent != nil:
		r.asParent.seal(outcome, "", at)
	case state == decided || state == arrived || r.provisional || e.steps.oldest() == nil:
		r.endAs(outcome, "", at)
	default:
		if r.postponed.outcome == "" {
			r.postpone(outcome, at)
		}
		r.postponed.ended = spans.Known(at)
	}
}

// Withdraw takes back a request that has not begun to run, as if it had never
// arrived: it leaves the gauges, and has no outcome, record or span. It is for a
// request that was shown in this engine's queue, and is reported again by the
// engine that serves it.
func (r *Request) Withdraw() {
	if !r.lock() {
		return
	}
	defer r.engine.unlock()
	if (r.state == arrived || r.state == queued) && r.parent == nil {
		r.causes.Close(r.present(r.latest()), true)
		r.become(ended, r.latest())
		r.complete(&r.rec)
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
	return r.done() || !r.provisional || r.postponed.outcome != ""
}

func (r *Request) postpone(outcome Outcome, at moment) {
	steps := &r.engine.steps
	if r.postponed.outcome == "" {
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
		if r.state == ended {
			return true
		}
		p := &r.postponed
		if !r.done() && oldest != nil && oldest.rec.Number <= p.afterStep {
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
	if r.done() {
		return
	}
	e, rec := r.engine, &r.rec
	r.leaveStreak()
	at = max(at, r.latest())
	if rec.Handover > 0 {
		at = max(at, r.moment(rec.FirstToken).Value+rec.Handover)
	}
	if outcome == spans.Error || outcome == spans.Rejected {
		errorType = cmp.Or(bounded.Text(errorType), otherError)
	}
	rec.Outcome, rec.ErrorType, rec.Finished = outcome, errorType, r.time(at)
	if outcome.Success() {
		// A request such as an embedding finishes with no output.
		var t spans.Tally
		r.countPrompt(&t)
		r.tallyAlone(&t)
		e.roster.progress(at)
		e.roster.lastServedArrival = max(e.roster.lastServedArrival, r.arrived)
	} else if r.state == running {
		e.steps.noteDeparture(r, math.MaxInt64)
	}
	// After its last output, a finished request is the frontend's.
	delivered := outcome.Success() && !rec.LastToken.IsZero()
	if !delivered {
		r.bookRest(&r.budget, at, outcome == spans.Rejected)
	}
	r.closeCauses(at, delivered)
	r.closeLookup(at)
	r.bookMiss(&r.causes)
	r.become(decided, at)
	r.complete(rec)
	rec.Verdict = e.slo.Judge(rec)
	// A watcher may count the request before its end, and must know then whether it has a span.
	if outcome.Failure() || rec.Verdict.Result == spans.SLOMissed {
		r.keepIfAllowed()
	}
}

// end closes the record of a request that has its outcome, or of a parent, and hands it on.
func (r *Request) end(at moment) {
	if r.state == ended {
		return
	}
	e, rec := r.engine, &r.rec
	at = max(at, r.latest())
	rec.Ended = r.time(at)
	rec.Stages = e.closeIntervals(rec.Stages, rec.Arrived, at-r.arrived)
	r.become(ended, at)
	if r.asParent == nil {
		r.explain(rec, at)
	}
	tell(e, e.sinks, func(sink spans.Sink) { sink.Request(rec) })
	if rec.Exported || !r.span.Discard() {
		r.export()
	}
	r.parent.sequenceEnded(rec, at)
}

// export has the request's spans made once the lock is released, unless a shutdown has run
// out of time. That reads the record, so the request keeps its parts.
func (r *Request) export() {
	e, rec, deadline := r.engine, &r.rec, r.engine.deadline
	e.roster.lists[ended].remove(r)
	e.later(func() {
		if deadline.Err() == nil {
			r.span.End(e.tracer, rec)
		} else if rec.Exported {
			e.lostSpans += export.SpanCount(rec)
		}
	})
}

func (r *Request) keepIfAllowed() {
	switch e := r.engine; {
	case e.keep == nil || !r.canKeep():
	case e.keep.AllowN(e.clock(), 1):
		r.rec.Exported = true
	default:
		e.drop(dropKeepLimit)
	}
}

// canKeep reports whether the span was not sampled, and can still be exported. Its weight
// would stay 0, because the sampled ones already stand for it.
func (r *Request) canKeep() bool { return !r.rec.Exported && r.span.Span.IsRecording() }
