package bridge

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// live is what only a watcher can know, since it comes from the open requests.
type live struct {
	watched                   bool
	running, waiting, stalled instrument
	// adapters counts the open requests of each adapter in use.
	adapters        map[adapterState]int
	adaptersChanged time.Time
}

type adapterState struct {
	adapter string
	state   spans.State
}

func (e *engine) status(info *spans.Engine, status spans.Status) {
	if !e.watched {
		e.watched = true
		e.running = e.instrument("vllm:num_requests_running")
		e.waiting = e.instrument("vllm:num_requests_waiting")
		e.stalled = e.instrument("otelllm_stalled_seconds")
		e.kvUsage.get()
		e.adapters, e.adaptersChanged = make(map[adapterState]int), status.Now
	}
	e.cacheConfig = info.CacheConfig
	e.stalled.set(float64(status.Stalled))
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
