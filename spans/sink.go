package spans

import (
	"iter"
	"time"
)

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
// same rules.
type Watcher interface {
	Sink
	// Progress is called before each status, and whenever much has gathered.
	Progress(*Engine, *Progress)
	// Status is called when an engine starts, about once a second by its clock, when it
	// reports its KV usage outside a step, when it is asked, and when it closes.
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

// Progress is what an engine's requests have done lately, and should be known before they end.
type Progress struct {
	// These count arrivals, entries into the waiting state, and evictions.
	Started, Queued, Preemptions int
	// These count the starts of provisional requests by middleware, and again by their handlers.
	Provisional, TakenOver int
	// FirstTokens has the time to the first token of each that had its first.
	FirstTokens []time.Duration
	// Tally has the tokens and gaps that no step will report.
	Tally Tally
	// Finished has those whose outcome was decided, and that are still open. Each lacks only
	// its end, stages, budget and causes, and is the very record that the sinks get at that end.
	Finished []*Request
}

// A Live is a running engine. Its watchers must not call it from their own methods.
type Live interface {
	// Status also brings the watchers up to date.
	Status() Status
	OpenRequests() iter.Seq[*Request]
}

// Status is an engine's state at one moment.
type Status struct {
	Live             Live
	Now              time.Time
	Running, Waiting int
	// These name the adapters of those requests, in any order, and say when they last changed.
	RunningAdapters, WaitingAdapters []string
	AdaptersChanged                  time.Time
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
