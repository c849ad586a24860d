package bridge

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A run is the life of one live engine, from its first status to the one that says it has
// closed. It has the state of that engine's open requests, so several runs can share their series.
type run struct {
	info *spans.Engine
	// The lock of series guards all below.
	series atomic.Pointer[engine]

	inState  [spans.StateDone + 1]int
	adapters map[adapterState]int
	stalled  time.Duration
}

type adapterState struct {
	adapter string
	state   spans.State
}

// live is what only a watcher can know, since it comes from the open requests.
type live struct {
	runs                      []*run
	watched                   bool
	running, waiting, stalled *family
	speed, indexReach         *family
	adaptersChanged           time.Time
	maxAdapters               int
}

// startRun goes on counting where earlier runs stopped, under the new run's facts.
func (e *engine) startRun(r *run, now time.Time) {
	if !e.watched {
		e.watched, e.adaptersChanged = true, now
		e.waiting.get().vouchFor()
		e.sumRuns()
	}
	if r.info.KVBlocks > 0 || r.info.KVTokens > 0 {
		e.kvUsage.get() // A cache starts empty. An engine that names none may never report one.
	}
	if len(e.runs) == 0 && e.key != overflowKey {
		for _, f := range []*family{e.genAIDuration, e.genAITTFT, e.genAITPOT} {
			f.keepOnlyProvider(r.info.Provider)
		}
	}
	e.runs, e.maxModelLen, e.maxAdapters = append(e.runs, r), r.info.MaxModelLen, r.info.MaxAdapters
	e.presetDrafts(r.info.DraftTokens)
	r.series.Store(e)
}

// endRun clears the gauges with the last run, so that no autoscaler acts on the
// final state of an engine that has gone.
func (e *engine) endRun(r *run) {
	e.runs = slices.DeleteFunc(e.runs, func(other *run) bool { return other == r })
	if len(e.runs) > 0 {
		return
	}
	for _, gauge := range []*family{e.kvUsage, e.swapped, e.swapUsage} {
		gauge.find(&labelValues{}).set(0)
	}
	// Its last speed would keep an alert firing, and so would a zero.
	e.speed.remove(func(labelValues) bool { return true })
}

// sumRuns sets the gauges of the open requests, as they are about to be read.
func (e *engine) sumRuns() {
	if !e.watched {
		return
	}
	var running, waiting int
	var stalled time.Duration
	for _, r := range e.runs {
		running, waiting, stalled = running+r.inState[spans.StateRunning], waiting+r.inState[spans.StateWaiting], max(stalled, r.stalled)
	}
	e.running.get().set(float64(running))
	e.waiting.get().set(float64(waiting))
	e.stalled.get().set(float64(stalled))
}

func (e *engine) status(r *run, status spans.Status) {
	e.cacheConfig, r.stalled = r.info.CacheConfig, status.Stalled
	if reach, known := status.IndexReach.Get(); known {
		e.indexReach.get().set(float64(reach))
	}
	if speed, known := status.Speed.Get(); known {
		e.speed.get().set(speed)
	}
	if usage, known := status.KVUsage.Get(); known {
		e.kvUsage.get().set(usage)
	}
}

// shift counts a request into a state, or out of it.
func (e *engine) shift(r *run, key adapterState, by int, at time.Time) {
	if key.state != spans.StateRunning && key.state != spans.StateWaiting {
		return
	}
	r.inState[key.state] += by
	if key.state == spans.StateWaiting {
		for _, s := range e.waiting.get() {
			s.witness = nil // from now on, a zero is known too
		}
	}
	if key.adapter == "" {
		return
	}
	before := r.adapters[key]
	r.adapters[key] += by
	if before+by == 0 {
		delete(r.adapters, key)
	}
	if (before == 0 || before+by == 0) && at.After(e.adaptersChanged) {
		e.adaptersChanged = at
	}
}
