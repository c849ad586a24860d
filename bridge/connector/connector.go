package connector

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/otelllm/otelllm-go/internal/twins"
	"github.com/otelllm/otelllm-go/spans"
)

// NewFactory returns the factory that a Collector's builder asks for.
func NewFactory() connector.Factory {
	return connector.NewFactory(component.MustNewType("otelllm"),
		func() component.Config { return defaultConfig() },
		connector.WithTracesToMetrics(newConnector, component.StabilityLevelBeta))
}

// A proxy's record waits for its engine's for longer than the 5 s in which an exporter
// gathers a batch, and an engine's is remembered for well over both.
const twinWait, twinMemory = 7 * time.Second, 30 * time.Second

type tracesToMetrics struct {
	fleet *fleet
	twins twins.Filter
	next  consumer.Metrics
	log   *zap.Logger
	// collectorID tells this Collector's series from another's.
	collectorID string

	stopFlushing context.CancelFunc // nil unless it is running
	flusher      sync.WaitGroup
}

func newConnector(_ context.Context, set connector.Settings, config component.Config, next consumer.Metrics) (connector.Traces, error) {
	c := &tracesToMetrics{fleet: newFleet(config.(*Config)), next: next, log: set.Logger}
	if id, ok := set.Resource.Attributes().Get("service.instance.id"); ok {
		c.collectorID = id.AsString()
	}
	return c, c.fleet.config.Validate()
}

func (*tracesToMetrics) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }

func (c *tracesToMetrics) Start(context.Context, component.Host) error {
	ctx, cancel := context.WithCancel(context.Background())
	c.stopFlushing = cancel
	c.flusher.Go(func() {
		flushes, ages := time.Tick(c.fleet.config.FlushInterval), time.Tick(twinMemory)
		for {
			select {
			case <-ctx.Done():
				return
			case now := <-ages:
				c.twins.Release(now.Add(-twinWait))
				c.twins.Age()
			case now := <-flushes:
				c.twins.Release(now.Add(-twinWait))
				if err := c.flush(ctx); err != nil && ctx.Err() == nil {
					c.log.Warn("Could not pass on metrics. They are cumulative, so the next flush makes up for it.", zap.Error(err))
				}
				c.fleet.expire(now)
			}
		}
	})
	return nil
}

func (c *tracesToMetrics) Shutdown(ctx context.Context) error {
	if c.stopFlushing == nil {
		return nil
	}
	c.stopFlushing()
	c.stopFlushing = nil
	c.flusher.Wait()
	c.twins.Release(time.Now())
	return c.flush(ctx)
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// ConsumeTraces counts a malformed span as dropped, and does not fail for it:
// the sender would retry the batch, whose other spans would then count twice.
func (c *tracesToMetrics) ConsumeTraces(_ context.Context, traces ptrace.Traces) error {
	decoder := decoders.Get().(*decoder)
	defer decoders.Put(decoder)
	now := time.Now()
	for _, resourceSpans := range traces.ResourceSpans().All() {
		// It is looked up at the first span of ours, so other services get none.
		var from *replica
		for _, scope := range resourceSpans.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				record, malformed := decoder.decode(span)
				if record == nil && malformed == nil {
					continue
				}
				if from == nil {
					from = c.fleet.heardFrom(resourceSpans.Resource(), now)
				}
				if malformed != nil {
					c.log.Warn("Dropped a malformed span.", zap.Error(malformed))
					from.bridge.Fault(spans.Fault{Reason: "malformed_span", Count: 1})
					continue
				}
				if r, ok := record.(*spans.Request); ok && c.holds(r, from, now) {
					continue
				}
				from.bridge.Add(record)
			}
		}
	}
	return nil
}

// holds reports whether r is a proxy's record, which counts later if it has no twin.
func (c *tracesToMetrics) holds(r *spans.Request, from *replica, now time.Time) bool {
	if r.Server == "" {
		c.twins.Note(r)
		return false
	}
	kept := *r
	c.twins.Hold(&kept, now, func() { from.bridge.Add(&kept) })
	return true
}

// flush sends each replica's metrics by themselves, so that the size of a batch
// does not grow with the fleet.
func (c *tracesToMetrics) flush(ctx context.Context) error {
	var last error
	for _, r := range c.fleet.all() {
		snapshot, _ := r.bridge.Produce(ctx) // A bridge never fails.
		last = cmp.Or(c.next.ConsumeMetrics(ctx, toPdata(snapshot, r.resource, c.collectorID)), last)
		if ctx.Err() != nil {
			return errors.Join(last, ctx.Err())
		}
	}
	return last
}
