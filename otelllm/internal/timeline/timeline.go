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
	// The arrival is given as a time and as a moment.
	ArrivedOn time.Time
	Arrived   time.Duration
	at        [milestones]time.Duration
	passed    [milestones]bool
}

// Set records a milestone.
func (t *Timeline) Set(m Milestone, at time.Duration) { t.at[m], t.passed[m] = at, true }

// Passed reports whether a milestone has been set.
func (t *Timeline) Passed(m Milestone) bool { return t.passed[m] }

// At returns the moment of a milestone, and whether it has been set.
func (t *Timeline) At(m Milestone) (time.Duration, bool) { return t.at[m], t.passed[m] }

// Time returns the time of a moment. It counts from the arrival, so that a
// change of the wall clock cannot move a child span out of its parent.
func (t *Timeline) Time(at time.Duration) time.Time { return t.ArrivedOn.Add(at - t.Arrived) }

// Moment is the inverse of Time.
func (t *Timeline) Moment(on time.Time) time.Duration { return t.Arrived + on.Sub(t.ArrivedOn) }

// Handover returns how long the first token took from its step to the frontend.
func (t *Timeline) Handover() time.Duration {
	if !t.passed[FirstToken] || !t.passed[FirstTokenSent] {
		return 0
	}
	return max(t.at[FirstTokenSent]-t.at[FirstToken], 0)
}

// Fill writes the timeline into a record.
func (t *Timeline) Fill(rec *spans.Request) {
	rec.Arrived, rec.Handover = t.ArrivedOn, t.Handover()
	rec.Queued, rec.Scheduled, rec.FirstToken = t.TimeOf(Queued), t.TimeOf(Scheduled), t.TimeOf(FirstToken)
	rec.LastToken, rec.Finished, rec.Ended = t.TimeOf(LastToken), t.TimeOf(Finished), t.TimeOf(Ended)
}

// TimeOf returns the time of a milestone, or the zero time.
func (t *Timeline) TimeOf(m Milestone) time.Time {
	if !t.passed[m] {
		return time.Time{}
	}
	return t.Time(t.at[m])
}
