package otelllm

import (
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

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

// A Request is the handle of one request. It is safe from any goroutine, and a
// nil one does nothing.
type Request struct {
	// For a member of the streak, a step touches only this first group of fields,
	// which fits a cache line.
	engine *Engine
	// admitted lets a step skip the lock for a member that is already running.
	admitted          atomic.Bool
	inStreak, sampled bool
	// lastStep is the last step that it was in, and linkedFrom the last that has
	// considered a link to it.
	lastStep, linkedFrom int64
	tokens               int
	worstGap             time.Duration

	// These reach rec when someone is about to read it.
	outputs    int
	lastOutput moment
	// steps is the last of its ranges of steps.
	steps spans.StepRange

	ledger ledger
	state  spans.State
	// evictedInGap is true from an eviction until the next output, and gapUnknown
	// from a loss of reports.
	evictedInGap, gapUnknown bool
	provisional              bool
	counted                  counted
	// row is its place in lastStep while that step ends, unless it is in the streak.
	row         int
	streakIndex int
	streakFrom  streakTotals

	rec        spans.Request
	firstRange [1]spans.StepRange
	span       trace.Span
	ctx        requestContext

	arrived moment
	// changed is when the state last changed, and seen when there was other news.
	changed, seen moment
	// firstStep is the step that admitted it, or 0 if none has.
	firstStep int64
	// prefilled counts the tokens of its current prefill or recompute.
	prefilled int
	before    totals
	// openStages has a bit for each stage in rec that has not ended.
	openStages uint64
	ending     ending

	parent, parentOf *Parent
	// index is its place among the engine's requests, and next in an outbox.
	index int
	next  *Request
}

// lock takes the engine's lock if the request's outcome is still open. The
// caller then unlocks it.
func (r *Request) lock() bool {
	if r == nil {
		return false
	}
	r.engine.mu.Lock()
	if r.state == spans.StateDone {
		r.engine.unlock()
		return false
	}
	r.leaveStreak()
	return true
}

// Queued records that the request has joined the scheduler's queue.
func (r *Request) Queued(opts ...CallOption) {
	if !r.lock() {
		return
	}
	defer r.engine.unlock()
	if !r.rec.Queued.IsZero() || !r.rec.Scheduled.IsZero() || !r.rec.FirstToken.IsZero() {
		return
	}
	at := max(r.engine.at(opts), r.latest())
	r.provisional = false
	r.rec.Queued = r.wall(at)
	r.ledger.wait(spans.PartQueue, at)
	r.move(spans.Queued, spans.StateWaiting, at)
	r.noteQueue()
}

// Scheduled records that the request has begun to run, or has resumed. It is
// for an engine without steps: [Step.Schedule] does this too.
func (r *Request) Scheduled(opts ...CallOption) {
	if !r.lock() {
		return
	}
	defer r.engine.unlock()
	if !r.admitted.Load() {
		r.admit(r.engine.at(opts))
		r.ledger.wait(r.ledger.phase, r.changed)
	}
}

// Preempted records that the request has been evicted. It is for an engine
// without steps: [Step.Preempt] does this too.
func (r *Request) Preempted(opts ...CallOption) {
	if !r.lock() {
		return
	}
	defer r.engine.unlock()
	if r.evict(r.engine.at(opts)) {
		r.enterPreempted(r.changed)
	}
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
	r.counted.missedTokens = true
	r.outputAlone(0, r.engine.at(opts))
}

// Reported tells the starter of a provisional request whether its handler has
// taken it over, or has reported on it with more than Chunk and Update.
func (r *Request) Reported() bool {
	if r == nil {
		return false
	}
	r.engine.mu.Lock()
	defer r.engine.unlock()
	return !r.provisional || r.state == spans.StateDone || r.ending.outcome != ""
}

// Stats returns a copy of the request's record as it stands, during the request
// or after it. What a step reports is there once the step has ended. Before you
// return it to a client, see [spans.Request.ForClient].
//
// For a nil request, everything in the record is unknown.
func (r *Request) Stats() *spans.Request {
	if r == nil {
		return &spans.Request{Engine: new(spans.Engine)}
	}
	r.engine.mu.Lock()
	defer r.engine.unlock()
	r.leaveStreak()
	rec := r.rec.Clone()
	rec.State = r.state
	if r.state != spans.StateDone {
		r.syncTo(rec)
	}
	rec.Stages = r.endedStages(rec.Stages)
	return rec
}

// syncTo brings rec up to date with the fields that steps touch.
func (r *Request) syncTo(rec *spans.Request) {
	rec.Outputs = r.outputs
	if r.outputs > 0 {
		rec.LastToken = r.wall(r.lastOutput)
	}
	if r.counted.givenTokens || !r.counted.missedTokens && !r.provisional {
		rec.OutputTokens = spans.Known(r.tokens)
	}
	if r.steps.First > 0 {
		rec.Steps = append(rec.Steps, r.steps)
	}
}

// wall returns the time of a moment. It counts from the arrival, so that a
// change of the wall clock cannot move a child span out of its parent.
func (r *Request) wall(at moment) time.Time { return r.rec.Arrived.Add(at - r.arrived) }

// latest is the last moment on the request's own timeline.
func (r *Request) latest() moment {
	if r.inStreak {
		return max(r.engine.streak.end, r.changed)
	}
	return max(r.ledger.mark, r.changed)
}
