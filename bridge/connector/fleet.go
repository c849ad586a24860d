package connector

import (
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/internal/text/bounded"
)

// A replica is one process, or several that are added together, with the series
// of its engines.
type replica struct {
	resource attribute.Set
	bridge   *bridge.Bridge
	heard    time.Time // under the fleet's lock
}

// overflow is OpenTelemetry's mark for what went past a limit on cardinality.
var overflow = attribute.NewSet(attribute.Bool("otel.metric.overflow", true))

// A fleet is the replicas that have been heard from lately.
type fleet struct {
	config *Config

	mu       sync.Mutex
	replicas map[attribute.Distinct]*replica
}

func newFleet(config *Config) *fleet {
	return &fleet{config: config, replicas: make(map[attribute.Distinct]*replica)}
}

// heardFrom returns the replica with a resource, which it makes at first sight.
func (f *fleet) heardFrom(resource pcommon.Resource, now time.Time) *replica {
	var labels []attribute.KeyValue
	for _, name := range f.config.ResourceAttributes {
		if value, ok := resource.Attributes().Get(name); ok {
			labels = append(labels, attribute.String(name, bounded.Text(value.AsString())))
		}
	}
	identity := attribute.NewSet(labels...)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.replicas[identity.Equivalent()] == nil && len(f.replicas) >= f.config.MaxReplicas {
		identity = overflow
	}
	r := f.replicas[identity.Equivalent()]
	if r == nil {
		b, _ := f.config.newBridge() // The configuration has been validated.
		r = &replica{resource: identity, bridge: b}
		f.replicas[identity.Equivalent()] = r
	}
	r.heard = now
	return r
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
	maps.DeleteFunc(f.replicas, func(_ attribute.Distinct, r *replica) bool { return r.heard.Before(cutoff) })
	f.mu.Unlock()
	for _, r := range f.all() {
		r.bridge.ForgetIdle(now, f.config.Expiration)
	}
}
