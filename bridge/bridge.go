package bridge

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Bridge holds the metrics of any number of engines. Engines with the same
// model and name share their series, so one that restarts goes on counting.
// A closed engine's series stay until another engine needs the room.
type Bridge struct {
	config
	copies copies

	// mu guards all below, with the series of every engine.
	mu      sync.Mutex
	engines ranked[*engine]
	// runs says in which series each live engine has its gauges.
	runs map[*spans.Engine]*engine
	// closed lists the engines whose last run has ended, in that order.
	closed []*engine
	// finished has the open requests whose outcome is counted.
	finished map[*spans.Request]bool
	// health has the faults, which are no one engine's.
	health *engine
	limits map[*quantity][]float64
}

var _ spans.Watcher = (*Bridge)(nil)

// New returns an empty bridge. A nil option is ignored.
func New(opts ...Option) (*Bridge, error) {
	b := &Bridge{
		config:   config{vocabularies: allVocabularies, buckets: map[string][]float64{}, maxEngines: 256, maxLabelValues: 64},
		finished: make(map[*spans.Request]bool),
		runs:     make(map[*spans.Engine]*engine),
		limits:   make(map[*quantity][]float64),
	}
	for _, opt := range opts {
		if opt != nil {
			opt(&b.config)
		}
	}
	if err := b.validate(); err != nil {
		return nil, fmt.Errorf("bridge: %w", err)
	}
	b.engines = ranked[*engine]{limit: b.maxEngines, fresh: b.newEngine, absorb: (*engine).absorb, overflow: func(labels) labels { return overflowEngine }}
	b.health = &engine{bridge: b, created: time.Now(), rows: map[*dimension]*ranked[row]{}}
	return b, nil
}

// lock takes the lock, notes a use of an engine and returns its series. At the limit, those of
// the engine that has been closed the longest make room.
func (b *Bridge) lock(info *spans.Engine, usage float64) *engine {
	b.mu.Lock()
	key := labels{info.Model, info.Name}
	for len(b.closed) > 0 && b.engines.find(key) == nil && len(b.engines.own()) >= b.maxEngines {
		b.engines.remove(func(_ labels, e *engine) bool { return e == b.closed[0] })
		b.closed = slices.Delete(b.closed, 0, 1)
	}
	return b.engines.admit(key, usage)
}

// Request implements [spans.Sink]. It adds what [Bridge.Progress] has not, so
// it is for live engines only; see [Bridge.Add].
func (b *Bridge) Request(r *spans.Request) {
	e := b.lock(r.Engine, usage(r, 1))
	defer b.mu.Unlock()
	if !b.finished[r] {
		e.finish(r, 1)
	}
	delete(b.finished, r)
	e.end(r, 1)
}

// Step implements [spans.Sink].
func (b *Bridge) Step(s *spans.Step) {
	e := b.lock(s.Engine, 0)
	defer b.mu.Unlock()
	e.step(s, 1)
}

// Progress implements [spans.Watcher].
func (b *Bridge) Progress(info *spans.Engine, p *spans.Progress) {
	e := b.lock(info, 0)
	defer b.mu.Unlock()
	e.progress(p, 1)
	for _, r := range p.Finished {
		b.finished[r] = true
		e.finish(r, 1)
	}
}

// Fault implements [spans.Watcher]. A program may also call it, for telemetry
// that it lost before any engine was known.
func (b *Bridge) Fault(f spans.Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	counter := dropped
	if f.Misuse {
		counter = misuse
	}
	b.health.in(byFault).admit(labels{f.Reason}, 1).of(counter).add(float64(max(f.Count, 0)))
}

// Add counts all of a record that [spans.Decode] returned, times its weight. The
// order of records makes no difference. A nil record is ignored.
func (b *Bridge) Add(record spans.Record) {
	switch r := record.(type) {
	case *spans.Request:
		e := b.lockDecoded(r.Engine, usage(r, r.Weight))
		defer b.mu.Unlock()
		if r.Role != spans.Parent {
			p := spans.Progress{Started: 1, Preemptions: r.Preemptions, Tally: r.Tally}
			if took, known := r.TimeToFirstToken(); known && took >= 0 {
				p.FirstTokens = []time.Duration{took}
			}
			e.progress(&p, r.Weight)
		}
		e.finish(r, r.Weight)
		e.end(r, r.Weight)
	case *spans.Step:
		e := b.lockDecoded(r.Engine, 0)
		defer b.mu.Unlock()
		e.step(r, r.Weight)
	case *spans.Engine:
		e := b.lockDecoded(r, 0)
		defer b.mu.Unlock()
		e.cacheConfig = r.CacheConfig
	}
}

// lockDecoded is lock for records that come in any order, so that it is not known which run is the latest.
func (b *Bridge) lockDecoded(info *spans.Engine, usage float64) *engine {
	e := b.lock(info, usage)
	e.maxModelLen, e.idleSince = max(e.maxModelLen, info.MaxModelLen), time.Time{}
	e.presetDrafts(info.DraftTokens)
	return e
}

// ForgetIdle removes the series of the engines of which [Bridge.Add] has had no record since
// a call at least limit before now. If one comes back, its series start again from zero.
func (b *Bridge) ForgetIdle(now time.Time, limit time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.engines.remove(func(_ labels, e *engine) bool {
		if e.idleSince.IsZero() {
			e.idleSince = now
		}
		return !e.watched && now.Sub(e.idleSince) >= limit
	})
}
