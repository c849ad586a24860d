package bridge

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/otelllm/otelllm-go/internal/text/heavy"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// A Bridge holds the metrics of any number of engines. Engines with the same
// model and name share their series, so one that restarts goes on counting.
// A closed engine's series stay until another engine needs the room.
type Bridge struct {
	config
	metrics map[string]*semconv.Metric

	mu      sync.RWMutex
	engines map[engineKey]*engine
	runs    map[*spans.Engine]*run
	// latest is one of those runs. Most processes have only one, and it saves them
	// a lock and a lookup for each record.
	latest atomic.Pointer[run]
	// closed lists the engines whose last run has ended, in that order.
	closed []engineKey
	// crowded is set once an engine has found no room. ranking is nil until it is next needed.
	crowded atomic.Bool
	ranking *heavy.Set[engineKey]

	health          table
	dropped, misuse *family
}

var _ spans.Watcher = (*Bridge)(nil)

// New returns an empty bridge. A nil option is ignored.
func New(opts ...Option) (*Bridge, error) {
	b := &Bridge{
		config:  config{vocabularies: allVocabularies, buckets: map[string][]float64{}, maxEngines: 256, maxLabelValues: 64},
		engines: make(map[engineKey]*engine),
		runs:    make(map[*spans.Engine]*run),
	}
	for _, opt := range opts {
		if opt != nil {
			opt(&b.config)
		}
	}
	var err error
	if b.metrics, err = b.catalogue(); err != nil {
		return nil, fmt.Errorf("bridge: %w", err)
	}
	b.health.init(b, engineKey{})
	b.dropped = b.health.family("otelllm_sdk_dropped_total")
	b.misuse = b.health.family("otelllm_sdk_misuse_total")
	return b, nil
}

// Progress implements [spans.Watcher].
func (b *Bridge) Progress(r *spans.Request, p spans.Progress) {
	run := b.runOf(r.Engine)
	e := b.lock(r.Engine, run)
	defer e.mu.Unlock()
	if p.From != p.To && run != nil {
		e.shift(run, adapterState{r.Adapter, p.From}, -1, p.At)
		e.shift(run, adapterState{r.Adapter, p.To}, +1, p.At)
	}
	switch p.Change {
	case spans.Started:
		e.started.add(1)
	case spans.InFlight:
		e.outside = true
	case spans.TakenOver:
		e.inside = true
	case spans.FirstOutput:
		e.firstOutput(r, 1)
	case spans.Tallied:
		e.tally(p.Tally, 1)
	case spans.Evicted:
		e.preemptions.add(1)
	case spans.Finished:
		e.finish(r, 1)
	}
}

// Request implements [spans.Sink]. It adds what [Bridge.Progress] has not, so
// it is for live engines only; see [Bridge.Add].
func (b *Bridge) Request(r *spans.Request) {
	b.rank(r.Engine, usage(r, 1))
	e := b.lock(r.Engine, b.runOf(r.Engine))
	defer e.mu.Unlock()
	e.end(r, 1)
}

// Step implements [spans.Sink].
func (b *Bridge) Step(s *spans.Step) {
	run := b.runOf(s.Engine)
	e := b.lock(s.Engine, run)
	defer e.mu.Unlock()
	if run != nil {
		run.stalled = 0
	}
	e.step(s, 1)
}

// Fault implements [spans.Watcher]. A program may also call it, for telemetry
// that it lost before any engine was known.
func (b *Bridge) Fault(f spans.Fault) {
	b.health.mu.Lock()
	defer b.health.mu.Unlock()
	counter := b.dropped
	if f.Misuse {
		counter = b.misuse
	}
	counter.with(f.Reason).add(float64(max(f.Count, 0)))
}

// Add counts all of a record that [spans.Decode] returned, times its weight. The
// order of records makes no difference. A nil record is ignored.
func (b *Bridge) Add(record spans.Record) {
	switch r := record.(type) {
	case *spans.Request:
		b.rank(r.Engine, usage(r, r.Weight))
		e := b.lock(r.Engine, nil)
		defer e.mu.Unlock()
		if r.Role != spans.Parent {
			e.started.add(r.Weight)
			e.firstOutput(r, r.Weight)
			e.tally(&r.Tally, r.Weight)
			e.preemptions.add(float64(r.Preemptions) * r.Weight)
			e.finish(r, r.Weight)
		}
		e.end(r, r.Weight)
	case *spans.Step:
		e := b.lock(r.Engine, nil)
		defer e.mu.Unlock()
		e.step(r, r.Weight)
	case *spans.Engine:
		e := b.lock(r, nil)
		defer e.mu.Unlock()
		e.cacheConfig = r.CacheConfig
	}
}
