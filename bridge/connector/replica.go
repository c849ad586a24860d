package connector

import (
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// maxEngines bounds the engines of one replica. Further ones share a label.
const maxEngines = 256

// A replica is one process, or several that are added together, with the series
// of its engines.
type replica struct {
	resource pcommon.Resource
	bridge   *bridge.Bridge
	heard    time.Time // under the fleet's lock

	mu      sync.Mutex
	engines map[engineKey]time.Time // when each was last heard from
}

type engineKey struct {
	model, name string
}

func newReplica(b *bridge.Bridge) *replica {
	return &replica{resource: pcommon.NewResource(), bridge: b, engines: make(map[engineKey]time.Time)}
}

// note keeps an engine from expiring. It comes before the engine's record is
// added, so that the record is not forgotten at once.
func (r *replica) note(engine engineKey, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := engineKey{bounded.Text(engine.model), bounded.Text(engine.name)}
	overflow, own := engineKey{semconv.Overflow, semconv.Overflow}, len(r.engines)
	if !r.engines[overflow].IsZero() {
		own--
	}
	if own >= maxEngines && r.engines[key].IsZero() {
		key = overflow
	}
	r.engines[key] = now
}

func (r *replica) expire(cutoff time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, heard := range r.engines {
		if heard.Before(cutoff) {
			r.bridge.Forget(&spans.Engine{Model: key.model, Name: key.name})
			delete(r.engines, key)
		}
	}
}

func engineOf(record spans.Record) engineKey {
	var engine *spans.Engine
	switch r := record.(type) {
	case *spans.Request:
		engine = r.Engine
	case *spans.Step:
		engine = r.Engine
	case *spans.Engine:
		engine = r
	}
	return engineKey{engine.Model, engine.Name}
}
