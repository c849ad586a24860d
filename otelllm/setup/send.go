package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"reflect"
	"slices"
	"syscall"
	"time"

	"go.opentelemetry.io/otel"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelllm/otelllm-go/spans"
)

// This file has the two goroutines of a queue.

const (
	// compressAfter is how many batches may wait for a destination before it counts as behind.
	compressAfter = 4
	// retryPause is short, so that a receiver that is back just before a shutdown gets its spans.
	retryPause = 500 * time.Millisecond
	// abandonGrace is how long a shutdown that has given up waits for the last counts, and
	// lastMarkTimeout is the part of it that the last mark of loss may take.
	abandonGrace, lastMarkTimeout = 250 * time.Millisecond, 200 * time.Millisecond
)

var errGaveUp = errors.New("shutdown did not wait for the export")

func (q *queue) packAll() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.packed < len(q.batches) || !q.stopped {
		if q.packed == len(q.batches) {
			q.changed.Wait()
			continue
		}
		b, behind := q.batches[q.packed], q.packed >= compressAfter && q.pressure != waitForDestination
		unpacked := b.bytes
		q.mu.Unlock()
		if q.lifetime.Err() == nil {
			q.to.pack(b, behind)
		} else {
			b.messages = []message{{spans: len(b.spans)}} // only to be counted
		}
		b.spans = nil
		q.mu.Lock()
		q.packed, q.bytes, q.unpackedBytes = q.packed+1, q.bytes-unpacked+b.bytes, q.unpackedBytes-unpacked
		q.changed.Broadcast()
	}
}

func (q *queue) sendAll() {
	defer close(q.done)
	complaints := &rate.Sometimes{Interval: 10 * time.Second}
	for b := q.next(); b != nil; b = q.next() {
		for _, m := range b.messages {
			q.count(b, m, q.send(m, complaints))
		}
		q.settle(b)
	}
	q.sendLastMarks()
	if lost := q.queueFull.Load() + q.failed.Load(); lost > 0 && q.pressure != waitForDestination {
		otel.Handle(fmt.Errorf("otelllm: exporter %s: %d of %d spans were lost", q.name, lost, q.produced.Load()))
	}
	if err := q.to.shutdown(q.lifetime); err != nil && q.lifetime.Err() == nil {
		q.giveUp(err)
		otel.Handle(err)
	}
}

// next waits for a packed batch. It returns nil once there will be no more.
func (q *queue) next() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.packed == 0 {
		if q.stopped && len(q.batches) == 0 {
			return nil
		}
		q.changed.Wait()
	}
	return q.batches[0]
}

// send repeats a message for as long as its destination is only away.
func (q *queue) send(m message, complaints *rate.Sometimes) error {
	for q.lifetime.Err() == nil {
		ctx, cancel := context.WithTimeout(q.lifetime, q.exportTimeout)
		err := m.send(ctx)
		timedOut := ctx.Err() != nil
		cancel()
		if err == nil {
			return nil
		}
		if q.lifetime.Err() != nil {
			break
		}
		err = fmt.Errorf("%w%s", err, q.to.hint)
		offline := q.pressure == waitForDestination
		again := (timedOut || isTransient(err)) && !offline
		q.noteFailure(err, again)
		if offline && rejected(err, m.spans) > 0 {
			q.giveUp(err)
			return err
		}
		if !again {
			complaints.Do(func() { otel.Handle(fmt.Errorf("otelllm: exporter %s: %w", q.name, err)) })
			return err
		}
		complaints.Do(func() {
			otel.Handle(fmt.Errorf("otelllm: exporter %s: spans are kept until this works: %w", q.name, err))
		})
		select {
		case <-time.After(retryPause):
		case <-q.lifetime.Done():
		}
	}
	return context.Cause(q.lifetime)
}

func (q *queue) noteFailure(err error, again bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failures, q.lastErr = q.failures+1, err
	if again {
		q.retries++
		q.changed.Broadcast()
	}
}

// count books the fate of one of a batch's messages.
func (q *queue) count(b *batch, m message, err error) {
	lost := rejected(err, m.spans)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.impatience != nil && err == nil {
		q.impatience.Reset(q.patience)
	}
	if b.marks != nil {
		if lost > 0 {
			for _, mark := range b.marks {
				q.noteLoss(mark.Reason, mark)
			}
		}
		return
	}
	q.exported.Add(int64(m.spans - lost))
	if lost == 0 {
		return
	}
	q.failed.Add(int64(lost))
	reason := spans.LossExportFailed
	if errors.Is(err, errGaveUp) {
		reason = spans.LossShutdownDeadline
	}
	q.noteLoss(reason, spans.Loss{Count: int64(lost), Start: b.extent.Start, End: b.extent.End})
}

func (q *queue) settle(b *batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.batches[0] = nil
	q.batches, q.packed, q.settled = q.batches[1:], q.packed-1, q.settled+1
	q.spans, q.bytes = q.spans-int(b.extent.Count), q.bytes-b.bytes
	if b.marks != nil {
		q.marking = false
	}
	if len(q.untold) > 0 {
		q.sealSoon()
	}
	q.changed.Broadcast()
}

// sendLastMarks gets one short try even after the queue has given up, since that is
// when there is most to tell.
func (q *queue) sendLastMarks() {
	q.mu.Lock()
	b := q.takeMarks()
	q.mu.Unlock()
	if b.marks == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), q.exportTimeout)
	defer cancel()
	defer context.AfterFunc(q.lifetime, func() { time.AfterFunc(lastMarkTimeout, cancel) })()
	q.to.pack(b, false)
	for _, m := range b.messages {
		_ = m.send(ctx) // the log and the metrics still have the loss
	}
}

// isTransient reports whether an export may work later: after a full disk, a broken
// connection, or a status that OTLP lets be repeated. The HTTP client repeats its own.
func isTransient(err error) bool {
	_, ofFile := errors.AsType[*fs.PathError](err)
	_, ofConnection := errors.AsType[*url.Error](err)
	retryable := []codes.Code{codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss}
	return ofFile && !errors.Is(err, syscall.EPIPE) || ofConnection || slices.Contains(retryable, status.Code(err))
}

// rejected returns how many of n spans an export lost.
func rejected(err error, n int) int {
	if err == nil {
		return 0
	}
	// The exporters' error for a partial success has the count, but its type is internal.
	type classified interface {
		error
		ErrorType() string
	}
	if partial, ok := errors.AsType[classified](err); ok && reflect.TypeOf(partial).Kind() == reflect.Struct {
		if count := reflect.ValueOf(partial).FieldByName("RejectedItems"); count.CanInt() {
			return min(max(int(count.Int()), 0), n)
		}
	}
	return n
}
