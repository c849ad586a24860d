package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/btree"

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
	// never is before all times.
	never = -maxTime
)

var errLate = errors.New("it came too late to be joined")

// A group is the processes of one server. It holds their lines for the wait, and
// then plays them in the order of their times, so that the order in which they
// came does not matter.
type group struct {
	// streams holds those that are open, or whose close is still held.
	streams []*Stream
	// clock is the latest time that a scheduler has given or, while there is none,
	// that ingest has. So no frontend or worker can move it by a wrong time.
	clock time.Duration
	// shift is that of the schedulers' times, and so of the others' too.
	shift time.Duration

	held         *btree.BTreeG[*heldLine]
	bytes, count int

	// uses has the sequences that a frontend's line may be about, oldest first for each id.
	uses    map[string][]*sequence
	purgeAt int
	work    workInbox

	// blindUntil is the latest time before which a scheduler's lines may be missing.
	blindUntil time.Duration
	// partialUntil is how long the group is taken to have schedulers that are not connected.
	partialUntil time.Duration
	// noticed holds the notices that have been given.
	noticed []Notice
}

// A heldLine waits until it is due. about is set for a frontend's line about one sequence.
type heldLine struct {
	Line
	due   time.Duration
	order int
	about *sequence
}

func newGroup() *group {
	before := func(a, b *heldLine) bool { return cmp.Or(cmp.Compare(a.due, b.due), a.order-b.order) < 0 }
	return &group{clock: never, partialUntil: never, held: btree.NewBTreeGOptions(before, btree.Options{NoLocks: true}), uses: map[string][]*sequence{}, work: newWorkInbox()}
}

func (g *group) add(s *Stream) {
	if s.schedules() {
		// Its series must not be closed by the stream that it takes the place of.
		for g.find(func(old *Stream) bool { return old.closed && old.sameEngine(s) }) != nil {
			g.playNext()
		}
		if !g.hasScheduler() {
			g.clock = never
		}
		g.blindUntil = max(g.blindUntil, s.header.T.Duration())
	}
	s.group, g.streams = g, append(g.streams, s)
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

// hold takes a scheduler's line. A stream's lines keep their order.
func (g *group) hold(l *Line) {
	g.shift = l.shift
	if l.jump.overshoot != 0 {
		g.flush()
		g.clock = never
	}
	if l.is("lost") {
		g.blindUntil = max(g.blindUntil, l.Event.Head().T.Duration())
	}
	guard := &l.stream.guard
	g.push(l, guard.clock, nil)
	if guard.started {
		g.advance(guard.clock)
	}
}

// take takes a line of a frontend's or a worker's.
func (g *group) take(l *Line) {
	s, t := l.stream, l.end+g.shift
	switch e := l.Event.(type) {
	case *events.Tick:
		if e.ByIngest && !g.hasScheduler() {
			g.advance(t)
		}
		return
	case *events.Close:
		g.push(l, max(g.clock, s.Latest()+g.shift+claimWait), nil)
		return
	case *events.Lost:
		s.count(e)
		// Their endings may be among the lost lines.
		g.withdraw(func(f *frontendLog) bool { return f.arrival != nil && f.arrival.Stream == e.Stream })
		return
	}
	if l.Event.Head().Untimed {
		return // counted already, and the scheduler's ending stands
	}
	if g.clock != never && (t > g.clock+maxLoneJump || t < g.clock-maxBackdate) {
		l.refuse(fmt.Errorf("%w: %.3f, when the scheduler's clock reads %.3f; all processes must use one clock",
			errWrongTime, l.end.Seconds(), (g.clock - g.shift).Seconds()))
		return
	}
	if !s.guard.started || l.end > s.guard.written {
		s.guard.start(l.end)
	}
	switch e := l.Event.(type) {
	case *events.Work:
		g.work.take(l, e)
	case *events.Evidence:
		g.push(l, e.Start.Duration()+g.shift, nil) // before the end of the step in which it began
	case *events.Restate:
		g.fileArrivals(l, e)
	case events.OfSequence:
		g.file(l, e.SequenceID())
	}
}

func (g *group) push(l *Line, due time.Duration, about *sequence) {
	g.count++
	g.bytes += l.size
	g.held.Set(&heldLine{*l, due, g.count, about})
	for g.bytes > maxHeldBytes {
		g.playNext()
	}
}

func (g *group) advance(t time.Duration) {
	g.clock = max(g.clock, t)
	for h, ok := g.held.Min(); ok && h.due <= g.clock-Wait; h, ok = g.held.Min() {
		g.playNext()
	}
	g.work.sweep(g.clock - g.shift)
}

func (g *group) flush() {
	for g.held.Len() > 0 {
		g.playNext()
	}
}

func (g *group) playNext() {
	h, _ := g.held.PopMin()
	g.bytes -= h.size
	switch e, isEvidence := h.Event.(*events.Evidence); {
	case h.about != nil:
		g.playFrontend(&h.Line, h.about)
	case isEvidence:
		g.playEvidence(&h.Line, e)
	default:
		h.stream.deliver(&h.Line)
	}
}
