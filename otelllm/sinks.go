package otelllm

import "github.com/otelllm/otelllm-go/spans"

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

// tell calls each of the sinks or watchers, and counts their panics.
func tell[S spans.Sink](e *Engine, sinks []S, call func(S)) {
	for _, sink := range sinks {
		if panics(sink, call) {
			e.misuse(misuseSinkPanic)
		}
	}
}

func panics[S spans.Sink](sink S, call func(S)) (did bool) {
	defer func() { did = recover() != nil }()
	call(sink)
	return false
}

// maxSamples bounds the first tokens and gaps that wait for the next status.
const maxSamples = 256

func (e *Engine) tellProgressIfLong() {
	if p := &e.progress; len(p.FirstTokens)+len(p.Tally.Gaps) >= maxSamples {
		e.tellProgress()
	}
}

// tellProgress gives the watchers what the open requests have done since the last call.
func (e *Engine) tellProgress() {
	p := &e.progress
	for r := e.roster.lists[decided].last; r != nil && !r.announced; r = r.previous {
		p.Finished, r.announced = append(p.Finished, &r.rec), true
	}
	tell(e, e.watchers, func(w spans.Watcher) { w.Progress(e.info, p) })
	*p = spans.Progress{FirstTokens: p.FirstTokens[:0], Finished: emptied(p.Finished), Tally: spans.Tally{Gaps: p.Tally.Gaps[:0]}}
}

func (e *Engine) tellFault(fault spans.Fault) {
	if fault.Count <= 0 {
		return
	}
	for _, watcher := range e.watchers {
		// Counting this panic would call the same method again.
		panics(watcher, func(w spans.Watcher) { w.Fault(fault) })
	}
}

func (e *Engine) drop(reason string) { e.tellFault(spans.Fault{Reason: reason, Count: 1}) }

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

// later has spans made once the lock is released.
func (e *Engine) later(makeSpans func()) { e.outbox = append(e.outbox, makeSpans) }

// unlock releases the lock and then empties the outbox. Making spans is the
// costly part, and runs the user's span processors.
func (e *Engine) unlock() {
	if e.roster.lists[ended].size > 0 {
		e.packEnded()
	}
	if e.outbox == nil {
		e.mu.Unlock()
		return
	}
	due := e.outbox
	e.outbox = nil
	e.exporting.Add(1)
	defer e.exporting.Done()
	e.mu.Unlock()
	for _, makeSpans := range due {
		makeSpans()
	}
}
