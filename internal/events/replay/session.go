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
	// end is the latest time of an engine that has been closed or flushed.
	end time.Time
}

// NewSession returns a session with no streams.
func NewSession(tel *setup.Telemetry) *Session {
	return &Session{tel: tel, streams: map[int64]*Stream{}, groups: map[events.Label]*group{}}
}

// Open begins the stream with the given number, at its engine line. complain is
// told of each line that is counted as dropped, which may be after later ones came,
// and of each [Notice].
func (s *Session) Open(id int64, header *events.Engine, complain func(events.Line, error)) *Stream {
	stream := &Stream{session: s, id: id, header: header, complain: complain}
	if header.T != 0 {
		stream.guard.start(header.Time())
	}
	if name := header.Group; name != "" {
		if s.groups[name] == nil {
			s.groups[name] = &group{join: newJoin()}
		}
		stream.group = s.groups[name]
		stream.group.add(stream)
	}
	if stream.schedules() {
		stream.player()
	}
	s.streams[id] = stream
	return stream
}

// HasPlayed reports whether each engine has been played up to t.
func (s *Session) HasPlayed(t time.Time) bool {
	for _, stream := range s.streams {
		if stream.schedules() && stream.own.Now().Before(t) {
			return false
		}
	}
	return true
}

// closed plays all that a group holds, once no more can come.
func (s *Session) closed(stream *Stream) {
	if g := stream.group; g != nil && g.find(func(s *Stream) bool { return !s.closed }) == nil {
		g.flush()
		for key := range g.join.work {
			g.join.dropWork(key)
		}
		delete(s.groups, stream.header.Group)
	}
}

// flush plays all that is held, and leaves the engines open as of their last events.
func (s *Session) flush() {
	for _, stream := range s.inOrder() {
		stream.guard.settle()
	}
	for _, name := range slices.Sorted(maps.Keys(s.groups)) {
		s.groups[name].flush()
	}
	for _, stream := range s.inOrder() {
		if stream.own != nil {
			stream.own.Tick()
			s.reach(stream.own)
		}
	}
}

func (s *Session) inOrder() []*Stream {
	return slices.SortedFunc(maps.Values(s.streams), func(a, b *Stream) int { return cmp.Compare(a.id, b.id) })
}

func (s *Session) reach(p *Player) {
	if now := p.Now(); now.After(s.end) {
		s.end = now
	}
}
