package otelllm

import (
	"cmp"
	"time"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/otelllm/internal/probe"
	"github.com/otelllm/otelllm-go/spans"
)

const maxDraftTokens = 256

// A Step is the handle of one pass of the scheduler. It is used by one goroutine
// at a time. The zero Step does nothing.
//
// Admissions and evictions take effect at once, at the step's start time, so the
// gauges are right during a long step. All else takes effect at End, and the order
// of those calls can only change which of several members is blamed.
type Step struct {
	state *step
	// generation keeps a late call away from a later step that has reused the state.
	generation uint64
}

// StartStep starts a scheduler step. The caller must call [Step.End].
func (e *Engine) StartStep(opts ...CallOption) Step {
	if !e.lock() {
		return Step{}
	}
	defer e.unlock()
	on := e.time(opts)
	if len(e.steps.list) == maxOpenSteps {
		e.forgetOldestStep()
	}
	if e.steps.started == 0 && !e.ownClock {
		// Only steps can use evidence of the process's pauses.
		go probe.Watch(e.alive, func(reason spans.Reason, start, end time.Time) {
			e.Evidence(Evidence{Start: start, End: end, Reason: reason})
		})
	}
	s := e.steps.start(e)
	s.rec.Engine, s.rec.Start, s.start = e.info, on, e.moment(on)
	s.hadWork = e.roster.work > 0
	return Step{state: s, generation: s.generation.Load()}
}

// End ends the step, and applies all that it reported.
func (s Step) End(opts ...CallOption) {
	if s.state != nil && s.state.generation.CompareAndSwap(s.generation, s.generation+1) {
		s.state.finish(s.state.engine.at(opts))
	}
}

// Schedule records that the step computes tokens for r: a chunk of its prompt,
// or its next token and any draft. It admits r if r is not running.
func (s Step) Schedule(r *Request, tokens int) {
	if !s.current() || r == nil || !r.isRunning.Load() || !s.state.schedules.repeat(r, tokens) {
		s.scheduleAnew(r, tokens)
	}
}

// scheduleAnew is the rare half of Schedule. Apart, it does not slow the other.
func (s Step) scheduleAnew(r *Request, tokens int) {
	if !s.accepts(r, tokens) {
		return
	}
	if !r.isRunning.Load() && r.lock() {
		s.state.admit(r)
		r.engine.unlock()
	}
	s.inRange(s.state.schedules.add(r, tokens))
}

// Output records the tokens that r puts out in the step. They count as one
// output, at the step's end.
func (s Step) Output(r *Request, tokens int) {
	if s.current() && s.state.outputs.repeat(r, tokens) {
		return
	}
	if s.accepts(r, tokens) && tokens > 0 {
		s.inRange(s.state.outputs.add(r, tokens))
	}
}

// DecodeRest records that every running request which the step does not schedule,
// give an output, preempt or pass over computes one token and puts out one. It
// costs nothing for each of them. A request runs from the step that admits it until
// it is preempted or has its outcome.
func (s Step) DecodeRest() {
	if s.open() {
		s.state.decodesRest = true
	}
}

// PassOver records that r is running, but is not in the step.
func (s Step) PassOver(r *Request) {
	if s.accepts(r, 0) && s.inRange(len(s.state.passedOver) < maxCalls) {
		s.state.passedOver = append(s.state.passedOver, r)
	}
}

// Finish records that r ran to its end in the step, with [Stop] or [Length].
func (s Step) Finish(r *Request, outcome Outcome) {
	if s.accepts(r, 0) && s.valid(outcome.Success(), misuseUnknownOutcome) {
		s.note(note{request: r, kind: noteFinished, outcome: outcome})
	}
}

// Preempt records that the step evicted r. Scheduling r again resumes it.
func (s Step) Preempt(r *Request) {
	if !s.accepts(r, 0) {
		return
	}
	s.state.engine.mu.Lock()
	defer s.state.engine.unlock()
	st := s.state
	r.unpack()
	if r.rec.Outcome == spans.Abort {
		// The scheduler had not heard yet, and the request's record is closed.
		st.rec.Preempted++
		st.rec.PreemptedAborted++
	} else if !r.done() && r.evict(st.start) {
		st.rec.Preempted++
		st.engine.steps.noteDeparture(r, st.rec.Number)
		st.notes = append(st.notes, note{request: r, kind: noteEvicted, n: r.rec.Preemptions})
	}
}

// admit needs the engine's lock.
func (s *step) admit(r *Request) {
	r.admittedBy, r.readmittedBy = cmp.Or(r.admittedBy, s.rec.Number), s.rec.Number
	if r.state == running {
		return // it has said so itself
	}
	at := max(s.start, r.latest())
	r.schedule(at)
	s.rec.Admitted++
	s.notes = append(s.notes, note{request: r, kind: noteAdmitted, at: at})
}

// admittedBefore reports whether the step that admitted the request last was an earlier one.
func (r *Request) admittedBefore(step int64) bool { return r.readmittedBy > 0 && r.readmittedBy < step }

// Cached records how much of r's prompt the step found in the prefix cache as it
// admitted r. Report a miss too, as 0: without this call the hit is unknown.
func (s Step) Cached(r *Request, tokens int) { s.note(note{request: r, kind: noteCached, n: tokens}) }

// Transferred records how much of r's prompt came with its KV from another
// engine or an offloaded cache, as the step admitted r.
func (s Step) Transferred(r *Request, tokens int) {
	s.note(note{request: r, kind: noteTransferred, n: tokens})
}

// Draft records r's speculative draft, and how much of it was accepted.
func (s Step) Draft(r *Request, proposed, accepted int) {
	if !s.accepts(r, min(proposed, accepted)) || !s.inRange(accepted <= min(proposed, maxDraftTokens)) || proposed == 0 {
		return
	}
	spec := &s.state.rec.Speculation
	spec.Drafts++
	spec.DraftTokens += proposed
	for len(spec.AcceptedAt) < accepted {
		spec.AcceptedAt = append(spec.AcceptedAt, 0)
	}
	for position := range accepted {
		spec.AcceptedAt[position]++
	}
}

// Fail marks the step as failed. errorType is a class, such as "out_of_memory".
// What becomes of its members is for the engine to report.
func (s Step) Fail(errorType string) {
	if s.open() {
		s.state.rec.ErrorType = cmp.Or(bounded.Text(errorType), otherError)
	}
}

// A Cache is one of an engine's caches.
type Cache uint8

// The caches.
const (
	// PrefixCache holds KV blocks in this engine. Its lookups count tokens.
	PrefixCache Cache = iota
	// ExternalCache holds them in another instance or offloaded. It counts tokens.
	ExternalCache
	// MultimodalCache holds encoded images and the like. It counts items.
	MultimodalCache
)

// Lookups adds to what the step sought and found in a cache. If a step reports
// none for the prefix cache, they are taken from [Step.Cached], for the requests
// that it admits for the first time.
func (s Step) Lookups(cache Cache, queries, hits int) {
	if !s.open() || !s.counts(min(queries, hits)) || !s.inRange(cache <= MultimodalCache) {
		return
	}
	rec := &s.state.rec
	var lookups *spans.Lookups
	switch cache {
	case PrefixCache:
		s.state.ownLookups, lookups = true, &rec.Tally.PrefixCache
	case ExternalCache:
		rec.ExternalCache.Known, lookups = true, &rec.ExternalCache.Value
	case MultimodalCache:
		rec.MultimodalCache.Known, lookups = true, &rec.MultimodalCache.Value
	}
	lookups.Queries += queries
	lookups.Hits += hits
}

// KVUsage records the share of the KV cache in use, from 0 to 1.
func (s Step) KVUsage(share float64) {
	if s.open() && s.inRange(isShare(share)) {
		s.state.rec.KVUsage = spans.Known(share)
	}
}

// Limit records what kept the step from admitting the requests that wait, where the
// scheduler knows: slots, kv, adapter, or prefill or batch for the step's tokens. It
// wins over what the limits in [EngineInfo] suggest.
func (s Step) Limit(reason spans.Cause) {
	info := reason.Info()
	if s.open() && s.valid(reason == "" || info.Stated && !info.External, misuseUnknownCause) {
		s.state.limit = reason
	}
}

// Swapped records how many requests are swapped out to CPU memory, and the share
// of that memory in use, from 0 to 1.
func (s Step) Swapped(requests int, share float64) {
	if s.open() && s.counts(requests) && s.inRange(isShare(share)) {
		s.state.rec.Swapped, s.state.rec.SwapUsage = spans.Known(requests), spans.Known(share)
	}
}

// CacheReset records that the prefix cache was emptied before this step.
func (s Step) CacheReset() {
	if s.open() {
		s.state.rec.CacheReset = true
	}
}

func (s Step) note(n note) {
	if s.accepts(n.request, n.n) && s.inRange(len(s.state.notes) < maxCalls) {
		s.state.notes = append(s.state.notes, n)
	}
}

func (s Step) current() bool { return s.state != nil && s.state.generation.Load() == s.generation }

// valid reports whether a condition of a call holds, and counts the misuse if not.
func (s Step) valid(ok bool, misuse string) bool {
	if !ok {
		s.state.engine.fault(spans.Fault{Misuse: true, Reason: misuse, Count: 1})
	}
	return ok
}

func (s Step) open() bool           { return s.state != nil && s.valid(s.current(), misuseStepEnded) }
func (s Step) counts(n int) bool    { return s.valid(n >= 0, misuseNegativeCount) }
func (s Step) inRange(ok bool) bool { return s.valid(ok, misuseOutOfRange) }

func (s Step) accepts(r *Request, n int) bool {
	return r != nil && s.open() && s.counts(n) && s.valid(r.engine == s.state.engine, misuseOtherEngine)
}
