package bridge

import (
	"slices"

	"github.com/otelllm/otelllm-go/spans"
)

// This file has the gauges that only a live engine can give. Its life, from its first status to the
// one that says it has closed, is a run. Several runs can share their series.

// Status implements [spans.Watcher].
func (b *Bridge) Status(info *spans.Engine, status spans.Status) {
	e := b.lock(info, 0)
	defer b.mu.Unlock()
	// A run moves between series of its own and the overflow, as there is room.
	if b.runs[info] != e {
		b.endRun(info)
		b.startRun(info, e)
	}
	e.runs[info], e.cacheConfig = status, info.CacheConfig
	e.adaptersChanged = max(e.adaptersChanged, float64(status.AdaptersChanged.UnixMicro())/1e6)
	setKnown(e.of(indexReach), status.IndexReach)
	setKnown(e.of(speed), status.Speed)
	setKnown(e.of(kvUsage), status.KVUsage)
	if status.Closed {
		b.endRun(info)
	}
}

// startRun goes on counting where earlier runs stopped, under the new run's facts.
func (b *Bridge) startRun(info *spans.Engine, e *engine) {
	b.runs[info] = e
	b.closed = slices.DeleteFunc(b.closed, func(other *engine) bool { return other == e })
	if info.KVBlocks > 0 || info.KVTokens > 0 {
		e.of(kvUsage).add(0) // A cache starts empty. An engine that names none may never report one.
	}
	if len(e.runs) == 0 && e.key != overflowEngine {
		e.in(byGenAI).remove(func(l labels, _ row) bool { return l[0] != info.Provider })
	}
	e.watched, e.maxModelLen, e.maxAdapters = true, info.MaxModelLen, info.MaxAdapters
	e.presetDrafts(info.DraftTokens)
}

// endRun clears the gauges with the last run, so that no autoscaler acts on the
// final state of an engine that has gone.
func (b *Bridge) endRun(info *spans.Engine) {
	e := b.runs[info]
	if e == nil {
		return
	}
	delete(b.runs, info)
	delete(e.runs, info)
	if len(e.runs) > 0 {
		return
	}
	e.of(kvUsage).value, e.of(swapped).value, e.of(swapUsage).value = 0, 0, 0
	// Its last speed would keep an alert firing, and so would a zero.
	e.of(speed).fed = false
	if e.key != overflowEngine {
		b.closed = append(b.closed, e)
	}
}

// askEngines brings the bridge up to date with the open requests of the live engines.
func (b *Bridge) askEngines() {
	var engines []spans.Live
	b.mu.Lock()
	for info, e := range b.runs {
		if live := e.runs[info].Live; live != nil {
			engines = append(engines, live)
		}
	}
	b.mu.Unlock()
	for _, engine := range engines {
		engine.Status()
	}
}

// sumRuns sets the gauges of the open requests, and adds their adapters to those of other engines.
func (e *engine) sumRuns(adapters *adapterUse) {
	var sum spans.Status
	for _, run := range e.runs {
		sum.Running, sum.Waiting, sum.Stalled = sum.Running+run.Running, sum.Waiting+run.Waiting, max(sum.Stalled, run.Stalled)
		adapters.running = append(adapters.running, run.RunningAdapters...)
		adapters.waiting = append(adapters.waiting, run.WaitingAdapters...)
	}
	adapters.changed = max(adapters.changed, e.adaptersChanged)
	if e.watched {
		e.of(running).set(float64(sum.Running))
		e.of(stalled).set(float64(sum.Stalled))
		e.of(waiting).set(float64(sum.Waiting))
		e.of(waiting).fed = e.queues || sum.Waiting > 0 || !e.behindProxy()
	}
}
