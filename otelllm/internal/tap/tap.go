// Package tap connects engines to a store of their records, and keeps what the store needs
// to tell how each engine is and to ask for its open requests.
package tap

import (
	"slices"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// Taps are those of the engines that have not been closed. The zero value is ready.
type Taps struct {
	// Engines take mu while they hold their own locks, so nothing may call an engine
	// while holding it.
	mu   sync.Mutex
	open []*tap
}

// Option makes an engine give its records to store, under the rules of a [spans.Sink].
func (t *Taps) Option(store func(spans.Record)) otelllm.Option {
	return otelllm.WithSinkFor(func(engine *otelllm.Engine) spans.Sink {
		return &tap{all: t, store: store, engine: engine}
	})
}

// An Engine is one that is running.
type Engine struct {
	*otelllm.Engine
	Info   *spans.Engine
	Status recorderwire.Status
}

// Engines returns each engine with its status as of now.
func (t *Taps) Engines() (engines []Engine) {
	t.mu.Lock()
	open := slices.Clone(t.open)
	t.mu.Unlock()
	for _, e := range open {
		s := e.engine.Status()
		engines = append(engines, Engine{e.engine, e.info, recorderwire.Status{
			Started: e.started, Now: s.Now, Steps: s.Steps, Stalled: s.Stalled, Reason: s.Reason, Where: s.Where, KVUsage: s.KVUsage, Speed: s.Speed,
		}})
	}
	return engines
}

type tap struct {
	all     *Taps
	store   func(spans.Record)
	engine  *otelllm.Engine
	info    *spans.Engine
	started time.Time
}

func (t *tap) Status(info *spans.Engine, status spans.Status) {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	if t.info == nil {
		t.info, t.started = info, status.Now
		t.all.open = append(t.all.open, t)
	}
	if status.Closed {
		t.all.open = slices.DeleteFunc(t.all.open, func(other *tap) bool { return other == t })
	}
}

func (t *tap) Request(rec *spans.Request)            { t.store(rec) }
func (t *tap) Step(rec *spans.Step)                  { t.store(rec) }
func (*tap) Progress(*spans.Request, spans.Progress) {}
func (*tap) Fault(spans.Fault)                       {}
