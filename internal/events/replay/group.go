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
	// claimWait is how much longer a frontend's line waits for a scheduler to name its
	// request. Only after that is it played on its own.
	claimWait = Wait / 2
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

	// blindUntil is the latest time before which a scheduler's lines may be missing.
	blindUntil time.Duration
	// partialUntil is how long the group is taken to have schedulers that are not connected.
	partialUntil time.Duration
	// noticed holds the notices that have been given.
	noticed []Notice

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
		g.blindUntil = max(g.blindUntil, s.header.Time())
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
		g.push(heldLine{line: l, due: max(g.clock, s.Latest()+g.shift+claimWait)})
		return
	}
	g.shift = l.shift
	if l.overshoot != 0 {
		g.flush()
		g.timed = false
	}
	if _, lost := l.Event.(*events.Lost); lost {
		g.blindUntil = max(g.blindUntil, l.Event.Time())
	}
	g.push(heldLine{line: l, due: s.guard.clock})
	if s.guard.started {
		g.advance(s.guard.clock)
	}
}

func (g *group) push(h heldLine) {
	g.count++
	h.order, g.bytes = g.count, g.bytes+h.Size
	heap.Push(&g.held, h)
	for g.bytes > maxHeldBytes {
		g.playNext()
	}
}

func (g *group) advance(t time.Duration) {
	if !g.timed || t > g.clock {
		g.clock, g.timed = t, true
	}
	for len(g.held) > 0 && g.held[0].due <= g.clock-Wait {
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
	switch e, isEvidence := h.Event.(*events.Evidence); {
	case h.log != nil:
		g.playFrontend(h.log, h.Event)
	case isEvidence:
		g.playEvidence(e, h.line)
	default:
		h.stream.play(h.line)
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
		countLost(l.stream.session.tel, e)
		// Their endings may be among the lost lines.
		g.withdraw(func(f *frontendLog) bool { return f.arrival.stream == l.stream })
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
	switch e := l.Event.(type) {
	case *events.Work:
		return g.join.takeWork(l, e)
	case *events.Evidence:
		// It must be played before the end of the step in which it began.
		g.push(heldLine{line: l, due: e.Start.Duration() + g.shift})
	case *events.Restate:
		g.fileArrivals(e, l)
	case events.OfSequence:
		return g.file(e.SequenceID(), l)
	}
	return nil
}

// file adds a frontend's line to the log of its sequence.
func (g *group) file(id string, l line) error {
	horizon := time.Duration(math.MinInt64)
	if g.timed {
		horizon = g.clock - g.shift - Wait
	}
	f, err := g.join.take(id, l, horizon)
	if err == nil {
		g.push(heldLine{line: l, due: l.Event.Time() + g.shift + claimWait, log: f})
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
