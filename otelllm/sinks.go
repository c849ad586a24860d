package otelllm

import (
	"context"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/internal/export"
	"github.com/otelllm/otelllm-go/spans"
)

// This file hands records on: to sinks under the engine's lock, and to the tracer
// once that is released.

// The reasons in otelllm_sdk_misuse_total.
const (
	misuseNegativeCount  = "negative_count"
	misuseOutOfRange     = "out_of_range"
	misuseUnknownOutcome = "unknown_outcome"
	misuseUnknownCause   = "unknown_cause"
	misuseStepEnded      = "step_already_ended"
	misuseStepForgotten  = "step_never_ended"
	misuseOtherEngine    = "request_of_other_engine"
	misuseNotRunning     = "preempted_while_not_running"
	misuseSinkPanic      = "sink_panic"
)

// The engine's own reasons in otelllm_sdk_dropped_total.
const (
	dropOpenRequests     = "open_request_limit"
	dropKeepLimit        = "keep_rate_limit"
	dropStages           = "stage_limit"
	dropFingerprint      = "bad_fingerprint"
	dropAliases          = "alias_limit"
	dropOperators        = "operator_limit"
	dropNegativeDuration = "negative_duration"
)

func (e *Engine) tellRequest(rec *spans.Request) {
	for _, sink := range e.sinks {
		e.safely(func() { sink.Request(rec) })
	}
}

func (e *Engine) tellStep(rec *spans.Step) {
	for _, sink := range e.sinks {
		e.safely(func() { sink.Step(rec) })
	}
}

func (r *Request) tellProgress(progress spans.Progress) {
	e := r.engine
	if len(e.watchers) == 0 {
		return
	}
	rec := &e.brief
	if progress.Change == spans.Finished {
		rec = r.decidedRecord()
	} else {
		r.fillBrief(rec)
	}
	for _, watcher := range e.watchers {
		e.safely(func() { watcher.Progress(rec, progress) })
	}
}

// tell reports a change that leaves the request's state as it is.
func (r *Request) tell(change spans.Change, tally *spans.Tally) {
	state := r.life.State.Public()
	r.tellProgress(spans.Progress{Change: change, From: state, To: state, Tally: tally})
}

func (e *Engine) tellStatus(now time.Time) {
	status := e.status(now)
	for _, watcher := range e.watchers {
		e.safely(func() { watcher.Status(e.info, status) })
	}
}

func (e *Engine) tellFault(fault spans.Fault) {
	for _, watcher := range e.watchers {
		func() {
			// Counting this panic would call the same method again.
			defer func() { _ = recover() }()
			watcher.Fault(fault)
		}()
	}
}

func (e *Engine) safely(call func()) {
	defer func() {
		if recover() != nil {
			e.misuse(misuseSinkPanic)
		}
	}()
	call()
}

func (e *Engine) drop(reason string, n int) {
	if n > 0 {
		e.tellFault(spans.Fault{Reason: reason, Count: n})
	}
}

func (e *Engine) misuse(reason string) {
	e.tellFault(spans.Fault{Misuse: true, Reason: reason, Count: 1})
}

// count returns n, or 0 if that is no count.
func (e *Engine) count(n int) int {
	if n < 0 {
		e.misuse(misuseNegativeCount)
		return 0
	}
	return n
}

// An outbox holds what has ended under the lock and is yet to become spans.
type outbox struct {
	mail
	// exporting counts the calls that have taken mail, and are making its spans.
	exporting sync.WaitGroup
}

type mail struct {
	requests requestList
	windows  []export.Window
	step     *step
}

func (m *mail) empty() bool { return m.requests.first == nil && m.step == nil && m.windows == nil }

func (e *Engine) closeWindow() {
	if window, due := e.window.Close(); due {
		e.outbox.windows = append(e.outbox.windows, window)
	}
}

// wait waits for the calls that are making spans, until ctx is done.
func (o *outbox) wait(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		o.exporting.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// unlock releases the lock and then empties the outbox. Making spans is the
// costly part, and runs the user's span processors.
func (e *Engine) unlock() {
	if e.outbox.empty() && !e.tracer.Panicked() {
		e.mu.Unlock()
		return
	}
	e.unlockUntil(context.Background())
}

// unlockUntil is unlock, but gives up the spans of requests once ctx is done, and
// returns how many those were.
func (e *Engine) unlockUntil(ctx context.Context) (lostSpans int) {
	out := e.outbox.mail
	e.outbox.mail = mail{}
	if !out.empty() {
		e.outbox.exporting.Add(1)
		defer e.outbox.exporting.Done()
	}
	e.mu.Unlock()

	if s := out.step; s != nil {
		s.span.Export(e.tracer, &s.rec)
	}
	for i := range out.windows {
		out.windows[i].Export(e.tracer, e.info)
	}
	for r := out.requests.first; r != nil; r = out.requests.first {
		out.requests.remove(r)
		lostSpans += r.export(ctx.Err() != nil)
	}
	if out.step != nil || e.tracer.Panicked() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.steps.recycle(out.step)
		if n := e.tracer.TakePanics(); n > 0 {
			e.tellFault(spans.Fault{Misuse: true, Reason: misuseSinkPanic, Count: n})
		}
	}
	return lostSpans
}

// export makes the spans of a request that has ended or, if it is too late for
// that, returns their number. It needs no lock, since nothing else uses the record now.
func (r *Request) export(tooLate bool) (lostSpans int) {
	if !tooLate {
		r.span.End(r.engine.tracer, r.record)
	} else if r.record.Exported {
		lostSpans = export.SpanCount(r.record)
	}
	spareRecords.Put(r.record)
	r.record = nil
	return lostSpans
}
