package setup

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"

	"github.com/otelllm/otelllm-go/spans"
)

// A pressure says what the goroutine that ends a span may wait for.
type pressure int

const (
	neverWait pressure = iota
	waitForPacking
	waitForDestination
)

// maxQueueBytes leaves an engine, which never waits, room to end some 15,000 requests at
// once. Less is enough where a burst waits to be compressed.
var maxQueueBytes = [...]int64{neverWait: 128 << 20, waitForPacking: 48 << 20}

const (
	maxBatchBytes = 2 << 20
	// usualBatches may be under way at once. More are a backlog.
	usualBatches = 4
	// goroutineBytes is what a sealed batch takes, however few its spans.
	goroutineBytes = 8 << 10
	// shutdownGrace is how long a queue that has given up may take to count and mark the rest.
	shutdownGrace = 250 * time.Millisecond
)

// A queue is the span processor before one destination. It stands in for the SDK's batch
// processor, which counts spans and not bytes, gives up on a batch after seconds, and
// keeps its drops to itself.
//
// Spans fill a batch. A sealed batch has a goroutine, which packs it and then sends it, each
// after the batch before. So packing goes on while the destination is away. Every span that was
// produced ends up exported, queueFull or failed, and a [spans.Loss] tells of the last two.
type queue struct {
	destination
	batching
	pressure pressure
	resource *resource.Resource
	// faults counts the panics of a user's exporter.
	faults spans.Watcher

	started                               time.Time
	produced, exported, queueFull, failed atomic.Int64
	// bytes is the memory of all that waits, and unsent the number of packed batches.
	bytes, unsent atomic.Int64
	complaints    rate.Sometimes
	// lifetime ends when the queue gives up on what is left.
	lifetime context.Context
	giveUp   context.CancelCauseFunc

	mu      sync.Mutex
	filling batch
	// recent is of the latest sealed batches, the newest first.
	recent [usualBatches]progress
	// latest is the end of the latest span, on the engine's clock.
	latest time.Time
	untold map[spans.LossReason]spans.Loss
	// failures counts the exports that failed. nextRetry is closed when one must be repeated.
	failures  int
	lastErr   error
	nextRetry chan struct{}
	// impatience is nil until the shutdown.
	impatience *time.Timer
	stopped    bool
}

type batch struct {
	spans []sdktrace.ReadOnlySpan
	// extent is what would be lost with the spans.
	extent spans.Loss
	bytes  int64
	// due is set by the timer or a flush. Only such a batch tells of losses, which takes an
	// export of its own: an overloaded receiver must not spend half its time on those.
	due bool
}

// A progress has channels that are closed as a batch is packed, and as it leaves the queue.
type progress struct{ packed, settled chan struct{} }

// start starts a queue whose fields down to faults are set.
func (q *queue) start() {
	q.started, q.untold, q.complaints.Interval = time.Now(), map[spans.LossReason]spans.Loss{}, 10*time.Second
	q.lifetime, q.giveUp = context.WithCancelCause(context.Background())
	q.nextRetry = make(chan struct{})
	closed := make(chan struct{})
	close(closed)
	for i := range q.recent {
		q.recent[i] = progress{closed, closed}
	}
	go func() {
		// Behind a backlog there is no hurry, and full batches compress best.
		for q.pause(q.delay) {
			q.mu.Lock()
			q.filling.due = true
			if !q.behind() {
				q.seal()
			}
			q.mu.Unlock()
		}
	}()
}

func (q *queue) offline() bool { return q.pressure == waitForDestination }

func (*queue) OnStart(context.Context, sdktrace.ReadWriteSpan) {}

func (q *queue) OnEnd(s sdktrace.ReadOnlySpan) {
	if !s.SpanContext().IsSampled() {
		return
	}
	// A caller that may wait makes no backlog.
	ahead := q.add(s)
	room := [...]chan struct{}{waitForPacking: ahead.packed, waitForDestination: ahead.settled}[q.pressure]
	if room != nil {
		select {
		case <-room:
		case <-q.lifetime.Done():
		}
	}
}

// add takes or drops a span, and returns the progress of the oldest recent batch.
func (q *queue) add(s sdktrace.ReadOnlySpan) progress {
	size, extent := heapSize(s), spans.Loss{Count: 1, Start: s.EndTime(), End: s.EndTime()}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.latest = extent.End
	waiting := q.produced.Add(1) - q.exported.Load() - q.queueFull.Load() - q.failed.Load()
	if q.stopped || !q.offline() && (waiting > int64(q.maxSpans) || q.bytes.Load() >= maxQueueBytes[q.pressure]) {
		q.queueFull.Add(1)
		q.noteLoss(spans.LossQueueFull, extent)
		return q.recent[usualBatches-1]
	}
	b := &q.filling
	b.spans, b.bytes = append(b.spans, s), b.bytes+size
	b.extent.Add(extent)
	q.bytes.Add(size)
	if len(b.spans) >= q.batchSpans || b.bytes >= maxBatchBytes {
		q.seal()
	}
	return q.recent[usualBatches-1]
}

// lose notes something that never became a span. The hole that it leaves begins after
// the latest span.
func (q *queue) lose(reason spans.LossReason, n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	loss := spans.Loss{Count: int64(n), Start: q.latest, End: q.latest}
	if !q.offline() { // Offline, the time of day is not the engine's.
		now := time.Now().Round(0) // an engine's clock agrees only with the wall's
		loss.Add(spans.Loss{Start: now, End: now})
	}
	q.noteLoss(reason, loss)
}

func (q *queue) noteLoss(reason spans.LossReason, loss spans.Loss) {
	loss.Reason = reason
	loss.Add(q.untold[reason])
	q.untold[reason] = loss
}

// seal sends the filling batch on its way. An empty one goes only to tell of losses.
func (q *queue) seal() {
	if q.stopped || len(q.filling.spans) == 0 && (len(q.untold) == 0 || q.behind()) {
		return
	}
	copy(q.recent[1:], q.recent[:])
	q.recent[0] = progress{make(chan struct{}), make(chan struct{})}
	q.bytes.Add(goroutineBytes)
	go q.carry(q.filling, q.recent[1], q.recent[0])
	q.filling = batch{spans: make([]sdktrace.ReadOnlySpan, 0, len(q.filling.spans))}
}

// ForceFlush waits for the spans that have ended, and returns the last error meanwhile.
// If the destination turns out to be away, it returns at once, and they stay in the queue.
func (q *queue) ForceFlush(ctx context.Context) error {
	q.mu.Lock()
	q.filling.due = true
	q.seal()
	last, failures, retry := q.recent[0], q.failures, q.nextRetry
	q.mu.Unlock()
	select {
	case <-last.settled:
	case <-retry:
	case <-ctx.Done():
		return ctx.Err()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.failures == failures {
		return nil
	}
	return q.lastErr
}

// Shutdown sends what is left, for as long as ctx allows and the destination takes it.
func (q *queue) Shutdown(ctx context.Context) error {
	defer context.AfterFunc(ctx, q.abandon)()
	defer q.abandon()
	q.mu.Lock()
	q.seal()
	q.stopped = true
	if !q.offline() {
		q.impatience = time.AfterFunc(q.patience, q.abandon)
		defer q.impatience.Stop()
	}
	q.mu.Unlock()

	closing, closed := context.WithCancel(context.Background())
	defer context.AfterFunc(q.lifetime, func() { time.AfterFunc(shutdownGrace, closed) })()
	go func() {
		defer closed()
		<-q.recent[0].settled
		if lost := q.queueFull.Load() + q.failed.Load(); lost > 0 && !q.offline() {
			warn("exporter %s: %d of %d spans were lost", q.name, lost, q.produced.Load())
		}
		// This gets its try even after the queue has given up, when there is most to tell.
		q.tellLosses(func(m message) error { return q.try(closing, m) })
		if err := safely(q.lifetime, q.faults, q.stop); err != nil && q.lifetime.Err() == nil {
			q.giveUp(err)
			otel.Handle(err)
		}
	}()
	<-closing.Done()
	if q.offline() {
		return cmp.Or(ctx.Err(), context.Cause(q.lifetime))
	}
	return ctx.Err()
}

func (q *queue) abandon() { q.giveUp(errGaveUp) }
