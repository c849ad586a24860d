package setup

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	// maxQueueBytes leaves an engine, which never waits, room to end some 15,000 requests at once.
	maxQueueBytes = 128 << 20
	// maxWaitingQueueBytes is enough where a burst waits to be compressed.
	maxWaitingQueueBytes = 48 << 20
	// waitAboveBytes is how far a caller that may wait can run ahead.
	waitAboveBytes = 8 << 20
	maxBatchBytes  = 2 << 20
)

// A pressure says what the goroutine that ends a span may wait for.
type pressure int

const (
	neverWait pressure = iota
	waitForPacking
	waitForDestination
)

// A queue is the span processor before one destination. It stands in for the SDK's batch
// processor, which counts spans and not bytes, gives up on a batch after seconds, and
// keeps its drops to itself.
//
// Spans fill a batch. One goroutine packs the batches, and another sends them, so packing
// goes on while the destination is away. Every span that was produced ends up exported,
// queueFull or failed, and the destination is sent a [spans.Loss] for the last two.
type queue struct {
	batching
	name     string
	started  time.Time
	to       destination
	pressure pressure
	resource *resource.Resource

	produced, exported, queueFull, failed atomic.Int64

	// lifetime ends when the queue gives up on what is left.
	lifetime context.Context
	giveUp   context.CancelCauseFunc
	// done is closed when the last span has been counted.
	done chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	filling batch
	// batches are in order of age. The first packed of them are ready to send.
	batches []*batch
	packed  int
	// settled counts the batches that have left, whether exported or not.
	settled                     int
	spans, bytes, unpackedBytes int
	// latest is the end of the latest span, on the engine's clock.
	latest time.Time
	// untold holds the losses that are in no batch yet. While marking, one batch has others.
	untold  map[spans.LossReason]*spans.Loss
	marking bool
	// failures counts failed attempts, and retries those that will be repeated.
	failures, retries int
	lastErr           error
	// sealing is nil unless it is running. impatience is nil until the shutdown.
	sealing, impatience *time.Timer
	stopped             bool
}

// A batch holds spans, or else marks of loss.
type batch struct {
	spans []sdktrace.ReadOnlySpan
	marks []spans.Loss
	// extent is what would be lost with the spans.
	extent spans.Loss
	bytes  int
	// messages replace the spans once they are packed.
	messages []message
}

// start starts a queue whose fields down to the resource are set.
func (q *queue) start() {
	q.started, q.done, q.untold = time.Now(), make(chan struct{}), map[spans.LossReason]*spans.Loss{}
	q.changed.L = &q.mu
	q.lifetime, q.giveUp = context.WithCancelCause(context.Background())
	go q.packAll()
	go q.sendAll()
}

func (*queue) OnStart(context.Context, sdktrace.ReadWriteSpan) {}

func (q *queue) OnEnd(s sdktrace.ReadOnlySpan) {
	if !s.SpanContext().IsSampled() {
		return
	}
	q.produced.Add(1)
	size, extent := heapSize(s), spans.Loss{Count: 1, Start: s.EndTime(), End: s.EndTime()}
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.mustWait() {
		q.changed.Wait()
	}
	q.latest = extent.End
	if q.stopped || q.isFull() {
		q.queueFull.Add(1)
		q.noteLoss(spans.LossQueueFull, extent)
		return
	}
	b := &q.filling
	b.spans, b.bytes = append(b.spans, s), b.bytes+size
	b.extent.Add(extent)
	q.spans, q.bytes, q.unpackedBytes = q.spans+1, q.bytes+size, q.unpackedBytes+size
	if len(b.spans) >= q.batchSpans || b.bytes >= maxBatchBytes {
		q.sealSpans()
	}
	q.sealSoon()
}

func (q *queue) mustWait() bool {
	behind := q.pressure == waitForPacking && q.unpackedBytes > waitAboveBytes || q.pressure == waitForDestination && q.bytes > waitAboveBytes
	return behind && q.lifetime.Err() == nil
}

func (q *queue) isFull() bool {
	switch q.pressure {
	case neverWait:
		return q.spans >= q.maxSpans || q.bytes >= maxQueueBytes
	case waitForPacking:
		return q.spans >= q.maxSpans || q.bytes >= maxWaitingQueueBytes
	default:
		return false
	}
}

// lose notes something that never became a span. The hole that it leaves begins after
// the latest span.
func (q *queue) lose(reason spans.LossReason, n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	loss := spans.Loss{Count: int64(n), Start: q.latest, End: q.latest}
	if q.pressure != waitForDestination { // Offline, the time of day is not the engine's.
		now := time.Now()
		loss.Add(spans.Loss{Start: now, End: now})
	}
	q.noteLoss(reason, loss)
}

func (q *queue) noteLoss(reason spans.LossReason, loss spans.Loss) {
	if q.untold[reason] == nil {
		q.untold[reason] = &spans.Loss{Reason: reason}
	}
	q.untold[reason].Add(loss)
	q.sealSoon()
}

func (q *queue) sealSoon() {
	if q.sealing != nil || q.stopped {
		return
	}
	q.sealing = time.AfterFunc(q.delay, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.sealing = nil
		if !q.stopped {
			q.sealAll()
		}
	})
}

func (q *queue) sealSpans() {
	if len(q.filling.spans) > 0 {
		q.batches = append(q.batches, new(q.filling))
		q.filling = batch{spans: make([]sdktrace.ReadOnlySpan, 0, len(q.filling.spans))}
		q.changed.Broadcast()
	}
}

func (q *queue) sealAll() {
	q.sealSpans()
	// Marks take no part of the bound, so only one batch of them may wait.
	if len(q.untold) > 0 && !q.marking {
		q.batches, q.marking = append(q.batches, q.takeMarks()), true
		q.changed.Broadcast()
	}
}

func (q *queue) takeMarks() *batch {
	b := new(batch)
	for _, loss := range q.untold {
		loss.Start = cmp.Or(loss.Start, q.latest, time.Now())
		loss.End = cmp.Or(loss.End, loss.Start)
		b.marks, b.spans = append(b.marks, *loss), append(b.spans, markSpan(loss, q.resource))
	}
	clear(q.untold)
	return b
}

// wake has every waiter look again.
func (q *queue) wake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.changed.Broadcast()
}

// ForceFlush waits for the spans that have ended. If the destination turns out to be
// away, it returns that error, and they stay in the queue.
func (q *queue) ForceFlush(ctx context.Context) error {
	defer context.AfterFunc(ctx, q.wake)()
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.stopped {
		q.sealAll()
	}
	last, failures, retries := q.settled+len(q.batches), q.failures, q.retries
	for q.settled < last && q.retries == retries {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		q.changed.Wait()
	}
	if q.failures > failures {
		return q.lastErr
	}
	return nil
}

// Shutdown sends what is left, for as long as ctx allows and the destination takes it.
func (q *queue) Shutdown(ctx context.Context) error {
	defer context.AfterFunc(ctx, q.abandon)()
	defer q.abandon()
	q.mu.Lock()
	q.sealSpans()
	q.stopped = true
	if q.pressure != waitForDestination {
		q.impatience = time.AfterFunc(q.patience, q.abandon)
		defer q.impatience.Stop()
	}
	q.changed.Broadcast()
	q.mu.Unlock()

	select {
	case <-q.done:
	case <-q.lifetime.Done():
		select {
		case <-q.done:
		case <-time.After(abandonGrace):
		}
	}
	if q.pressure == waitForDestination && q.lifetime.Err() != nil {
		return cmp.Or(ctx.Err(), context.Cause(q.lifetime))
	}
	return ctx.Err()
}

func (q *queue) abandon() {
	q.giveUp(errGaveUp)
	q.wake()
}
