// Package replay feeds engines' events to the SDK, through its public API.
//
// A line passes through these parts, live and in a replay alike. It is given to its
// [Stream], whose guard holds it back if its time is in doubt. The stream's group puts
// it in order with the lines of the server's other processes. A player then makes the
// SDK's calls that the line's row in table.go names. No part reads a clock of its own,
// so the same lines give the same results.
package replay

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// MaxStreams bounds the streams that are open at once.
const MaxStreams = 1024

// A Session plays the streams of one run. It and its streams are not safe for
// concurrent use.
type Session struct {
	tel *setup.Telemetry
	// streams holds those that are open, or whose close is still held.
	streams map[int64]*Stream
	groups  map[events.Label]*group
	// end is the latest time of a stream that has ended.
	end time.Time
}

// NewSession returns a session with no streams.
func NewSession(tel *setup.Telemetry) *Session {
	return &Session{tel: tel, streams: map[int64]*Stream{}, groups: map[events.Label]*group{}}
}

// HasPlayed reports whether each engine has been played up to t.
func (s *Session) HasPlayed(t time.Time) bool {
	for _, stream := range s.streams {
		if stream.schedules() && stream.now().Before(t) {
			return false
		}
	}
	return true
}

// flush plays all that is held, and leaves the engines open as of their last events.
func (s *Session) flush() {
	for _, stream := range inOrder(s.streams) {
		stream.guard.settle()
	}
	for _, g := range inOrder(s.groups) {
		g.flush()
	}
	for _, stream := range inOrder(s.streams) {
		s.catchUp(stream)
		stream.engine.Tick()
	}
}

// catchUp starts the engine of a scheduler that never gave a time, and notes where it stands.
func (s *Session) catchUp(stream *Stream) {
	if stream.schedules() && stream.origin.IsZero() {
		stream.advance(0)
	}
	if now := stream.now(); now.After(s.end) {
		s.end = now
	}
}

// inOrder returns a map's values in an order that a replay repeats.
func inOrder[K cmp.Ordered, V any](m map[K]V) (values []V) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
