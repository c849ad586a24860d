package bridge

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/internal/text/heavy"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// This file decides which series an engine's records go to.

type engineKey struct {
	model, name string
}

var overflowKey = engineKey{semconv.Overflow, semconv.Overflow}

func keyOf(info *spans.Engine) engineKey {
	return engineKey{bounded.Text(info.Model), bounded.Text(info.Name)}
}

// runOf returns a live engine's run, or nil.
func (b *Bridge) runOf(info *spans.Engine) *run {
	if latest := b.latest.Load(); latest != nil && latest.info == info {
		return latest
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.runs[info]
}

// lock returns the locked series of an engine, whose run may be nil.
func (b *Bridge) lock(info *spans.Engine, r *run) (e *engine) {
	if r != nil {
		e = r.series.Load()
	} else {
		e = b.named(info)
	}
	e.mu.Lock()
	if e.displaced {
		e.mu.Unlock()
		return b.lock(info, r)
	}
	if r == nil {
		// Such records come in any order, so it is not known which run is the latest.
		e.maxModelLen, e.idleSince = max(e.maxModelLen, info.MaxModelLen), time.Time{}
		e.presetDrafts(info.DraftTokens)
	}
	return e
}

func (b *Bridge) named(info *spans.Engine) *engine {
	b.mu.RLock()
	e := b.engines[engineKey{info.Model, info.Name}]
	b.mu.RUnlock()
	if e != nil {
		return e
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.findOrMake(keyOf(info))
}

// Status implements [spans.Watcher].
func (b *Bridge) Status(info *spans.Engine, status spans.Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.runs[info]
	if r == nil {
		r = &run{info: info, adapters: make(map[adapterState]int)}
		b.runs[info] = r
		b.latest.Store(r)
	}
	// A run that shares the overflow leaves it as soon as it has series of its own.
	from, e := r.series.Load(), b.findOrMake(keyOf(info))
	if from != nil && from != e {
		from.mu.Lock()
		from.endRun(r)
		from.mu.Unlock()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if from != e {
		e.startRun(r, status.Now)
		b.closed = slices.DeleteFunc(b.closed, func(key engineKey) bool { return key == e.key })
	}
	e.status(r, status)
	if status.Closed {
		b.latest.CompareAndSwap(r, nil)
		delete(b.runs, info)
		e.endRun(r)
		if len(e.runs) == 0 && e.key != overflowKey {
			b.closed = append(b.closed, e.key)
		}
	}
}

// ForgetIdle removes the series of the engines of which [Bridge.Add] has had no record since
// a call at least limit before now. If one comes back, its series start again from zero.
func (b *Bridge) ForgetIdle(now time.Time, limit time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, e := range b.engines {
		e.mu.Lock()
		if e.idleSince.IsZero() {
			e.idleSince = now
		}
		if !e.watched && now.Sub(e.idleSince) >= limit {
			e.displaced, b.ranking = true, nil
			delete(b.engines, key)
		}
		e.mu.Unlock()
	}
}

// findOrMake needs b.mu. At the limit, it drops the series of the engine that has been
// closed the longest, or else returns the overflow.
func (b *Bridge) findOrMake(key engineKey) *engine {
	if e := b.engines[key]; e != nil {
		return e
	}
	own := len(b.engines)
	if b.engines[overflowKey] != nil {
		own--
	}
	switch {
	case key == overflowKey:
		b.crowded.Store(true)
	case own < b.maxEngines:
	case len(b.closed) == 0:
		return b.findOrMake(overflowKey)
	default:
		delete(b.engines, b.closed[0])
		b.closed = b.closed[1:]
	}
	b.engines[key], b.ranking = newEngine(b, key), nil
	return b.engines[key]
}

// rank notes an engine's use, so that past the limit the most used have their own series.
func (b *Bridge) rank(info *spans.Engine, weight float64) {
	if !b.crowded.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ranking == nil {
		b.ranking = heavy.New[engineKey](b.maxEngines)
		for key, e := range b.engines {
			e.mu.Lock()
			if key != overflowKey {
				b.ranking.Add(key, e.usage)
			}
			e.mu.Unlock()
		}
	}
	key, ranking := keyOf(info), b.ranking
	if lightest, ok := ranking.Add(key, weight); ok && b.engines[lightest] != nil {
		b.displace(b.engines[lightest])
		b.findOrMake(key)
		b.ranking = ranking
	}
}

// displace gives an engine's counts and runs to the overflow, so that totals stay exact.
func (b *Bridge) displace(e *engine) {
	overflow := b.findOrMake(overflowKey)
	delete(b.engines, e.key)
	b.closed = slices.DeleteFunc(b.closed, func(key engineKey) bool { return key == e.key })
	e.mu.Lock()
	defer e.mu.Unlock()
	overflow.mu.Lock()
	defer overflow.mu.Unlock()
	for _, r := range e.runs {
		overflow.startRun(r, e.adaptersChanged)
	}
	overflow.absorb(&e.table)
	e.displaced, e.runs = true, nil
}
