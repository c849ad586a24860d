package otelllm

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// EngineInfo describes an engine. Only Model is needed.
type EngineInfo struct {
	// Model is the model_name label.
	Model string
	// Name is the engine label, which tells apart engines of one model. The
	// default is "0".
	Name string
	// Provider is the kind of server, for gen_ai.provider.name. The default is
	// "self_hosted".
	Provider string
	// MaxModelLen is the context length, which bounds the token buckets.
	MaxModelLen int
	// MaxAdapters is how many LoRA adapters can share a batch.
	MaxAdapters int
	// DraftTokens is the longest draft of an engine that speculates.
	DraftTokens int
	// CacheConfig becomes the labels of vllm:cache_config_info.
	CacheConfig map[string]string
}

// A moment is a reading of the engine's clock, as the time since its epoch.
type moment = time.Duration

// An Engine is one scheduler with its requests. A process may have several.
type Engine struct {
	config
	info     *spans.Engine
	tracer   trace.Tracer
	watchers []spans.Watcher
	epoch    time.Time
	// spareSteps holds the records of ended steps, for reuse.
	spareSteps chan *step
	// exporting counts the calls that are making spans outside the lock.
	exporting sync.WaitGroup

	// mu guards all below, the keep limiter, and every open request.
	mu       sync.Mutex
	closed   bool
	requests []*Request
	// inState is read for the waiting and the running only.
	inState   [spans.StateDone + 1]int
	unnamed   int
	lastStep  int64
	openSteps []*step
	// settling holds the requests whose end waits for some of the open steps.
	settling []*Request
	streak   streak
	history  history
	window   window
	outbox   outbox
	// tally is lent to watchers, for what a request reports outside a step.
	tally spans.Tally

	timer               *time.Timer
	nextTick, nextSweep moment
	// advanced is when the engine last made progress, or last got work while idle.
	advanced moment
}

// NewEngine starts an engine. Most programs get theirs from package setup, which
// also closes it.
func NewEngine(info EngineInfo, opts ...Option) *Engine {
	e := &Engine{config: newConfig(opts), info: info.record(), spareSteps: make(chan *step, 8)}
	e.tracer = e.provider.Tracer(semconv.ScopeName)
	e.epoch = e.clock()
	for _, sink := range e.sinks {
		if watcher, ok := sink.(spans.Watcher); ok {
			e.watchers = append(e.watchers, watcher)
		}
	}
	e.mu.Lock()
	defer e.unlock()
	e.tick(e.epoch)
	e.timer = time.AfterFunc(tickInterval, e.tickAgain)
	return e
}

func (info EngineInfo) record() *spans.Engine {
	rec := &spans.Engine{
		Model:       bounded.Text(info.Model),
		Name:        bounded.Text(cmp.Or(info.Name, "0")),
		Provider:    bounded.Text(cmp.Or(info.Provider, "self_hosted")),
		Run:         fmt.Sprintf("%012x", rand.Uint64()>>16),
		MaxModelLen: max(info.MaxModelLen, 0),
		MaxAdapters: max(info.MaxAdapters, 0),
		DraftTokens: min(max(info.DraftTokens, 0), maxDraftTokens),
	}
	if len(info.CacheConfig) > 0 {
		rec.CacheConfig = make(map[string]string, len(info.CacheConfig))
		for name, value := range info.CacheConfig {
			rec.CacheConfig[bounded.Text(name)] = bounded.Text(value)
		}
	}
	return rec
}

// Close ends the open requests, as abandoned unless their outcome is known, and
// hands the last spans to the tracer. Later calls on the engine do nothing.
func (e *Engine) Close() {
	if e == nil {
		return
	}
	e.mu.Lock()
	if !e.closed {
		now := e.clock()
		e.openSteps = nil
		e.settle()
		e.endWhere(func(*Request) (moment, bool) { return e.moment(now), true })
		e.closeWindow()
		e.closed = true
		e.timer.Stop()
		e.tellStatus(now)
	}
	e.unlock()
	e.exporting.Wait()
}

// Dropped counts n pieces of telemetry that were lost before they reached the
// engine, in otelllm_sdk_dropped_total. The reason is a label value, such as
// "unparsable_body".
func (e *Engine) Dropped(reason string, n int) {
	if e == nil || n <= 0 {
		return
	}
	e.mu.Lock()
	defer e.unlock()
	e.tellFault(spans.Fault{Reason: reason, Count: n})
}

// Now reads the engine's clock.
func (e *Engine) Now() time.Time {
	if e == nil {
		return time.Now()
	}
	return e.clock()
}

// time returns the time of a call.
func (e *Engine) time(opts []CallOption) time.Time {
	for i := range opts {
		if !opts[i].at.IsZero() {
			return opts[i].at
		}
	}
	return e.clock()
}

func (e *Engine) moment(t time.Time) moment { return t.Sub(e.epoch) }

func (e *Engine) at(opts []CallOption) moment { return e.moment(e.time(opts)) }

// An outbox holds what has ended under the lock and is yet to become spans.
type outbox struct {
	// first and last are the ends of a list, through Request.next.
	first, last *Request
	windows     []window
	step        *step
}

func (o *outbox) add(r *Request) {
	if o.first == nil {
		o.first = r
	} else {
		o.last.next = r
	}
	o.last = r
}

// unlock releases the lock and then empties the outbox. Making spans is the
// costly part, and runs the user's span processors.
func (e *Engine) unlock() {
	if e.outbox.first == nil && e.outbox.step == nil && e.outbox.windows == nil {
		e.mu.Unlock()
		return
	}
	out := e.outbox
	e.outbox = outbox{}
	e.exporting.Add(1)
	defer e.exporting.Done()
	e.mu.Unlock()

	if out.step != nil {
		out.step.export()
	}
	for r := out.first; r != nil; {
		r.export()
		r, r.next = r.next, nil
	}
	for _, w := range out.windows {
		w.finish(e.info)
	}
}
