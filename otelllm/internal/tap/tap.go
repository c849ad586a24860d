// Package tap connects engines to a store of their records, and keeps what the store needs
// to tell how each engine is and to ask for its open requests.
package tap

import (
	"slices"
	"sync"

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
		return &tap{all: t, store: store, engine: Engine{Engine: engine}}
	})
}

// An Engine is one that is running.
type Engine struct {
	*otelllm.Engine
	Info   *spans.Engine
	Status recorderwire.Status
}

// Engines returns each engine with its status as of now.
func (t *Taps) Engines() []Engine {
	t.mu.Lock()
	engines := make([]Engine, len(t.open))
	for i, open := range t.open {
		engines[i] = open.engine
	}
	t.mu.Unlock()
	for i := range engines {
		// The last status may be a second old. That time is added for an engine with steps,
		// since a step since then would have cleared Stalled. Of an engine without, the tap
		// does not see the outputs.
		status, now := &engines[i].Status, engines[i].Now()
		if status.Stalled > 0 && status.Steps > 0 {
			status.Stalled += max(now.Sub(status.Now), 0)
		}
		status.Now = now
	}
	return engines
}

type tap struct {
	all    *Taps
	store  func(spans.Record)
	engine Engine
}

func (t *tap) Request(rec *spans.Request) { t.store(rec) }

func (t *tap) Step(rec *spans.Step) {
	t.store(rec)
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	// A status comes only once a second, and a step is later news.
	status := &t.engine.Status
	status.Steps, status.Stalled, status.Reason, status.Where = rec.Number, 0, "", ""
	if rec.KVUsage.Known {
		status.KVUsage = rec.KVUsage
	}
}

func (t *tap) Status(info *spans.Engine, latest spans.Status) {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	status := &t.engine.Status
	status.Now, status.Stalled, status.KVUsage, status.Speed = latest.Now, latest.Stalled, latest.KVUsage, latest.Speed
	status.Reason, status.Where = latest.Reason, latest.Where
	if t.engine.Info == nil {
		t.engine.Info, status.Started = info, latest.Now
		t.all.open = append(t.all.open, t)
	}
	if latest.Closed {
		t.all.open = slices.DeleteFunc(t.all.open, func(other *tap) bool { return other == t })
	}
}

func (*tap) Progress(*spans.Request, spans.Progress) {}
func (*tap) Fault(spans.Fault)                       {}
