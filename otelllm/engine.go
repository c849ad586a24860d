package otelllm

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/export"
	"github.com/otelllm/otelllm-go/otelllm/internal/prefix"
	"github.com/otelllm/otelllm-go/spans"
)

// EngineInfo describes an engine. Only Model is needed, and Run is not to be given.
type EngineInfo = spans.Engine

// newRun returns the description of a new run, with the defaults, and within the limits.
func newRun(info EngineInfo) *spans.Engine {
	info.Model = bounded.Text(info.Model)
	info.Name = bounded.Text(cmp.Or(info.Name, "0"))
	info.Provider = bounded.Text(cmp.Or(info.Provider, "self_hosted"))
	info.Run = fmt.Sprintf("%012x", rand.Uint64()>>16)
	for _, n := range []*int{&info.MaxModelLen, &info.MaxAdapters, &info.MaxSequences, &info.MaxStepTokens, &info.KVBlocks, &info.BlockSize, &info.KVTokens} {
		*n = max(*n, 0)
	}
	info.DraftTokens = min(max(info.DraftTokens, 0), maxDraftTokens)
	info.PipelineStages = min(max(info.PipelineStages, 0), maxOpenSteps)
	if info.KVBlocks > 0 {
		info.BlockSize = max(info.BlockSize, 1)
	}
	given := info.CacheConfig
	info.CacheConfig = make(map[string]string, len(given))
	for name, value := range given {
		info.CacheConfig[bounded.Text(name)] = bounded.Text(value)
	}
	return &info
}

// A moment is a reading of the engine's clock, as the time since its epoch.
type moment = time.Duration

// An Engine is one scheduler with its requests. A process may have several.
type Engine struct {
	config
	info   *spans.Engine
	epoch  time.Time
	tracer *export.Tracer
	// alive is done once the engine is closed.
	alive context.Context
	stop  context.CancelFunc

	// mu guards all below, and every open request. Release it with unlock.
	mu      sync.Mutex
	closed  bool
	roster  roster
	steps   openSteps
	streak  streak
	ledger  *cause.Ledger
	holders holders
	cache   prefix.Cache
	// server is where the requests that are in no step see each other.
	server  cause.Server
	kvUsage spans.Optional[float64]
	// progress is what the watchers have yet to hear of the open requests.
	progress            spans.Progress
	nextTick, nextSweep moment
	packing             []byte

	windows export.Windows
	// outbox makes the spans of what has ended, and exporting counts the calls that are at that.
	outbox    []func()
	exporting sync.WaitGroup
	// deadline is that of the shutdown, whose goroutine counts the spans that it gives up.
	deadline  context.Context
	lostSpans int
}

// NewEngine starts an engine. Most programs get theirs from package setup, which
// also closes it.
func NewEngine(info EngineInfo, opts ...Option) *Engine {
	e := &Engine{config: newConfig(opts), info: newRun(info), deadline: context.Background()}
	e.tracer, e.ledger, e.epoch = export.NewTracer(e.provider), cause.NewLedger(e.info), e.clock()
	e.roster.adapters[spans.StateWaiting], e.roster.adapters[spans.StateRunning] = map[string]int{}, map[string]int{}
	e.streak.members, e.holders.byTenant = &e.roster.streak, map[string]holding{}
	e.cache = prefix.Cache{Index: e.index, Engine: e.info, Emptied: e.epoch}
	e.windows = export.Windows{Tracer: e.tracer, Engine: e.info, Later: e.later}
	e.alive, e.stop = context.WithCancel(context.Background())
	e.mu.Lock()
	defer e.unlock()
	e.tick(e.epoch)
	go e.keepTicking()
	return e
}

// Close ends the open requests, as abandoned unless their outcome is known, and
// hands the last spans to the tracer. Later calls on the engine do nothing.
func (e *Engine) Close() { e.Shutdown(context.Background()) }

// Shutdown is Close for a caller with a deadline. Sinks get every record, but once
// ctx is done no more spans are made. It returns how many were given up for that.
func (e *Engine) Shutdown(ctx context.Context) (lostSpans int) {
	if e == nil {
		return 0
	}
	if e.lock() {
		now := e.clock()
		e.deadline, e.steps.list = ctx, nil
		e.windows.Close()
		e.settle()
		e.abandon(e.moment(now), func(*Request) bool { return true })
		e.closed = true
		e.stop()
		e.tellStatus(now)
		e.unlock()
		lostSpans = e.lostSpans
	}
	waiting, done := context.WithCancel(ctx)
	go func() {
		defer done()
		e.exporting.Wait()
	}()
	<-waiting.Done()
	e.fault(e.tracerPanics())
	return lostSpans
}

// lock takes the lock if the engine takes reports. The caller then unlocks it.
func (e *Engine) lock() bool {
	if e == nil {
		return false
	}
	e.mu.Lock()
	if e.closed {
		e.unlock()
		return false
	}
	return true
}

// KVUsage records the share of the KV cache in use, from 0 to 1, outside a step.
// An engine that frees its blocks after its last step calls it as it goes idle.
func (e *Engine) KVUsage(share float64) {
	if !e.lock() {
		return
	}
	defer e.unlock()
	if !isShare(share) {
		e.misuse(misuseOutOfRange)
	} else {
		e.kvUsage = spans.Known(share)
		e.tellStatus(e.clock())
	}
}

func isShare(v float64) bool { return v >= 0 && v <= 1 }

// Dropped counts n pieces of telemetry that were lost before they reached the
// engine, in otelllm_sdk_dropped_total. The reason is a label value, such as
// "unparsable_body".
func (e *Engine) Dropped(reason string, n int) {
	if e != nil {
		e.fault(spans.Fault{Reason: reason, Count: n})
	}
}

// fault is tellFault for a caller without the lock.
func (e *Engine) fault(f spans.Fault) {
	e.mu.Lock()
	defer e.unlock()
	e.tellFault(f)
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

func (e *Engine) now() moment { return e.moment(e.clock()) }

func (e *Engine) at(opts []CallOption) moment { return e.moment(e.time(opts)) }
