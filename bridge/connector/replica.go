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

	// mu keeps an engine from being forgotten just as it gets a record.
	mu      sync.Mutex
	engines map[engineKey]time.Time // when each was last heard from
	latest  sighting
}

type engineKey struct {
	model, name string
}

type sighting struct {
	engineKey
	at time.Time
}

func newReplica(b *bridge.Bridge) *replica {
	return &replica{resource: pcommon.NewResource(), bridge: b, engines: make(map[engineKey]time.Time)}
}

func (r *replica) add(record spans.Record, now time.Time) {
	engine := engineOf(record)
	r.mu.Lock()
	defer r.mu.Unlock()
	// The spans of a batch share their time, and mostly their engine.
	if latest := (sighting{engineKey{engine.Model, engine.Name}, now}); latest != r.latest {
		r.latest = latest
		r.note(latest)
	}
	r.bridge.Add(record)
}

func (r *replica) note(s sighting) {
	key := engineKey{bounded.Text(s.model), bounded.Text(s.name)}
	overflow, own := engineKey{semconv.Overflow, semconv.Overflow}, len(r.engines)
	if !r.engines[overflow].IsZero() {
		own--
	}
	if own >= maxEngines && r.engines[key].IsZero() {
		key = overflow
	}
	r.engines[key] = s.at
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

func engineOf(record spans.Record) *spans.Engine {
	switch r := record.(type) {
	case *spans.Request:
		return r.Engine
	case *spans.Step:
		return r.Engine
	default:
		return record.(*spans.Engine)
	}
}
