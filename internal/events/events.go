// Package events defines the event format, in which an engine in any language
// says what it did, one JSON object a line. docs/events.md is its specification.
//
// A [Parser] decodes and checks one line. A pointer field is nil when the line did not
// give it: unknown is not zero.
//
// Each version of the format has only added types and fields, so one set of
// structs reads them all. The table of the types is in package replay.
//
// A field's Go type says which values it takes: see the rules in checker.go. A line or a
// list's entry is of no use without a field tagged is:"required". A wrong field takes with
// it the one that its tag "with" names.
package events

import (
	"math"
	"time"
)

// Format is the latest version of the event format.
const Format = 2

// An Event is one line: a pointer to one of this package's types that have a [Header].
type Event interface {
	// SetTime replaces the line's own time, or both ends of its interval.
	SetTime(Seconds)
	// Head returns the fields that any line may have.
	Head() *Header

	// check comes before the rules of the fields, and reports whether the line can be
	// played as it is. Some that cannot are played without their times: see [Untime].
	check(*checker) bool
}

// Seconds is a time as the format writes it.
type Seconds float64

// Duration returns s rounded to nanoseconds.
func (s Seconds) Duration() time.Duration {
	whole := time.Duration(s)
	return whole*time.Second + time.Duration(math.RoundToEven(float64(s-Seconds(whole))*1e9))
}

// A Length is a duration in seconds.
type Length Seconds

// Duration returns l rounded to nanoseconds.
func (l Length) Duration() time.Duration { return Seconds(l).Duration() }

// Header holds the fields that any line may have.
type Header struct {
	Type string `json:"type"`
	// T is the reading of the engine's clock by which lines are ordered.
	T Seconds `json:"t"`
	// Stream tells apart the processes of a recording that holds several.
	Stream int64 `json:"stream_id,omitempty"` // not "stream", which is a parameter of requests
	// ByIngest marks a line that ingest added, whose time is beyond doubt.
	ByIngest bool `json:"by_ingest,omitempty"`
	// Untimed marks a line whose times are wrong. See [Untime].
	Untimed bool `json:"-"`
}

// Head implements [Event].
func (h *Header) Head() *Header { return h }

// SetTime implements [Event].
func (h *Header) SetTime(t Seconds) { h.T = t }

func (h *Header) check(c *checker) bool { return c.ownTime("t", h.T) }

// Untime marks a line's times as wrong, and reports whether it must be played
// without them, because it changes which sequences are open or running.
func Untime(event Event) bool {
	switch e := event.(type) {
	case *Step:
		e.Phases = nil
	case *End:
		e.Finished = nil
	case *Scheduled, *Preempted, *Lost, *Close:
	default:
		return false
	}
	event.SetTime(0)
	event.Head().Untimed = true
	return true
}

// Interval is the header of a line about a stretch of time. Its T is its end.
type Interval struct {
	Header
	Start Seconds `json:"t_start"`
	End   Seconds `json:"t_end"`
}

// SetTime implements [Event].
func (i *Interval) SetTime(t Seconds) { i.T, i.Start, i.End = t, t, t }

func (i *Interval) check(c *checker) bool {
	switch {
	case !c.ownTime("t_start", i.Start) || !c.ownTime("t_end", i.End):
	case i.End < i.Start:
		c.note("it ends (t_end %g) before it starts (t_start %g)", i.End, i.Start)
	case i.End-i.Start > maxPast:
		c.note("t_start %g and t_end %g are too far apart to be on the same clock", i.Start, i.End)
	default:
		i.T, c.earliest = i.End, i.Start-maxAhead
		return true
	}
	return false
}
