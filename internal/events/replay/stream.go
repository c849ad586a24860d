package replay

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/spans"
)

// The reasons for which events are counted as dropped.
const (
	// DropBad is for a line that is wrong, in whole or in part.
	DropBad  = string(spans.LossBadEvent)
	dropLate = "late_event"
	dropLost = string(spans.LossLostEvent)
)

// A Stream is the lines of one process, from its engine line to its close.
type Stream struct {
	session *Session
	id      int64
	header  *events.Engine
	// complain is told of each line that is counted as dropped.
	complain func(events.Line, error)
	// guard has the stream's clock. Only a scheduler's lines pass through it.
	guard guard
	// group is nil for a process that stands alone.
	group  *group
	closed bool
	// own is nil for a frontend or a worker, until it needs an engine of its own.
	own *Player
	// stack is the latest that the process gave as evidence.
	stack events.Evidence
}

// A line is an event on its way to a player.
type line struct {
	events.Line
	stream *Stream
	// shift is added to its times.
	shift time.Duration
	// The guard sets one of these if the line follows a jump of the stream's clock.
	// jumpAhead is how far the clock went on with no line, and setBack how far the
	// engine set it back. overshoot is how far ahead an earlier line's wrong time took it.
	jumpAhead, setBack, overshoot time.Duration
}

// refuse counts the line as dropped, in whole or in part.
func (l line) refuse(cause error) {
	reason := DropBad
	switch {
	case errors.Is(cause, errLate):
		reason = dropLate
	case errors.Is(cause, errTooManyOpen):
		reason = string(spans.LossOpenRequests)
	}
	l.stream.session.tel.Dropped(reason, 1)
	l.stream.complain(l.Line, cause)
}

// Take takes the stream's next line, which has an event. It may be played later.
func (s *Stream) Take(next events.Line) {
	l := line{Line: next, stream: s}
	if l.Fault != nil {
		l.refuse(l.Fault)
	}
	_, closes := l.Event.(*events.Close)
	lost, _ := l.Event.(*events.Lost)
	switch {
	case !kindOf(l.Event).allows(s.header.Role):
		l.refuse(fmt.Errorf("a %s cannot send a line of type %q", s.header.Role, l.Event.Head().Type))
	case lost != nil && lost.ByIngest:
		// This bypasses the guard, which would take its time as proof of the clock.
		countLost(s.session.tel, lost)
	case s.schedules():
		s.guard.take(l)
		if closes {
			s.guard.settle()
		}
	case closes:
		s.group.hold(l)
	default:
		if err := s.group.take(l); err != nil {
			l.refuse(err)
		}
	}
	if closes {
		s.closed = true
		s.session.closed(s)
	}
}

// Latest returns the latest time that the process has given and was believed.
func (s *Stream) Latest() time.Duration { return s.guard.written - s.guard.shift }

// InDoubt reports whether lines wait for a later one to show the time.
func (s *Stream) InDoubt() bool { return len(s.guard.doubted) > 0 }

// heard notes the time of a frontend's or a worker's line.
func (s *Stream) heard(t time.Duration) {
	if !s.guard.started || t > s.guard.written {
		s.guard.start(t)
	}
}

func (s *Stream) schedules() bool { return s.header.Schedules() }

func (s *Stream) sameEngine(other *Stream) bool { return s.header.SameEngine(other.header) }

func (s *Stream) player() *Player {
	if s.own == nil {
		s.own = NewPlayer(s.session.tel, s.header)
		if s.group != nil {
			s.own.join = s.group.join
		}
	}
	return s.own
}

func (s *Stream) play(l line) {
	if s.schedules() {
		if err := cmp.Or(s.crossJump(l), s.own.Play(l.Event)); err != nil {
			l.refuse(err)
		}
	}
	switch e := l.Event.(type) {
	case *events.Step:
		e.Release()
	case *events.Close:
		s.end()
	}
}

// crossJump readies the player for a line that may follow a jump of the clock. No
// latency is measured across a jump that is too long to be true.
func (s *Stream) crossJump(l line) (err error) {
	p := s.own
	switch {
	case l.overshoot != 0:
		err = fmt.Errorf("%w: an earlier line was %v ahead of this one", errWrongTime, l.overshoot.Round(time.Millisecond))
		p.clock.Store(int64(l.Event.Time() + l.shift))
	case l.setBack != 0:
		err = fmt.Errorf("%w: the clock has gone back by %v, and is followed from here", errWrongTime, l.setBack.Round(time.Millisecond))
	case l.jumpAhead > idleLimit && len(p.open) > 0:
		err = fmt.Errorf("%w: the clock has jumped by %v with requests open", errWrongTime, l.jumpAhead.Round(time.Second))
	}
	if l.setBack > maxBackdate || l.jumpAhead > idleLimit {
		p.abandon(p.open, p.reading())
	}
	p.shift = l.shift
	return err
}

// end lets go of a stream whose lines have all been played.
func (s *Stream) end() {
	if s.group != nil {
		s.group.remove(s)
	}
	if s.own != nil {
		s.own.Close()
		s.session.reach(s.own)
	}
	if s.session.streams[s.id] == s {
		delete(s.session.streams, s.id)
	}
}
