// Package lifecycle says which states a request goes through, and holds its outcome.
package lifecycle

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A State is where a request stands.
type State uint8

// The states.
const (
	// Arrived is before the scheduler has heard of the request.
	Arrived State = iota + 1
	// InFlight is a provisional request of which nothing has been heard.
	InFlight
	// Held is a provisional request that is said to be waiting.
	Held
	// Queued is waiting for its first step.
	Queued
	// Running is admitted.
	Running
	// Preempted is waiting to be admitted again.
	Preempted
	// Parent holds sequences together, and takes no report of its own.
	Parent
	// Decided has its outcome, while its span goes on.
	Decided
	// Ended has a record that never changes again.
	Ended
)

// A Call is something that an engine says of a request.
type Call uint8

// The calls that can change a state.
const (
	// StartProvisional is middleware's start of a request.
	StartProvisional Call = iota
	// TakeOver is the handler's start of the same request.
	TakeOver
	// Hold is Request.Waiting with a reason, and Release is the same without one.
	Hold
	Release
	// Queue is Request.Queued.
	Queue
	// Admit is Step.Schedule, Request.Scheduled, or an output.
	Admit
	// Evict is Step.Preempt or Request.Preempted.
	Evict
	// Decide is any of the ways to give an outcome.
	Decide
	// Withdraw is Request.Withdraw.
	Withdraw
	// End is the end of the span.
	End
	// Branch is Engine.StartParent.
	Branch
	// Unbranch is the end of a parent for which no sequence was started.
	Unbranch
	calls
)

// next is the whole lifecycle. A call that has no entry for a state is ignored
// in it, since late and repeated calls are normal where handlers race a scheduler.
var next = [Ended + 1][calls]State{
	Arrived:   {Queue: Queued, Admit: Running, Decide: Decided, StartProvisional: InFlight, Branch: Parent, Withdraw: Ended},
	InFlight:  {Queue: Queued, Admit: Running, Evict: Preempted, Decide: Decided, TakeOver: Arrived, Hold: Held},
	Held:      {Queue: Queued, Admit: Running, Decide: Decided, TakeOver: Arrived, Release: InFlight},
	Queued:    {Admit: Running, Decide: Decided, Withdraw: Ended},
	Running:   {Evict: Preempted, Decide: Decided},
	Preempted: {Admit: Running, Decide: Decided},
	Parent:    {End: Ended, Unbranch: Arrived},
	Decided:   {End: Ended},
}

var public = [Ended + 1]spans.State{
	Arrived:  spans.StateArrived,
	InFlight: spans.StateRunning, Running: spans.StateRunning,
	Held: spans.StateWaiting, Queued: spans.StateWaiting, Preempted: spans.StateWaiting,
	Parent: spans.StateDone, Decided: spans.StateDone, Ended: spans.StateDone,
}

var changes = [calls]spans.Change{
	StartProvisional: spans.InFlight, TakeOver: spans.TakenOver, Hold: spans.Queued, Release: spans.InFlight,
	Queue: spans.Queued, Admit: spans.Admitted, Evict: spans.Evicted, Decide: spans.Finished, Withdraw: spans.Withdrawn,
}

// Change returns what watchers hear of a call. They hear nothing of those from End on.
func (c Call) Change() (spans.Change, bool) { return changes[c], c < End }

// Public returns the coarser state that watchers and gauges know.
func (s State) Public() spans.State { return public[s] }

// A Life is one request's state and outcome.
type Life struct {
	State State
	// Changed is when the state last changed, and Heard when there was other news,
	// which shows that the request has not been forgotten.
	Changed, Heard time.Duration
	// Outcome is empty until it is decided.
	Outcome   spans.Outcome
	ErrorType string
}

// Done reports whether reports on the request are now ignored.
func (l *Life) Done() bool { return l.State >= Parent }

// Allows reports whether a call changes the present state.
func (l *Life) Allows(call Call) bool { return next[l.State][call] != 0 }

// Apply makes a call that the present state allows.
func (l *Life) Apply(call Call, at time.Duration) { l.State, l.Changed = next[l.State][call], at }

// Hear notes news of the request.
func (l *Life) Hear(at time.Duration) { l.Heard = max(l.Heard, at) }
