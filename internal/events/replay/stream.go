package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
)

// A Stream is the lines of one process, from its engine line to its close.
type Stream struct {
	// Only a scheduler's lines go to its player. That of a frontend starts an engine
	// if the server has no scheduler to count its requests.
	player
	session  *Session
	complain func(Line, error)
	// guard has the stream's clock. Only a scheduler's lines pass through it.
	guard  guard
	closed bool
	// stack is the latest that the process gave as evidence.
	stack events.Evidence
}

// Open begins a stream at its engine line. complain is told of each line that is counted
// as dropped, which may be after later ones came, and of each [Notice].
func (s *Session) Open(header *events.Engine, complain func(Line, error)) *Stream {
	stream := &Stream{session: s, complain: complain}
	stream.player = player{tel: s.tel, header: header, midway: true, open: map[string]*sequence{}, parents: map[string]*parent{}}
	if name := header.Group; name != "" {
		if s.groups[name] == nil {
			s.groups[name] = newGroup()
		}
		s.groups[name].add(stream)
	}
	if t := header.T.Duration(); t != 0 {
		stream.guard.start(t)
		if stream.schedules() {
			stream.advance(t)
		}
	}
	s.streams[header.Stream] = stream
	return stream
}

// Take takes the stream's next line, which has an event. It may be played later.
func (s *Stream) Take(l *Line) {
	l.stream, l.kind, l.end = s, kindOf(l.Event), l.Event.Head().T.Duration()
	if l.Fault != nil {
		l.refuse(l.Fault)
	}
	_, s.closed = l.Event.(*events.Close)
	switch lost, _ := l.Event.(*events.Lost); {
	case !slices.Contains(l.kind.senders, s.header.Role):
		l.refuse(fmt.Errorf("a %s cannot send a line of type %q", s.header.Role, l.Event.Head().Type))
	case lost != nil && lost.ByIngest:
		s.count(lost) // and not through the guard, which would take its time as proof of the clock
	case s.schedules():
		s.guard.take(l)
	default:
		s.group.take(l)
	}
	if !s.closed {
		return
	}
	s.guard.settle()
	if g := s.group; g != nil && g.find(func(s *Stream) bool { return !s.closed }) == nil {
		g.flush() // since no more can come
		g.work.drop(func(Line) bool { return true })
		delete(s.session.groups, s.header.Group)
	}
}

// Latest returns the latest time that the process has given and was believed.
func (s *Stream) Latest() time.Duration { return s.guard.written - s.guard.shift }

// InDoubt reports whether lines wait for a later one to show the time.
func (s *Stream) InDoubt() bool { return len(s.guard.doubted) > 0 }

func (s *Stream) sameEngine(other *Stream) bool { return s.header.SameEngine(other.header) }

// deliver plays a line whose turn has come.
func (s *Stream) deliver(l *Line) {
	if s.schedules() {
		s.cross(l)
		s.play(l.kind, l.Event)
	}
	if l.is("close") {
		s.finish(l)
	}
	if s.fault != nil {
		l.refuse(s.fault)
	}
	for _, id := range s.late {
		l.refuse(fmt.Errorf("the frontend's line about %w", late(id)))
	}
	if !s.kept {
		l.kind.Release(l.Event)
	}
	s.fault, s.late, s.kept = nil, nil, false
}

// finish lets go of a stream whose lines have all been played.
func (s *Stream) finish(last *Line) {
	if s.group != nil {
		s.group.remove(s, last)
	}
	s.session.catchUp(s)
	s.close()
	if id := s.header.Stream; s.session.streams[id] == s {
		delete(s.session.streams, id)
	}
}
