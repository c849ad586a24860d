package replay

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// maxJump is how far a line may move the clock on, or a step lie behind the one
	// before it, without a later step to bear it out.
	maxJump = 5 * time.Second
	// maxBackdate is how long before the last step's start another line may be dated.
	maxBackdate = 10 * time.Minute
	// With no step to bear it out, a jump is believed up to maxLoneJump, or up to
	// maxAgreedJump if another line agrees with it.
	maxLoneJump   = time.Hour
	maxAgreedJump = 24 * time.Hour
	// maxDoubtedLines and maxDoubtedBytes bound the lines that wait for a step.
	maxDoubtedLines = 4096
	maxDoubtedBytes = events.MaxLine
	// maxTime keeps a time and its shift from overflow.
	maxTime = math.MaxInt64 / 2
)

var errWrongTime = errors.New("wrong time")

// A guard keeps a line with a wrong time, such as one in milliseconds or from
// another clock, from moving a scheduler's clock. A line that is far from the clock
// is in doubt, and waits with those that follow it for the next step or output:
// those are written as they happen, so they are witnesses of the true time.
type guard struct {
	started bool
	// clock is the latest time that has passed, and written the latest that did not
	// come from ingest. lastStart and lastEnd are those of the last witness.
	clock, written, lastStart, lastEnd time.Duration
	// writtenByTick is true if a tick or a loss gave the time in written. Recordings of
	// format 1 do not mark ingest's own ticks, whose times may be ahead of the engine's.
	writtenByTick bool
	// paused is true if a request was said to be paused since the last witness. A long silence is then no surprise.
	paused bool
	// shift is added to times, to make up for a clock that was set back.
	shift time.Duration

	doubted []line
	bytes   int
}

// witness reports whether an event is written as it happens, and when it began.
func witness(event events.Event) (start time.Duration, ok bool) {
	switch e := event.(type) {
	case *events.Step:
		return e.Start.Duration(), !e.Untimed
	case *events.Output:
		return e.Time(), true
	}
	return event.Time(), false
}

func (g *guard) start(t time.Duration) {
	g.started, g.clock, g.written, g.lastStart, g.lastEnd = true, t, t, t, t-maxBackdate
}

func (g *guard) take(l line) {
	head := l.Event.Head()
	if head.ByIngest && g.started {
		// Ingest has measured the time that has passed, and waits no longer.
		g.clock = max(g.clock, l.Event.Time()+g.shift)
		g.settle()
		g.accept(l)
		return
	}
	if !g.started && !head.Untimed {
		g.start(l.Event.Time())
		g.lastStart, _ = witness(l.Event)
	}
	if len(g.doubted) == 0 && g.fits(l.Event) {
		g.accept(l)
		return
	}
	g.doubted, g.bytes = append(g.doubted, l), g.bytes+l.Size
	if _, ok := witness(l.Event); ok {
		g.judge(l.Event)
	}
	if len(g.doubted) > maxDoubtedLines || g.bytes > maxDoubtedBytes {
		g.settle()
	}
}

func (g *guard) fits(e events.Event) bool { return e.Head().Untimed || !g.ahead(e) && !g.behind(e) }

func (g *guard) ahead(e events.Event) bool { return e.Time()+g.shift > g.clock+maxJump }

func (g *guard) behind(e events.Event) bool {
	start, isWitness := witness(e)
	return start+g.shift < g.lastStart-maxBackdate || isWitness && e.Time()+g.shift < g.lastEnd-maxJump
}

// judge decides on the doubted lines by the last of them, which is a witness. That
// one stays in doubt unless it fits.
func (g *guard) judge(last events.Event) {
	for len(g.doubted) > 1 || len(g.doubted) == 1 && g.fits(last) {
		l := g.next()
		start, _ := witness(l.Event)
		lead := last.Time() - l.Event.Time()
		switch {
		case g.fits(l.Event):
			g.accept(l)
		case g.ahead(l.Event) && !g.behind(l.Event) && lead >= -maxJump:
			g.jump(l)
		case g.behind(last) && lead >= -maxJump && last.Time()-start < maxBackdate && g.clock < maxTime:
			l.setBack = g.written - (start + g.shift)
			g.shift += l.setBack
			g.accept(l)
		default:
			g.reject(l)
		}
	}
}

// settle decides on the doubted lines without a witness.
func (g *guard) settle() {
	for len(g.doubted) > 0 {
		l, limit := g.next(), maxLoneJump
		_, isTick := l.Event.(*events.Tick)
		if isTick || g.paused || len(g.doubted) > 0 && !g.fits(g.doubted[0].Event) {
			limit = maxAgreedJump
		}
		switch {
		case g.fits(l.Event):
			g.accept(l)
		case !g.behind(l.Event) && l.Event.Time()+g.shift <= g.clock+limit && (isTick || !g.inMilliseconds(l.Event)):
			g.jump(l)
		default:
			g.reject(l)
		}
	}
}

// inMilliseconds reports whether a thousandth of an event's time is the time now.
func (g *guard) inMilliseconds(e events.Event) bool {
	t := e.Time()/1000 + g.shift
	return g.written > 0 && t >= g.written-g.written/10 && t <= g.clock+time.Second
}

func (g *guard) next() line {
	l := g.doubted[0]
	g.doubted[0], g.doubted, g.bytes = line{}, g.doubted[1:], g.bytes-l.Size
	return l
}

func (g *guard) jump(l line) {
	switch l.Event.(type) {
	case *events.Tick, *events.Close, *events.Restate:
	default:
		start, _ := witness(l.Event)
		if ahead := start + g.shift - g.clock; !g.paused || ahead > maxAgreedJump {
			l.jumpAhead = ahead
		}
	}
	g.accept(l)
}

func (g *guard) reject(l line) {
	start, _ := witness(l.Event)
	if g.ahead(l.Event) {
		start = l.Event.Time()
	}
	l.refuse(fmt.Errorf("%w: %.3f, when the engine's clock reads %.3f; times are seconds on one clock",
		errWrongTime, start.Seconds(), (g.clock - g.shift).Seconds()))
	if events.Untime(l.Event) {
		g.accept(l)
	}
}

func (g *guard) accept(l line) {
	l.shift = g.shift
	if head := l.Event.Head(); !head.Untimed {
		t := l.Event.Time() + g.shift
		if start, ok := witness(l.Event); ok {
			g.lastStart, g.lastEnd, g.paused = start+g.shift, t, false
			if t < g.written-maxJump && !g.writtenByTick {
				l.overshoot, g.clock, g.written = g.written-t, t, t
			}
		}
		if e, ok := l.Event.(*events.Waiting); ok && e.Cause == spans.CausePaused {
			g.paused = true
		}
		g.clock = max(g.clock, t)
		if !head.ByIngest && t > g.written {
			g.written, g.writtenByTick = t, head.Type == "tick" || head.Type == "lost"
		}
	}
	if s := l.stream; s.group != nil {
		s.group.hold(l)
	} else {
		s.play(l)
	}
}
