package bridge

import (
	"maps"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// This file decides which series an engine's records go to. A run is the life of
// one live engine, from its first status to the one that says it has closed.

type engineKey struct {
	model, name string
}

var overflowKey = engineKey{semconv.Overflow, semconv.Overflow}

func keyOf(info *spans.Engine) engineKey {
	return engineKey{bounded.Text(info.Model), bounded.Text(info.Name)}
}

// runOf identifies a run, also in records that were made by hand and name none.
func runOf(info *spans.Engine) string {
	if info.Run != "" {
		return info.Run
	}
	return info.Model + "\xff" + info.Name
}

// A liveRun is a live engine with its series.
type liveRun struct {
	info   *spans.Engine
	series *engine
}

// lockRun returns the locked series of a live engine. A run keeps the series that
// it started with, even if those are the overflow's and room has been made since.
func (b *Bridge) lockRun(info *spans.Engine) *engine {
	if latest := b.latest.Load(); latest != nil && latest.info == info {
		latest.series.mu.Lock()
		return latest.series
	}
	b.mu.RLock()
	e := b.runs[runOf(info)]
	b.mu.RUnlock()
	if e == nil {
		return b.lockNamed(info)
	}
	e.mu.Lock()
	return e
}

// lockNamed returns the locked series of an engine whose start was not seen.
func (b *Bridge) lockNamed(info *spans.Engine) *engine {
	b.mu.RLock()
	e := b.engines[engineKey{info.Model, info.Name}]
	b.mu.RUnlock()
	if e == nil {
		b.mu.Lock()
		e = b.findOrMake(info)
		b.mu.Unlock()
	}
	e.mu.Lock()
	// Such records come in any order, so it is not known which run is the latest.
	e.maxModelLen = max(e.maxModelLen, info.MaxModelLen)
	return e
}

// Status implements [spans.Watcher].
func (b *Bridge) Status(info *spans.Engine, status spans.Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	run := runOf(info)
	e, known := b.runs[run]
	if !known {
		e = b.findOrMake(info)
		b.runs[run] = e
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !known {
		e.startRun(info, status.Now)
	}
	e.status(info, status)
	if latest := b.latest.Load(); latest == nil || !known {
		b.latest.Store(&liveRun{info, e})
	}
	if status.Closed {
		b.latest.Store(nil)
		delete(b.runs, run)
		b.closes++
		e.endRun(b.closes)
	}
}

// Forget removes the series of an engine that has gone. If it comes back, they
// start again from zero, with a new start time. It is not for a live engine
// that has open requests.
func (b *Bridge) Forget(info *spans.Engine) {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := keyOf(info)
	b.latest.Store(nil)
	delete(b.engines, key)
	maps.DeleteFunc(b.runs, func(_ string, e *engine) bool { return e.key == key })
}

// findOrMake needs b.mu.
func (b *Bridge) findOrMake(info *spans.Engine) *engine {
	key := keyOf(info)
	if b.engines[key] == nil && !b.makeRoom() {
		key = overflowKey
	}
	if b.engines[key] == nil {
		b.engines[key] = newEngine(b, key, info)
	}
	return b.engines[key]
}

// makeRoom reports whether another engine can have labels of its own. At the
// limit, it drops the series of the engine that has been closed the longest.
func (b *Bridge) makeRoom() bool {
	own := len(b.engines)
	if b.engines[overflowKey] != nil {
		own--
	}
	if own < b.maxEngines {
		return true
	}
	if b.closes == 0 {
		return false // Decoded engines never close, and past the limit each record comes here.
	}
	var oldest *engine
	for key, e := range b.engines {
		if key != overflowKey && e.closedAs > 0 && (oldest == nil || e.closedAs < oldest.closedAs) {
			oldest = e
		}
	}
	if oldest != nil {
		delete(b.engines, oldest.key)
	}
	return oldest != nil
}
