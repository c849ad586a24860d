package otelllm

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/internal/lifecycle"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	tickInterval = time.Second
	// A sweep visits every open request, so it is rarer than a tick.
	sweepInterval = 10 * time.Second
	// awaitedFactor times the idle limit is how long a silent request may last while
	// its client still waits for it.
	awaitedFactor = 24
)

// A ticker makes time pass for an engine that nobody calls, such as a hung one.
type ticker struct {
	timer *time.Timer
	// engine is how the timer reaches the engine. The runtime holds on to a stopped
	// timer for a while, which must not keep a closed engine in memory.
	engine              *atomic.Pointer[Engine]
	nextTick, nextSweep moment
}

func (t *ticker) start(e *Engine) {
	engine := new(atomic.Pointer[Engine])
	engine.Store(e)
	t.engine, t.timer = engine, time.AfterFunc(tickInterval, func() {
		if e := engine.Load(); e != nil {
			e.tickAgain()
		}
	})
}

func (t *ticker) stop() {
	t.timer.Stop()
	t.engine.Store(nil)
}

// Tick does what is due by the engine's clock: it abandons idle requests, closes
// an old window of steps and refreshes the status that watchers see. The engine
// does this by itself, so Tick is for a test or a replay that has just moved a
// clock of its own.
func (e *Engine) Tick() {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.unlock()
	if !e.closed {
		now := e.clock()
		e.ticker.nextSweep = e.moment(now)
		e.tick(now)
	}
}

func (e *Engine) tickAgain() {
	e.mu.Lock()
	defer e.unlock()
	if !e.closed {
		e.tick(e.clock())
		e.ticker.timer.Reset(tickInterval)
	}
}

// tickIfDue keeps ticks coming when the clock runs faster than the timer. The
// time of the call at hand saves reading the clock.
func (e *Engine) tickIfDue(at moment) {
	if at < e.ticker.nextTick {
		return
	}
	if now := e.clock(); e.moment(now) >= e.ticker.nextTick {
		e.tick(now)
	}
}

func (e *Engine) tick(now time.Time) {
	at := e.moment(now)
	e.ticker.nextTick = at + tickInterval
	if at >= e.ticker.nextSweep {
		e.ticker.nextSweep = at + min(sweepInterval, e.idleLimit)
		e.sweep(at)
	}
	if e.window.Old(at) {
		e.closeWindow()
	}
	e.tellStatus(now)
}

// sweep lets go of the steps and the requests that the engine has forgotten.
func (e *Engine) sweep(now moment) {
	if now-e.roster.progressed > sweepInterval {
		e.steps.dropSpares()
	}
	for oldest := e.steps.oldest(); oldest != nil && now-oldest.start > e.idleLimit; oldest = e.steps.oldest() {
		e.forgetOldestStep()
	}
	e.abandon(func(r *Request) (moment, bool) {
		// A request is not idle in the queue of a working engine, until it is overtaken.
		if r.life.State().Public() == spans.StateWaiting && e.roster.admittedFrom <= r.life.Changed() {
			r.life.Hear(e.roster.lastNews())
		}
		silence := now - max(r.life.Heard(), r.latest())
		// Middleware hears nothing of an unstreamed reply until it is whole.
		if r.provisional && r.ctx.Done() != nil && r.ctx.Err() == nil {
			silence /= awaitedFactor
		}
		// The span ends at the last news of the request. The idle time after that
		// would swamp the time budget of all the others.
		return r.latest(), silence > e.idleLimit
	})
}

// abandon ends the open requests for which due gives a moment, in the order of
// their arrivals. A parent's turn comes when its sequences have gone.
func (e *Engine) abandon(due func(*Request) (moment, bool)) {
	type ending struct {
		request     *Request
		arrived, at moment
	}
	var endings []ending
	for r := range e.roster.all {
		if at, ok := due(r); ok {
			endings = append(endings, ending{r, r.times.Arrived(), at})
		}
	}
	slices.SortStableFunc(endings, func(a, b ending) int { return cmp.Compare(a.arrived, b.arrived) })
	for _, x := range endings {
		if x.request.asParent == nil {
			x.request.endAs(spans.Abandoned, "", x.at)
		}
	}
	for _, x := range endings {
		if x.request.life.State() == lifecycle.Parent {
			x.request.asParent.abandon(x.at)
		}
	}
}
