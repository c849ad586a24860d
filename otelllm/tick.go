package otelllm

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/internal/probe"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	tickInterval = time.Second
	// A sweep visits every open request, so it is rarer than a tick.
	sweepInterval = 10 * time.Second
)

// A ticker makes time pass for an engine that nobody calls, such as a hung one.
type ticker struct {
	timer *time.Timer
	// engine is how the timer reaches the engine. The runtime holds on to a stopped
	// timer for a while, which must not keep a closed engine in memory.
	engine              *atomic.Pointer[Engine]
	nextTick, nextSweep moment
	// stopProbe is nil until the probe of the process has started.
	stopProbe context.CancelFunc
}

func (t *ticker) start(e *Engine) {
	engine := new(atomic.Pointer[Engine])
	engine.Store(e)
	t.engine, t.timer = engine, time.AfterFunc(tickInterval, func() {
		if e := engine.Load(); e.lock() {
			defer e.unlock()
			e.tick(e.clock())
			e.ticker.timer.Reset(tickInterval)
		}
	})
}

func (t *ticker) stop() {
	t.timer.Stop()
	t.engine.Store(nil)
	if t.stopProbe != nil {
		t.stopProbe()
	}
}

// startProbe makes evidence of the process's pauses, which only steps can use.
func (e *Engine) startProbe() {
	ctx, stop := context.WithCancel(context.Background())
	e.ticker.stopProbe = stop
	go probe.Watch(ctx, func(reason spans.Reason, start, end time.Time) {
		e.Evidence(Evidence{Start: start, End: end, Reason: reason})
	})
}

// Tick does what is due by the engine's clock: it abandons forgotten requests, closes
// an old window of steps and refreshes the status that watchers see. The engine
// does this by itself, so Tick is for a test or a replay that has just moved a
// clock of its own.
func (e *Engine) Tick() {
	if e.lock() {
		defer e.unlock()
		e.ticker.nextSweep = math.MinInt64
		e.tick(e.clock())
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

// stalled returns how long the engine has had work without making progress. A step
// that hangs stays work when its requests' clients have given up.
func (e *Engine) stalled(now moment) (stalled time.Duration) {
	if e.roster.work > 0 {
		stalled = max(now-e.roster.lastNews(), 0)
	}
	if s := e.steps.underWay(); s != nil && s.hadWork {
		stalled = max(stalled, now-max(s.start, e.roster.progressed))
	}
	return stalled
}

// Status returns the engine's state as of now.
func (e *Engine) Status() spans.Status {
	if e == nil {
		return spans.Status{Closed: true}
	}
	e.mu.Lock()
	defer e.unlock()
	return e.status(e.clock())
}

func (e *Engine) status(now time.Time) spans.Status {
	status := spans.Status{
		Now:     now,
		Running: e.roster.running(),
		Waiting: e.roster.waiting(),
		Stalled: e.stalled(e.moment(now)),
		KVUsage: e.kvUsage,
		Steps:   e.steps.lastEnded,
		Closed:  e.closed,
	}
	if since := e.index.Reach(); !since.IsZero() {
		status.IndexReach = spans.Known(max(now.Sub(since), 0))
	}
	e.ledger.FillStatus(&status, e.moment(now))
	return status
}
