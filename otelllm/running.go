package otelllm

import (
	"time"

	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/lifecycle"
	"github.com/otelllm/otelllm-go/otelllm/internal/output"
	"github.com/otelllm/otelllm-go/otelllm/internal/timeline"
	"github.com/otelllm/otelllm-go/spans"
)

// This file has what happens to a request between its start and its outcome, by
// its own report or a step's.

// Queued records that the request has joined the scheduler's queue.
func (r *Request) Queued(opts ...CallOption) {
	if !r.lock() {
		return
	}
	e := r.engine
	defer e.unlock()
	t := &r.times
	if !r.life.Allows(lifecycle.Queue) || t.Passed(timeline.Queued) || t.Passed(timeline.Scheduled) || t.Passed(timeline.FirstToken) {
		return
	}
	at := max(e.at(opts), r.latest())
	r.provisional = false
	t.Set(timeline.Queued, at)
	r.budget.Enter(spans.PartQueue, at)
	r.causes.Queue(at, r.about.adapter != "")
	r.apply(lifecycle.Queue, at)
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
	r.life.Hear(at)
	r.causes.Wait(reason, at)
	switch {
	case reason != "" && r.life.Allows(lifecycle.Hold):
		r.apply(lifecycle.Hold, at)
	case reason == "" && r.life.Allows(lifecycle.Release):
		r.estimate.Released = at - r.times.Arrived
		r.apply(lifecycle.Release, at)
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
	if r.life.Allows(lifecycle.Admit) {
		r.schedule(at)
		r.budget.Enter(r.steps.Work, at)
	}
}

// runAlone notes that the request runs, by its own report.
func (r *Request) runAlone(at moment) {
	r.ranAlone = true
	r.enterServer()
	r.causes.Run(at)
	r.engine.roster.recount(r, at)
}

// schedule admits the request, at a moment that is known to be when it began to run.
func (r *Request) schedule(at moment) {
	r.provisional = false
	if !r.times.Passed(timeline.Scheduled) && !r.times.Passed(timeline.FirstToken) {
		r.times.Set(timeline.Scheduled, at)
	}
	r.admit(at)
}

func (r *Request) admit(at moment) {
	if r.life.State == lifecycle.Preempted {
		r.steps.Eviction(r.steps.Preemptions).Resumed = r.times.Time(at)
	}
	r.apply(lifecycle.Admit, at)
}

// Preempted records that the request has been evicted. It is for an engine
// without steps: [Step.Preempt] does this too.
func (r *Request) Preempted(opts ...CallOption) {
	if !r.lock() {
		return
	}
	defer r.engine.unlock()
	if r.evict(r.engine.at(opts)) {
		r.bookEviction(r.life.Changed)
	}
}

// evict reports whether the request was running.
func (r *Request) evict(at moment) bool {
	if !r.life.Allows(lifecycle.Evict) {
		r.engine.misuse(misuseNotRunning)
		return false
	}
	at = max(at, r.latest())
	r.provisional = false
	r.steps.Evict(r.times.Time(at))
	r.apply(lifecycle.Evict, at)
	return true
}

// bookEviction starts the time that an eviction costs. A step does so at its end,
// and not with evict, since an earlier step that holds the request may still be running.
func (r *Request) bookEviction(at moment) {
	r.leaveStreak()
	r.budget.Enter(spans.PartPreempted, at)
	r.outputs.Evicted = true
	r.steps.Work, r.steps.Computed, r.steps.Recovered = spans.PartRecompute, 0, 0
	if r.steps.Admitting == 0 {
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
	r.outputs.Uncounted = true
	r.outputAlone(0, r.engine.at(opts))
}

// outputAlone records an output that no step reports.
func (r *Request) outputAlone(tokens int, at moment) {
	e := r.engine
	backwards := at < r.latest()
	at = max(at, r.latest())
	e.roster.progress(at)
	r.runAlone(at)
	if r.life.Allows(lifecycle.Admit) {
		// Nobody said when it began to run, so that stays unknown, and all the
		// time that is not yet booked counts as work.
		r.admit(at)
	} else {
		r.enterOpenStep(&r.budget, at)
	}
	r.budget.Spend(r.steps.Work, at)
	r.budget.Idle = spans.PartDecode

	t := e.emptyTally()
	t.OutputTokens = tokens
	var unexplained time.Duration
	switch gap, measured := r.outputs.Gap(at); {
	case r.outputs.Outputs == 0:
		r.firstOutput(at, t)
	case !measured:
	case backwards:
		e.drop(dropNegativeDuration, 1)
	default:
		t.Gaps = append(t.Gaps, spans.Gaps{Count: 1, Total: gap})
		unexplained = r.noteGapAlone(gap, at)
	}
	r.estimate.Output(at, unexplained)
	r.addOutput(tokens, at)
	r.tallyAlone(t)
}

// noteGapAlone returns the gap, unless its cause is known.
func (r *Request) noteGapAlone(gap time.Duration, at moment) (unexplained time.Duration) {
	if !r.outputs.IsWorst(gap) && gap < cause.UnusualExcess {
		return gap
	}
	delay := r.causes.StatedGap(gap)
	switch {
	case r.outputs.Evicted:
		delay = spans.Delay{Cause: spans.CauseKV, Time: gap}
	case delay.Cause != spans.CauseOwn:
	case r.steps.Admitting > 0:
		// The step that made this output has not ended, so its time is not divided yet.
		delay = spans.Delay{Cause: spans.CauseUnknown}
	default:
		unexplained = gap
	}
	if r.outputs.IsWorst(gap) {
		r.outputs.SetWorst(&output.Gap{Length: gap, Ended: at}, 0, 0)
		r.outputs.Worst.Blame(&delay)
	}
	return unexplained
}

func (r *Request) firstOutput(at moment, t *spans.Tally) {
	if !r.times.Passed(timeline.FirstToken) {
		r.times.Set(timeline.FirstToken, at)
		r.tell(spans.FirstOutput, nil)
		r.showProgress()
	}
	r.markComputed(at)
	r.countPrompt(t)
}

func (r *Request) addOutput(tokens int, at moment) {
	r.causes.Output()
	r.outputs.Add(1, tokens, at)
	r.times.Set(timeline.LastToken, at)
	r.steps.Work = spans.PartDecode
}

func (r *Request) countPrompt(t *spans.Tally) {
	r.outputs.CountPrompt(t)
	// A first step that is still open may yet report its own lookups.
	if r.steps.Admitting == 0 || r.steps.Latest.Last > 0 {
		r.outputs.CountLookup(&t.PrefixCache)
	}
}

func (e *Engine) emptyTally() *spans.Tally {
	e.tally = spans.Tally{Gaps: e.tally.Gaps[:0]}
	return &e.tally
}

// tallyAlone adds t to what the request has counted outside steps, and tells the watchers.
func (r *Request) tallyAlone(t *spans.Tally) {
	if r.outputs.TallyAlone(t) {
		r.tell(spans.Tallied, t)
	}
}
