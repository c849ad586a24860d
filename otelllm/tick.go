package otelllm

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	tickInterval = time.Second
	// A sweep visits every open request, so it is rarer than a tick.
	sweepInterval = 10 * time.Second
)

// keepTicking makes time pass for an engine that nobody calls, such as a hung one.
func (e *Engine) keepTicking() {
	for ticks := time.Tick(tickInterval); ; {
		select {
		case <-e.alive.Done():
			return
		case <-ticks:
			if e.lock() {
				e.tick(e.clock())
				e.unlock()
			}
		}
	}
}

// Tick does what is due by the engine's clock: it abandons forgotten requests, closes
// an old window of steps and refreshes the status that watchers see. The engine
// does this by itself, so Tick is for a test or a replay that has just moved a
// clock of its own.
func (e *Engine) Tick() {
	if e.lock() {
		defer e.unlock()
		e.nextSweep = math.MinInt64
		e.tick(e.clock())
	}
}

// tickIfDue keeps ticks coming when the clock runs faster than the timer. The
// time of the call at hand saves reading the clock.
func (e *Engine) tickIfDue(at moment) {
	if at < e.nextTick {
		return
	}
	if now := e.clock(); e.moment(now) >= e.nextTick {
		e.tick(now)
	}
}

func (e *Engine) tick(now time.Time) {
	at := e.moment(now)
	e.nextTick = at + tickInterval
	if at >= e.nextSweep {
		e.nextSweep = at + min(sweepInterval, e.idleLimit)
		e.sweep(at)
	}
	e.windows.CloseIfOld(at)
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

// Status returns the engine's state as of now, and brings its watchers up to date.
func (e *Engine) Status() spans.Status {
	if !e.lock() {
		return spans.Status{Now: e.Now(), Closed: true}
	}
	defer e.unlock()
	return e.tellStatus(e.clock())
}

func (e *Engine) tellStatus(now time.Time) spans.Status {
	o, at := &e.roster, e.moment(now)
	status := spans.Status{
		Live:            e,
		Now:             now,
		Running:         o.running(),
		Waiting:         o.waiting(),
		RunningAdapters: slices.Collect(maps.Keys(o.adapters[spans.StateRunning])),
		WaitingAdapters: slices.Collect(maps.Keys(o.adapters[spans.StateWaiting])),
		AdaptersChanged: e.epoch.Add(o.adaptersChanged),
		Stalled:         e.stalled(at),
		KVUsage:         e.kvUsage,
		Steps:           e.steps.lastEnded,
		Closed:          e.closed,
	}
	if since := e.index.Reach(); !since.IsZero() {
		status.IndexReach = spans.Known(max(now.Sub(since), 0))
	}
	e.ledger.FillStatus(&status, at)
	e.tellFault(e.tracerPanics())
	e.tellProgress()
	tell(e, e.watchers, func(w spans.Watcher) { w.Status(e.info, status) })
	return status
}

func (e *Engine) tracerPanics() spans.Fault {
	return spans.Fault{Misuse: true, Reason: misuseSinkPanic, Count: e.tracer.TakePanics()}
}
