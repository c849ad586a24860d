package setup

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
	"weak"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/sync/errgroup"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// The default limit on requests that are exported although they were not sampled.
const (
	keepPerSecond = 10
	keepBurst     = 100
)

// Telemetry is the traces and metrics of a process. It is safe from any goroutine.
type Telemetry struct {
	provider trace.TracerProvider
	handler  http.Handler
	// bridge is nil if everything is turned off.
	bridge        *bridge.Bridge
	queues        []*queue
	lossHandlers  []func(spans.Loss)
	engineOptions []otelllm.Option
	// flushers and closers are called after the queues, so the last push of metrics has
	// the final counts of spans.
	flushers, closers []func(context.Context) error

	mu     sync.Mutex
	closed bool
	// engines is weak so that it lets go of closed ones. An open engine is kept
	// alive by its timer.
	engines []weak.Pointer[otelllm.Engine]
}

// New sets up telemetry. It does not wait for any backend. A nil option is ignored.
// The caller must call [Telemetry.Shutdown].
func New(ctx context.Context, opts ...Option) (*Telemetry, error) {
	c := config{disabled: choiceFromEnv("OTEL_SDK_DISABLED", "true", "false") == "true", sampler: samplerFromEnv()}
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	t := &Telemetry{lossHandlers: c.lossHandlers, provider: noop.NewTracerProvider(), handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	if c.disabled {
		return t, nil
	}
	if err := t.start(ctx, &c); err != nil {
		return nil, fmt.Errorf("otelllm setup: %w", errors.Join(err, t.Shutdown(ctx)))
	}
	return t, nil
}

func (t *Telemetry) start(ctx context.Context, c *config) (err error) {
	t.bridge, err = bridge.New(c.bridge...)
	if err != nil {
		return err
	}
	resource := newResource(ctx, c.serviceName)
	if err := t.startTraces(ctx, c, resource); err != nil {
		return err
	}
	if err := t.startMetrics(ctx, c, resource); err != nil {
		return err
	}
	for _, sink := range c.sinks {
		if f, ok := sink.(interface{ Flush(context.Context) error }); ok {
			flush := func(ctx context.Context) error { return safely(ctx, t.bridge, f.Flush) }
			t.flushers, t.closers = append(t.flushers, flush), append(t.closers, flush)
		}
	}
	defaults := []otelllm.Option{otelllm.WithTracerProvider(t.provider), otelllm.WithSinks(watcher{t.bridge, t}), otelllm.WithSinks(c.sinks...), otelllm.WithPromptIndex(0)}
	t.engineOptions = slices.Concat(defaults, t.engineOptions, c.engine)
	return nil
}

// Engine starts an engine, which Shutdown will close. It returns nil, on which
// every call does nothing, if telemetry is off or has been shut down.
func (t *Telemetry) Engine(info otelllm.EngineInfo, opts ...otelllm.Option) *otelllm.Engine {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bridge == nil || t.closed {
		return nil
	}
	engine := otelllm.NewEngine(info, slices.Concat(t.engineOptions, opts)...)
	if len(t.engines) == cap(t.engines) {
		t.engines = slices.DeleteFunc(t.engines, func(p weak.Pointer[otelllm.Engine]) bool { return p.Value() == nil })
	}
	t.engines = append(t.engines, weak.Make(engine))
	return engine
}

// Idle reports whether no engine has an open request, as a drain needs to know.
func (t *Telemetry) Idle() bool {
	t.mu.Lock()
	engines := slices.Clone(t.engines)
	t.mu.Unlock()
	for _, engine := range engines {
		for range engine.Value().OpenRequests() {
			return false
		}
	}
	return true
}

// TracerProvider returns the provider that the engines use, for the program's
// own spans.
func (t *Telemetry) TracerProvider() trace.TracerProvider { return t.provider }

// MetricsHandler returns the handler for /metrics.
func (t *Telemetry) MetricsHandler() http.Handler { return t.handler }

// Dropped is [otelllm.Engine.Dropped], for a loss that belongs to no engine.
func (t *Telemetry) Dropped(reason string, n int) {
	if t.bridge != nil {
		watcher{t.bridge, t}.Fault(spans.Fault{Reason: reason, Count: n})
	}
}

// Disabled reports whether OTEL_SDK_DISABLED or [WithDisabled] has turned everything off.
func (t *Telemetry) Disabled() bool { return t.bridge == nil }

// A watcher is the bridge, which also marks in the traces what they will lack.
type watcher struct {
	*bridge.Bridge
	t *Telemetry
}

func (w watcher) Fault(f spans.Fault) {
	w.Bridge.Fault(f)
	if f.Count <= 0 {
		return
	}
	switch reason := spans.LossReason(f.Reason); reason {
	case spans.LossLostEvent, spans.LossBadEvent, spans.LossOpenRequests, spans.LossProxyRequests, spans.LossProxyConnections:
		w.t.mark(reason, f.Count)
		for _, handle := range w.t.lossHandlers {
			now := time.Now().Round(0) // an engine's clock agrees only with the wall's
			handle(spans.Loss{Reason: reason, Count: int64(f.Count), Start: now, End: now})
		}
	default:
	}
}

func (t *Telemetry) mark(reason spans.LossReason, n int) {
	for _, q := range t.queues {
		q.lose(reason, n)
	}
}

// Flush exports the spans that have ended, and waits for that until ctx is done.
func (t *Telemetry) Flush(ctx context.Context) error {
	return t.callAll(ctx, (*queue).ForceFlush, t.flushers)
}

// Shutdown closes the engines, whose open requests end as abandoned, and exports
// what is left. It gives up on an exporter that takes nothing for five seconds, and on all
// when ctx is done, so do not pass one that a signal has cancelled. The rest is counted as
// lost. The metrics can still be read afterwards.
func (t *Telemetry) Shutdown(ctx context.Context) error {
	t.mu.Lock()
	engines, again := t.engines, t.closed
	t.engines, t.closed = nil, true
	t.mu.Unlock()
	if again {
		return nil
	}
	for _, q := range t.queues {
		defer context.AfterFunc(ctx, q.abandon)()
	}
	lost := 0
	for _, engine := range engines {
		lost += engine.Value().Shutdown(ctx)
	}
	if lost > 0 { // spans that there was no time to make
		for _, q := range t.queues {
			q.produced.Add(int64(lost))
			q.failed.Add(int64(lost))
			q.lose(spans.LossShutdownDeadline, lost)
		}
		if len(t.queues) == 0 {
			// A program's own provider has no counts of ours to add these to.
			t.Dropped(string(spans.LossShutdownDeadline), lost)
		}
	}
	return t.callAll(ctx, (*queue).Shutdown, t.closers)
}

// callAll calls the queues side by side, so that an exporter that hangs does not use up the
// others' time, and then the rest. The provider would skip its processors if ctx is done.
func (t *Telemetry) callAll(ctx context.Context, each func(*queue, context.Context) error, rest []func(context.Context) error) error {
	var queues errgroup.Group
	for _, q := range t.queues {
		queues.Go(func() error { return each(q, ctx) })
	}
	err := queues.Wait()
	for _, call := range rest {
		err = errors.Join(err, call(ctx))
	}
	return err
}
