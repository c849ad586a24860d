package bridge

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// live is what only a watcher can know, since it comes from the open requests.
type live struct {
	watched                   bool
	running, waiting, stalled instrument
	speed, indexReach         *family
	// adapters counts the open requests of each adapter in use.
	adapters        map[adapterState]int
	adaptersChanged time.Time
	maxAdapters     int

	openRuns int
	// closedAs orders the engines that have no open run by when their last one ended,
	// and is 0 for the others. It changes only under the bridge's lock too.
	closedAs int
}

type adapterState struct {
	adapter string
	state   spans.State
}

// startRun goes on counting where earlier runs stopped, under the new run's facts.
func (e *engine) startRun(info *spans.Engine, now time.Time) {
	if !e.watched {
		e.watched = true
		e.running = e.instrument("vllm:num_requests_running")
		e.waiting = e.instrument("vllm:num_requests_waiting")
		e.stalled = e.instrument("otelllm_stalled_seconds")
		e.indexReach = e.family("otelllm_cache_index_reach_seconds")
		e.speed = e.family("otelllm_engine_speed_ratio")
		e.kvUsage.get().vouchFor()
		e.waiting.vouchFor()
		e.adapters, e.adaptersChanged = make(map[adapterState]int), now
	}
	if e.openRuns == 0 && e.key != overflowKey {
		for _, f := range []*family{e.genAIDuration, e.genAITTFT, e.genAITPOT} {
			f.keepOnlyProvider(info.Provider)
		}
	}
	e.openRuns, e.closedAs = e.openRuns+1, 0
	e.maxModelLen, e.maxAdapters = info.MaxModelLen, info.MaxAdapters
	e.presetDrafts(info.DraftTokens)
}

// endRun clears the gauges with the last run, so that no autoscaler acts on the
// final state of an engine that has gone. order is how many runs have ended.
func (e *engine) endRun(order int) {
	if e.openRuns--; e.openRuns > 0 {
		return
	}
	e.closedAs = order
	e.stalled.set(0)
	for _, gauge := range []*family{e.kvUsage, e.swapped, e.swapUsage} {
		gauge.find(&labelValues{}).set(0)
	}
}

func (e *engine) status(info *spans.Engine, status spans.Status) {
	e.cacheConfig = info.CacheConfig
	e.stalled.set(float64(status.Stalled))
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

func (e *engine) move(adapter string, p spans.Progress) {
	e.shift(adapter, p.From, -1, p.At)
	e.shift(adapter, p.To, +1, p.At)
}

func (e *engine) shift(adapter string, state spans.State, by int, at time.Time) {
	switch state {
	case spans.StateRunning:
		e.running.add(float64(by))
	case spans.StateWaiting:
		e.waiting.add(float64(by))
		for _, s := range e.waiting {
			s.witness = nil // from now on, a zero is known too
		}
	default:
		return
	}
	if adapter == "" || !e.watched {
		return
	}
	key := adapterState{adapter, state}
	before := e.adapters[key]
	if e.adapters[key] += by; before+by == 0 {
		delete(e.adapters, key)
	}
	if (before == 0 || before+by == 0) && at.After(e.adaptersChanged) {
		e.adaptersChanged = at
	}
}
