package replay

import (
	"cmp"
	"container/heap"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
)

const (
	// Wait is how long the lines of a group are held, by the group's clock, for
	// those of its other processes.
	Wait = 2 * time.Second
	// endingDelay is how much longer a frontend's ending waits. It is played with the
	// scheduler's lines about its request if it can be, and on its own only after this.
	endingDelay = Wait / 2
	// maxHeldBytes bounds the lines that a group holds. Past it, they wait less.
	maxHeldBytes = 64 << 20
)

// A group is the processes of one server. It holds their lines for the wait, and
// then plays them in the order of their times, so that the order in which they
// came does not matter.
type group struct {
	join *join
	// streams holds those that are open, or whose close is still held.
	streams []*Stream
	// clock is the latest time that a scheduler has given or, while there is none,
	// that ingest has. So no frontend or worker can move it by a wrong time.
	clock time.Duration
	timed bool
	// shift is that of the schedulers' times, and so of the others' too.
	shift time.Duration

	held         queue
	bytes, count int
}

func (g *group) add(s *Stream) {
	if s.schedules() {
		// Its series must not be closed by the stream that it takes the place of.
		for g.find(func(old *Stream) bool { return old.closed && old.sameEngine(s) }) != nil {
			g.playNext()
		}
		g.timed = g.timed && g.hasScheduler()
	}
	g.streams = append(g.streams, s)
}

func (g *group) find(match func(*Stream) bool) *Stream {
	if i := slices.IndexFunc(g.streams, match); i >= 0 {
		return g.streams[i]
	}
	return nil
}

func (g *group) hasScheduler() bool {
	return g.find(func(s *Stream) bool { return s.schedules() && !s.closed }) != nil
}

// hold takes a scheduler's line, or any close. A stream's lines keep their order.
func (g *group) hold(l line) {
	s := l.stream
	if !s.schedules() {
		g.push(heldLine{line: l, due: max(g.clock, s.Latest()+g.shift+endingDelay)})
		return
	}
	if g.shift = l.shift; l.disproves != 0 {
		g.flush()
		g.timed = false
	}
	if g.push(heldLine{line: l, due: s.guard.clock}); s.guard.started {
		g.advance(s.guard.clock)
	}
}

func (g *group) push(h heldLine) {
	g.count++
	h.order, g.bytes = g.count, g.bytes+h.Size
	heap.Push(&g.held, h)
}

func (g *group) advance(t time.Duration) {
	if !g.timed || t > g.clock {
		g.clock, g.timed = t, true
	}
	for len(g.held) > 0 && (g.held[0].due <= g.clock-Wait || g.bytes > maxHeldBytes) {
		g.playNext()
	}
	g.join.sweep(g.clock - g.shift)
}

func (g *group) flush() {
	for len(g.held) > 0 {
		g.playNext()
	}
}

func (g *group) playNext() {
	h := heap.Pop(&g.held).(heldLine)
	g.bytes -= h.Size
	if h.account != nil {
		g.end(h.account)
		return
	}
	h.stream.play(h.line)
}

// end plays a frontend's ending, unless the scheduler's came first and stood for it.
func (g *group) end(a *account) {
	switch ending := a.end(); {
	case a.over || ending == nil:
	case a.sequence != nil:
		a.player.report(a.sequence, ending)
	case a.arrival.Event == nil:
		a.ending.refuse(fmt.Errorf("request %.100q has not arrived", a.id))
		g.join.release(a)
	default:
		frontend := a.ending.stream
		owner := cmp.Or(g.find(frontend.sameEngine), g.find((*Stream).schedules), frontend)
		// A scheduler that is busy with a step may yet name one that was not refused.
		if a.playAlone(owner.player()); ending.Type == events.TypeReject {
			g.join.release(a)
		}
	}
}

// take takes a line of a frontend's or a worker's.
func (g *group) take(l line) error {
	head, t := l.Event.Head(), l.Event.Time()+g.shift
	switch e := l.Event.(type) {
	case *events.Tick:
		if head.ByIngest && !g.hasScheduler() {
			g.advance(t)
		}
		return nil
	case *events.Lost:
		l.stream.session.tel.Dropped(cmp.Or(e.Reason, dropLost), e.Lines)
		return nil
	}
	if head.Untimed {
		return nil // counted already, and the scheduler's ending stands
	}
	if g.timed && (t > g.clock+maxLoneJump || t < g.clock-maxBackdate) {
		return fmt.Errorf("%w: %.3f, when the scheduler's clock reads %.3f; all processes must use one clock",
			errWrongTime, l.Event.Time().Seconds(), (g.clock - g.shift).Seconds())
	}
	l.stream.heard(l.Event.Time())
	if work, ok := l.Event.(*events.Work); ok && l.stream.header.Role == events.RoleWorker {
		return g.join.takeWork(l, work)
	}
	if l.stream.header.Role == events.RoleFrontend {
		switch e := l.Event.(type) {
		case *events.Arrive:
			return g.file(e.ID, l)
		case *events.Output:
			return g.file(e.ID, l)
		case *events.Stage:
			return g.file(e.ID, l)
		case *events.Update:
			return g.file(e.ID, l)
		case *events.Waiting:
			return g.file(e.ID, l)
		case *events.End:
			return g.file(e.ID, l)
		case *events.Restate:
			g.fileArrivals(e, l)
			return nil
		}
	}
	return fmt.Errorf("a %s cannot send a line of type %q", l.stream.header.Role, head.Type)
}

func (g *group) file(id string, l line) error {
	horizon := time.Duration(math.MinInt64)
	if g.timed {
		horizon = g.clock - g.shift - Wait
	}
	a, err := g.join.take(id, l, horizon)
	if _, ends := l.Event.(*events.End); ends && err == nil {
		g.push(heldLine{line: l, due: l.Event.Time() + g.shift + endingDelay, account: a})
		for g.bytes > maxHeldBytes {
			g.playNext()
		}
	}
	return err
}

// fileArrivals takes the news in a frontend's restate.
func (g *group) fileArrivals(e *events.Restate, l line) {
	for _, open := range e.Requests {
		if g.join.latest(open.ID) == nil {
			l.Event = &events.Arrive{Instant: instant("arrive", *cmp.Or(open.Arrived, &e.T)), Sequence: open.Sequence}
			if err := g.file(open.ID, l); err != nil {
				l.refuse(err)
			}
		}
	}
}
