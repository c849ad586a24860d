package connector

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/otelllm/otelllm-go/internal/text/bounded"

	"github.com/otelllm/otelllm-go/bridge"
)

// A replica is one process, or several that are added together, with the series
// of its engines.
type replica struct {
	resource pcommon.Resource
	bridge   *bridge.Bridge
	heard    time.Time // under the fleet's lock
}

// overflowAttribute is OpenTelemetry's mark for what went past a limit on
// cardinality. As a key of replicas, it is unlike any that identity returns.
const overflowAttribute = "otel.metric.overflow"

// A fleet is the replicas that have been heard from lately.
type fleet struct {
	config *Config

	mu       sync.Mutex
	replicas map[string]*replica
}

func newFleet(config *Config) *fleet {
	return &fleet{config: config, replicas: make(map[string]*replica)}
}

// heardFrom returns the replica with a resource, which it makes at first sight.
func (f *fleet) heardFrom(resource pcommon.Resource, now time.Time) (*replica, error) {
	key := f.identity(resource)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.replicas[key] == nil && len(f.replicas) >= f.config.MaxReplicas {
		key = overflowAttribute
	}
	r := f.replicas[key]
	if r == nil {
		b, err := f.config.newBridge()
		if err != nil {
			return nil, err
		}
		r = &replica{resource: pcommon.NewResource(), bridge: b}
		if key == overflowAttribute {
			r.resource.Attributes().PutBool(overflowAttribute, true)
		} else {
			for name, value := range f.attributes(resource) {
				r.resource.Attributes().PutStr(name, value)
			}
		}
		f.replicas[key] = r
	}
	r.heard = now
	return r, nil
}

// attributes yields those of a resource that tell replicas apart.
func (f *fleet) attributes(resource pcommon.Resource) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, name := range f.config.ResourceAttributes {
			if value, ok := resource.Attributes().Get(name); ok && !yield(name, bounded.Text(value.AsString())) {
				return
			}
		}
	}
}

func (f *fleet) identity(resource pcommon.Resource) string {
	const separator = "\xff" // which valid UTF-8 never holds
	key := make([]byte, 0, 256)
	for name, value := range f.attributes(resource) {
		key = append(append(key, name...), separator...)
		key = append(append(key, value...), separator...)
	}
	return string(key)
}

func (f *fleet) all() []*replica {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.replicas))
}

// expire lets go of the replicas and engines that have been silent for too long.
func (f *fleet) expire(now time.Time) {
	cutoff := now.Add(-f.config.Expiration)
	f.mu.Lock()
	maps.DeleteFunc(f.replicas, func(_ string, r *replica) bool { return r.heard.Before(cutoff) })
	f.mu.Unlock()
	for _, r := range f.all() {
		r.bridge.ForgetIdle(now, f.config.Expiration)
	}
}
