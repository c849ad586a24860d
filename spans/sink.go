package spans

import "time"

// A Sink gets the record of every request and step as it ends, whether or not
// its span is sampled.
//
// An engine calls its sinks one at a time and in order, while it holds its
// lock. So a sink must return quickly, must do no I/O, and must not call the
// engine or its requests. A sink that serves several engines is called
// concurrently. Records are lent for the call: do not change one, and Clone
// what you keep. A panic is recovered and counted.
type Sink interface {
	Request(*Request)
	Step(*Step)
}

// A Watcher is a [Sink] that also hears of what has not ended yet, under the
// same rules. It should ignore events that it does not know.
type Watcher interface {
	Sink
	// Progress reports a change in an open request. The record has only its Engine, ID
	// and Adapter, and what [Request.TimeToFirstToken] needs. At [Finished] it lacks only
	// its end and its causes.
	Progress(*Request, Progress)
	// Status is called when an engine starts, about once a second by its clock,
	// when it reports its KV usage outside a step, and when it closes.
	Status(*Engine, Status)
	// Fault reports telemetry that was lost or ignored.
	Fault(Fault)
}

// A State is where a request stands with the scheduler.
type State uint8

// The states.
const (
	// StateArrived is before the scheduler has heard of the request.
	StateArrived State = iota
	// StateWaiting is queued or preempted.
	StateWaiting
	// StateRunning is admitted.
	StateRunning
	// StateDone is after the outcome was decided.
	StateDone
)

// A Change is something that happens to an open request.
type Change uint8

// The changes.
const (
	// Started is the request's arrival.
	Started Change = iota
	// InFlight follows the start of a provisional request, which counts as running.
	InFlight
	// TakenOver is the start of a provisional request by its handler.
	TakenOver
	// Queued is its entry into the scheduler's queue.
	Queued
	// Admitted is its admission, first or after an eviction.
	Admitted
	// FirstOutput is its first output.
	FirstOutput
	// Tallied brings tokens or gaps that no step will report.
	Tallied
	// Evicted is a preemption.
	Evicted
	// Finished is the decision of its outcome, whichever that is.
	Finished
	// Withdrawn is its removal with no outcome. No record follows.
	Withdrawn
)

// Progress describes a [Change].
type Progress struct {
	Change Change
	// From and To are equal if the state did not change.
	From, To State
	// At is set if the state changed.
	At time.Time
	// Tally is what a [Tallied] change adds, and otherwise nil.
	Tally *Tally
}

// Status is an engine's state at one moment.
type Status struct {
	Now              time.Time
	Running, Waiting int
	// Steps is the number of the last step that ended.
	Steps int64
	// Stalled is how long requests have waited or run without a step, an output or
	// a finish.
	Stalled time.Duration
	// Reason and Where are as in a [Delay], for a stall that is under way.
	Reason Reason
	Where  string
	// Speed is how fast the latest steps ran against the engine's own normal, which is 1.
	Speed Optional[float64]
	// KVUsage is the latest that the engine has reported, in a step or outside one.
	KVUsage Optional[float64]
	// IndexReach is how far back the index of prompts has forgotten nothing.
	IndexReach Optional[time.Duration]
	// Closed is true in the last call.
	Closed bool
}

// A Fault counts telemetry that was dropped or, if Misuse is set, calls that
// made no sense.
type Fault struct {
	Misuse bool
	// Reason is a label value, such as "negative_count".
	Reason string
	Count  int
}
