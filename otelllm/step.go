package otelllm

import (
	"cmp"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// maxOpenSteps is far above any pipeline's depth. It is reached by steps that
	// nobody ends, and each of those holds up the End of requests.
	maxOpenSteps   = 64
	maxDraftTokens = 256
)

// A Step is the handle of one pass of the scheduler. It is used by one goroutine
// at a time. The zero Step does nothing.
//
// Admissions and evictions take effect at once, at the step's start time, so the
// gauges are right during a long step. All else takes effect at End.
type Step struct {
	engine *Engine
	state  *step
	// generation keeps a late call from the step that has reused the record.
	generation uint64
}

type step struct {
	generation atomic.Uint64
	rows       []row
	// nextOutput is the row in which the next output is likely to belong.
	nextOutput int
	notes      []note
	start, end moment
	// ownLookups is true if the step reported its prefix cache lookups itself.
	ownLookups bool
	rec        spans.Step

	// The rest is worked out at End. others lists the rows of members that are not
	// in the streak, and worsened the members in it for which this is the worst gap.
	others   []int
	worsened []*Request
	prefill  prefillWork
	span     trace.Span
	tracer   trace.Tracer
	links    []spans.Ref
}

// A row is one member's part in a step. Its request is nil once it has been merged
// into an earlier row of the same member.
type row struct {
	request           *Request
	scheduled, output int
}

// A note is one of the rarer things that happen to a request in a step.
type note struct {
	request *Request
	kind    noteKind
	n       int
	at      moment
	outcome Outcome
}

type noteKind uint8

const (
	noteAdmitted noteKind = iota
	noteEvicted
	noteCached
	noteTransferred
	noteFinished
)

// StartStep starts a scheduler step. The caller must call [Step.End].
func (e *Engine) StartStep(opts ...CallOption) Step {
	if e == nil {
		return Step{}
	}
	var s *step
	select {
	case s = <-e.spareSteps:
	default:
		s = new(step)
	}
	s.rec.Engine, s.rec.Start = e.info, e.time(opts)
	s.start = e.moment(s.rec.Start)

	e.mu.Lock()
	defer e.unlock()
	if e.closed {
		return Step{}
	}
	if len(e.openSteps) == maxOpenSteps {
		e.forgetOldestStep()
	}
	e.lastStep++
	s.rec.Number = e.lastStep
	e.openSteps = append(e.openSteps, s)
	return Step{engine: e, state: s, generation: s.generation.Load()}
}

// forgetOldestStep stops waiting for a step. It still counts if it ever ends.
func (e *Engine) forgetOldestStep() {
	e.openSteps = slices.Delete(e.openSteps, 0, 1)
	e.misuse(misuseStepForgotten)
	e.settle()
}

// Schedule records that the step computes tokens for r: a chunk of its prompt,
// or its next token and any draft. It admits r if r is not running.
func (s Step) Schedule(r *Request, tokens int) {
	if !s.accepts(r, tokens) {
		s.refuse(r, tokens)
		return
	}
	if !r.admitted.Load() {
		s.admit(r)
	}
	s.state.rows = append(s.state.rows, row{request: r, scheduled: tokens})
}

func (s Step) admit(r *Request) {
	if r.lock() {
		defer s.engine.unlock()
		s.state.admit(r)
	}
}

// Output records the tokens that r puts out in the step. They count as one
// output, at the step's end.
func (s Step) Output(r *Request, tokens int) {
	// Outputs mostly come in the order of scheduling.
	if st := s.state; s.current() && tokens >= 0 && st.nextOutput < len(st.rows) && st.rows[st.nextOutput].request == r {
		st.rows[st.nextOutput].output += tokens
		st.nextOutput++
		return
	}
	s.outputOutOfTurn(r, tokens)
}

func (s Step) outputOutOfTurn(r *Request, tokens int) {
	if !s.accepts(r, tokens) {
		s.refuse(r, tokens)
		return
	}
	// A few chunks of prefill may have been passed over. A row that is further
	// away is merged with this one at End.
	st := s.state
	for i := st.nextOutput; i < min(st.nextOutput+8, len(st.rows)); i++ {
		if st.rows[i].request == r {
			st.rows[i].output += tokens
			st.nextOutput = i + 1
			return
		}
	}
	if tokens > 0 {
		st.rows = append(st.rows, row{request: r, output: tokens})
	}
}

// Finish records that r ran to its end in the step, with [Stop] or [Length].
func (s Step) Finish(r *Request, outcome Outcome) {
	if outcome.Success() {
		s.note(note{request: r, kind: noteFinished, outcome: outcome})
	} else if s.open() {
		s.engine.reportMisuse(misuseUnknownOutcome)
	}
}

// Preempt records that the step evicted r. Scheduling r again resumes it.
func (s Step) Preempt(r *Request) {
	if !s.accepts(r, 0) {
		s.refuse(r, 0)
		return
	}
	s.engine.mu.Lock()
	defer s.engine.unlock()
	switch {
	case r.rec.Outcome == spans.Abort:
		// The scheduler had not heard yet, and the request's record is closed.
		s.state.rec.Preempted++
		s.state.rec.PreemptedAborted++
	case r.state != spans.StateDone && r.evict(s.state.start):
		s.state.rec.Preempted++
		s.state.notes = append(s.state.notes, note{request: r, kind: noteEvicted, n: r.rec.Preemptions})
	}
}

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
	if least := min(proposed, accepted); !s.accepts(r, least) {
		s.refuse(r, least)
		return
	}
	if !s.inRange(accepted <= min(proposed, maxDraftTokens)) || proposed == 0 {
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

func (s Step) note(n note) {
	if !s.accepts(n.request, n.n) {
		s.refuse(n.request, n.n)
		return
	}
	s.state.notes = append(s.state.notes, n)
}

func (s Step) current() bool { return s.state != nil && s.state.generation.Load() == s.generation }

// accepts is the check of every call about a member. It is small enough to be
// inlined, and leaves the diagnosis to refuse.
func (s Step) accepts(r *Request, n int) bool {
	return s.current() && r != nil && r.engine == s.engine && n >= 0
}

// refuse counts the misuse in a call that was not accepted.
func (s Step) refuse(r *Request, n int) {
	if r != nil && s.open() && s.counts(n) {
		s.engine.reportMisuse(misuseOtherEngine)
	}
}

// open, counts and inRange check a call, and count the misuse if it fails.

func (s Step) open() bool {
	if s.state != nil && !s.current() {
		s.engine.reportMisuse(misuseStepEnded)
		return false
	}
	return s.state != nil
}

func (s Step) counts(ns ...int) bool {
	if slices.Min(ns) < 0 {
		s.engine.reportMisuse(misuseNegativeCount)
		return false
	}
	return true
}

func (s Step) inRange(ok bool) bool {
	if !ok {
		s.engine.reportMisuse(misuseOutOfRange)
	}
	return ok
}
