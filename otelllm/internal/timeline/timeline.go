// Package timeline holds the moments at which a request passed its milestones.
//
// Here and in the SDK's other parts, a moment is a [time.Duration]: the time
// since the engine started, by its monotonic clock.
package timeline

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Milestone is a point in a request's life that it passes at most once.
type Milestone uint8

// The milestones, in their order. A request may skip any but Finished and Ended.
const (
	Queued Milestone = iota
	Scheduled
	FirstToken
	LastToken
	Finished
	Ended
	// FirstTokenSent is out of that order. It counts only if it follows FirstToken.
	FirstTokenSent
	milestones
)

// A Timeline is one request's milestones.
type Timeline struct {
	arrivedOn time.Time
	arrived   time.Duration
	at        [milestones]time.Duration
	passed    [milestones]bool
}

// Open starts the timeline at an arrival, given as a time and as a moment.
func (t *Timeline) Open(on time.Time, at time.Duration) { t.arrivedOn, t.arrived = on, at }

// Arrived returns the moment of the arrival.
func (t *Timeline) Arrived() time.Duration { return t.arrived }

// Set records a milestone.
func (t *Timeline) Set(m Milestone, at time.Duration) { t.at[m], t.passed[m] = at, true }

// Passed reports whether a milestone has been set.
func (t *Timeline) Passed(m Milestone) bool { return t.passed[m] }

// At returns the moment of a milestone, and whether it has been set.
func (t *Timeline) At(m Milestone) (time.Duration, bool) { return t.at[m], t.passed[m] }

// Time returns the time of a moment. It counts from the arrival, so that a
// change of the wall clock cannot move a child span out of its parent.
func (t *Timeline) Time(at time.Duration) time.Time { return t.arrivedOn.Add(at - t.arrived) }

// Moment is the inverse of Time.
func (t *Timeline) Moment(on time.Time) time.Duration { return t.arrived + on.Sub(t.arrivedOn) }

// Handover returns how long the first token took from its step to the frontend.
func (t *Timeline) Handover() time.Duration {
	if !t.passed[FirstToken] || !t.passed[FirstTokenSent] {
		return 0
	}
	return max(t.at[FirstTokenSent]-t.at[FirstToken], 0)
}

// Fill writes the timeline into a record.
func (t *Timeline) Fill(rec *spans.Request) {
	rec.Arrived, rec.Handover = t.arrivedOn, t.Handover()
	rec.Queued, rec.Scheduled, rec.FirstToken = t.timeOf(Queued), t.timeOf(Scheduled), t.timeOf(FirstToken)
	rec.LastToken, rec.Finished, rec.Ended = t.timeOf(LastToken), t.timeOf(Finished), t.timeOf(Ended)
}

func (t *Timeline) timeOf(m Milestone) time.Time {
	if !t.passed[m] {
		return time.Time{}
	}
	return t.Time(t.at[m])
}
