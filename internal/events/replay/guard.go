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
	// maxDoubtedLines bounds the lines that wait for a step, as [events.MaxLine] does their bytes.
	maxDoubtedLines = 4096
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

	doubted []Line
	bytes   int
}

// A jump of the stream's clock comes before a line. ahead is how far the clock went on
// with no line, and back how far the engine set it back. overshoot is how far ahead an
// earlier line's wrong time took it.
type jump struct{ ahead, back, overshoot time.Duration }

func (l *Line) is(lineType string) bool { return l.Event.Head().Type == lineType }

func (l *Line) isWitness() bool { return l.is("output") || l.is("step") && !l.Event.Head().Untimed }

func (g *guard) start(t time.Duration) {
	g.started, g.clock, g.written, g.lastStart, g.lastEnd = true, t, t, t, t-maxBackdate
}

func (g *guard) take(l *Line) {
	head := l.Event.Head()
	l.start = l.end
	if step, ok := l.Event.(*events.Step); ok {
		l.start = step.Start.Duration()
	}
	if head.ByIngest && g.started {
		// Ingest has measured the time that has passed, and waits no longer.
		g.clock = max(g.clock, l.end+g.shift)
		g.settle()
		g.accept(l)
		return
	}
	if !g.started && !head.Untimed {
		g.start(l.end)
		g.lastStart = l.start
	}
	if len(g.doubted) == 0 && g.fits(l) {
		g.accept(l)
		return
	}
	g.doubted, g.bytes = append(g.doubted, *l), g.bytes+l.size
	if l.isWitness() {
		g.judge(l)
	}
	if len(g.doubted) > maxDoubtedLines || g.bytes > events.MaxLine {
		g.settle()
	}
}

func (g *guard) fits(l *Line) bool { return !g.ahead(l) && !g.behind(l) || l.Event.Head().Untimed }

func (g *guard) ahead(l *Line) bool { return l.end+g.shift > g.clock+maxJump }

func (g *guard) behind(l *Line) bool {
	return l.start+g.shift < g.lastStart-maxBackdate || l.end+g.shift < g.lastEnd-maxJump && l.isWitness()
}

// judge decides on the doubted lines by the last of them, which is a witness. That
// one stays in doubt unless it fits.
func (g *guard) judge(last *Line) {
	for len(g.doubted) > 1 || len(g.doubted) == 1 && g.fits(last) {
		l := g.next()
		switch agrees := last.end-l.end >= -maxJump; {
		case g.fits(l):
			g.accept(l)
		case agrees && !g.behind(l):
			g.jump(l)
		case agrees && g.behind(last) && last.end-l.start < maxBackdate && g.clock < maxTime:
			l.jump.back = g.written - (l.start + g.shift)
			g.shift += l.jump.back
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
		if l.is("tick") || g.paused || len(g.doubted) > 0 && !g.fits(&g.doubted[0]) {
			limit = maxAgreedJump
		}
		switch {
		case g.fits(l):
			g.accept(l)
		case !g.behind(l) && l.end+g.shift <= g.clock+limit && (l.is("tick") || !g.inMilliseconds(l)):
			g.jump(l)
		default:
			g.reject(l)
		}
	}
}

// inMilliseconds reports whether a thousandth of a line's time is the time now.
func (g *guard) inMilliseconds(l *Line) bool {
	t := l.end/1000 + g.shift
	return g.written > 0 && t >= g.written-g.written/10 && t <= g.clock+time.Second
}

func (g *guard) next() *Line {
	l := g.doubted[0]
	g.doubted[0], g.doubted, g.bytes = Line{}, g.doubted[1:], g.bytes-l.size
	return &l
}

func (g *guard) jump(l *Line) {
	ahead := l.start + g.shift - g.clock
	if !l.is("tick") && !l.is("close") && !l.is("restate") && (!g.paused || ahead > maxAgreedJump) {
		l.jump.ahead = ahead
	}
	g.accept(l)
}

func (g *guard) reject(l *Line) {
	wrong := l.start
	if g.ahead(l) {
		wrong = l.end
	}
	l.refuse(fmt.Errorf("%w: %.3f, when the engine's clock reads %.3f; times are seconds on one clock",
		errWrongTime, wrong.Seconds(), (g.clock - g.shift).Seconds()))
	if events.Untime(l.Event) {
		g.accept(l)
	}
}

func (g *guard) accept(l *Line) {
	l.shift = g.shift
	if head, t := l.Event.Head(), l.end+g.shift; !head.Untimed {
		if l.isWitness() {
			g.lastStart, g.lastEnd, g.paused = l.start+g.shift, t, false
			if t < g.written-maxJump && !g.writtenByTick {
				l.jump.overshoot, g.clock, g.written = g.written-t, t, t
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
		s.deliver(l)
	}
}

// cross readies the player for a line that may follow a jump of the clock. No latency
// is measured across a jump that is too long to be true.
func (p *player) cross(l *Line) {
	switch j := l.jump; {
	case j.overshoot != 0:
		p.note(fmt.Errorf("%w: an earlier line was %v ahead of this one", errWrongTime, j.overshoot.Round(time.Millisecond)))
		p.clock.Store(int64(l.end + l.shift))
	case j.back != 0:
		p.note(fmt.Errorf("%w: the clock has gone back by %v, and is followed from here", errWrongTime, j.back.Round(time.Millisecond)))
	case j.ahead > idleLimit && len(p.open) > 0:
		p.note(fmt.Errorf("%w: the clock has jumped by %v with requests open", errWrongTime, j.ahead.Round(time.Second)))
	}
	if l.jump.back > maxBackdate || l.jump.ahead > idleLimit {
		p.abandon(p.open, p.reading())
	}
	p.shift = l.shift
}
