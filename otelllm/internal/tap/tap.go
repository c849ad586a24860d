// Package tap connects engines to a store of their records, and keeps what the store needs
// to tell how each engine is and to ask for its open requests.
package tap

import (
	"slices"
	"sync"

	"github.com/otelllm/otelllm-go/internal/pack"
	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// Taps are those of the engines that have not been closed. The zero value is ready.
type Taps struct {
	// Engines take mu while they hold their own locks, so nothing may call an engine
	// while holding it.
	mu   sync.Mutex
	open []Engine
}

// Option makes an engine give its records to store, under the rules of a [spans.Sink].
func (t *Taps) Option(store func(spans.Record)) otelllm.Option {
	return otelllm.WithSinks(watcher{t, store})
}

// An Engine is one that is running.
type Engine struct {
	live   spans.Live
	Info   *spans.Engine
	Status recorderwire.Status
}

// Snapshot returns each engine with its status as of now, and all their open requests, packed.
func (t *Taps) Snapshot() (engines []Engine, open []byte) {
	t.mu.Lock()
	engines = slices.Clone(t.open)
	t.mu.Unlock()
	var requests pack.Buffer
	for i, e := range engines {
		s := e.live.Status()
		engines[i].Status = recorderwire.Status{
			Started: e.Status.Started, Now: s.Now, Steps: s.Steps, Stalled: s.Stalled, Reason: s.Reason, Where: s.Where, KVUsage: s.KVUsage, Speed: s.Speed,
		}
		for request := range e.live.OpenRequests() {
			requests.Append(request)
		}
	}
	return engines, requests.Bytes
}

type watcher struct {
	*Taps
	store func(spans.Record)
}

func (w watcher) Status(info *spans.Engine, status spans.Status) {
	w.mu.Lock()
	defer w.mu.Unlock()
	same := func(e Engine) bool { return e.Info == info }
	if status.Closed {
		w.open = slices.DeleteFunc(w.open, same)
	} else if !slices.ContainsFunc(w.open, same) {
		w.open = append(w.open, Engine{status.Live, info, recorderwire.Status{Started: status.Now}})
	}
}

func (w watcher) Request(rec *spans.Request)            { w.store(rec) }
func (w watcher) Step(rec *spans.Step)                  { w.store(rec) }
func (watcher) Progress(*spans.Engine, *spans.Progress) {}
func (watcher) Fault(spans.Fault)                       {}
