package otelllm

import (
	"time"

	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/spans"
)

// This file has what happens to a request between its start and its outcome, by
// its own report or a step's.

// Queued records that the request has joined the scheduler's queue.
func (r *Request) Queued(opts ...CallOption) {
	if !r.lockBefore(queued) {
		return
	}
	e, rec := r.engine, &r.rec
	defer e.unlock()
	if !rec.Queued.IsZero() || !rec.Scheduled.IsZero() || !rec.FirstToken.IsZero() {
		return
	}
	at := max(e.at(opts), r.latest())
	r.provisional, rec.Queued = false, r.time(at)
	r.budget.enter(spans.PartQueue, at)
	r.causes.Queue(at, rec.Adapter != "")
	r.become(queued, at)
	r.estimate.SlotsFull = e.info.MaxSequences > 0 && e.roster.running() >= e.info.MaxSequences
}

// Waiting says why the request is not being served, where the engine knows better
// than its limits tell. The reason is any cause that is [spans.CauseInfo.Stated]. It
// holds until the request next runs, or until another call; "" takes it back.
//
// A request that waits for remote KV, a grammar, a model, its client or the end of
// a pause is no work at hand: it does not make the engine read as stalled. A
// provisional request counts as waiting, and not running, while it has a reason.
func (r *Request) Waiting(reason spans.Cause, opts ...CallOption) {
	if !r.lock() {
		return
	}
	e := r.engine
	defer e.unlock()
	if reason != "" && !reason.Info().Stated {
		e.misuse(misuseUnknownCause)
		return
	}
	at := max(e.at(opts), r.latest())
	r.hear(at)
	r.causes.Wait(reason, at)
	switch {
	case reason != "" && r.state == inFlight:
		r.become(held, at)
	case reason == "" && r.state == held:
		r.estimate.Released = at - r.arrived
		r.become(inFlight, at)
	default:
		e.roster.recount(r, at)
	}
}

// Scheduled records that the request has begun to run, or has resumed. It is
// for an engine without steps: [Step.Schedule] does this too.
func (r *Request) Scheduled(opts ...CallOption) {
	if !r.lock() {
		return
	}
	defer r.engine.unlock()
	at := max(r.engine.at(opts), r.latest())
	r.runAlone(at)
	if r.state != running {
		r.schedule(at)
		r.budget.enter(r.work, at)
	}
}

// runAlone notes that the request runs, by its own report.
func (r *Request) runAlone(at moment) {
	r.ranAlone = true
	r.enterServer()
	r.causes.Run(at)
	r.engine.roster.recount(r, at)
}

// enterServer lets a request that is in no step see its neighbours, and be seen.
func (r *Request) enterServer() {
	if r.admittedBy == 0 {
		r.estimate.Enter(r.ctx.Context, &r.engine.server, r.rec.Arrived, r.arrived)
	}
}

// showProgress keeps what those neighbours see up to date.
func (r *Request) showProgress() {
	if r.done() {
		r.estimate.Leave(r.changed, r.rec.Served())
	} else {
		r.estimate.Show(&r.rec, &r.self, r.reused(), public[r.state] == spans.StateRunning)
	}
}

// schedule admits the request, at a moment that is known to be when it began to run.
func (r *Request) schedule(at moment) {
	r.provisional = false
	if r.rec.Scheduled.IsZero() && r.rec.FirstToken.IsZero() {
		r.rec.Scheduled = r.time(at)
	}
	r.admit(at)
}

func (r *Request) admit(at moment) {
	if n := r.rec.Preemptions; r.state == preempted && n <= maxEvictions {
		r.rec.Evictions[n-1].Resumed = r.time(at)
	}
	r.become(running, at)
}

// Preempted records that the request has been evicted. It is for an engine
// without steps: [Step.Preempt] does this too.
func (r *Request) Preempted(opts ...CallOption) {
	if !r.lock() {
		return
	}
	defer r.engine.unlock()
	if r.evict(r.engine.at(opts)) {
		r.bookEviction(r.changed)
	}
}

// maxEvictions bounds the evictions described one by one. Their events must fit
// the 128 that a span holds by default.
const maxEvictions = 32

// evict reports whether the request was running.
func (r *Request) evict(at moment) bool {
	if public[r.state] != spans.StateRunning {
		r.engine.misuse(misuseNotRunning)
		return false
	}
	at = max(at, r.latest())
	r.provisional = false
	r.engine.progress.Preemptions++
	r.rec.Preemptions++
	if r.rec.Preemptions <= maxEvictions {
		r.rec.Evictions = append(r.rec.Evictions, spans.Eviction{Preempted: r.time(at)})
	}
	r.become(preempted, at)
	return true
}

// bookEviction starts the time that an eviction costs. A step does so at its end,
// and not with evict, since an earlier step that holds the request may still be running.
func (r *Request) bookEviction(at moment) {
	r.leaveStreak()
	r.budget.enter(spans.PartPreempted, at)
	r.evicted, r.work, r.computed, r.recovered = true, spans.PartRecompute, 0, 0
	if r.admittedBy == 0 {
		r.ranAlone = true
		return
	}
	r.causes.Evict(at)
	r.engine.roster.recount(r, at)
}

// Output records that the request has put out tokens, outside any step.
func (r *Request) Output(tokens int, opts ...CallOption) {
	if !r.lock() {
		return
	}
	defer r.engine.unlock()
	if r.engine.count(tokens) > 0 {
		r.provisional = false
		r.outputAlone(tokens, r.engine.at(opts))
	}
}

// Chunk records an output of an unknown number of tokens, as a proxy sees it.
// The request's token count is unknown until [Request.Update] gives it.
func (r *Request) Chunk(opts ...CallOption) {
	if !r.lock() {
		return
	}
	defer r.engine.unlock()
	r.uncounted = true
	r.outputAlone(0, r.engine.at(opts))
}

// outputAlone records an output that no step reports.
func (r *Request) outputAlone(tokens int, at moment) {
	e := r.engine
	backwards := at < r.latest()
	at = max(at, r.latest())
	e.roster.progress(at)
	r.runAlone(at)
	if r.state != running {
		// Nobody said when it began to run, so that stays unknown, and all the
		// time that is not yet booked counts as work.
		r.admit(at)
	} else {
		r.enterOpenStep(&r.budget, at)
	}
	r.budget.spend(r.work, at)
	r.budget.idle = spans.PartDecode

	t := spans.Tally{OutputTokens: tokens}
	var unexplained time.Duration
	switch gap, measured := r.gap(at); {
	case r.rec.Outputs == 0:
		r.firstOutput(at, &t)
	case !measured:
	case backwards:
		e.drop(dropNegativeDuration)
	default:
		r.tallyGapAlone(gap)
		unexplained = r.noteGapAlone(gap, at)
	}
	r.estimate.Output(at, unexplained)
	r.causes.Output()
	r.addOutputs(1, tokens, at)
	r.tallyAlone(&t)
}

// noteGapAlone returns the gap's length, unless its cause is known.
func (r *Request) noteGapAlone(length time.Duration, at moment) (unexplained time.Duration) {
	if !r.isWorst(length) && length < cause.UnusualExcess {
		return length
	}
	delay := r.causes.StatedGap(length)
	switch {
	case r.evicted:
		delay = spans.Delay{Cause: spans.CauseKV, Time: length}
	case delay.Cause != spans.CauseOwn:
	case r.admittedBy > 0:
		// The step that made this output has not ended, so its time is not divided yet.
		delay = spans.Delay{Cause: spans.CauseUnknown}
	default:
		unexplained = length
	}
	if r.isWorst(length) {
		r.setWorst(&gap{length: length, ended: at, cause: delay}, 0)
	}
	return unexplained
}
