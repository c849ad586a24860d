package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"syscall"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelllm/otelllm-go/spans"
)

// retryPause is short, so that a receiver that is back just before a shutdown gets its spans.
const retryPause = 500 * time.Millisecond

var errGaveUp = errors.New("shutdown did not wait for the export")

// behind reports whether the destination has a backlog.
func (q *queue) behind() bool { return q.unsent.Load() >= usualBatches }

// carry is the goroutine of a batch.
func (q *queue) carry(b batch, before, own progress) {
	<-before.packed
	messages := []message{{spans: len(b.spans)}} // only to be counted, if the queue has given up
	if q.lifetime.Err() == nil {
		messages = q.pack(b.spans, b.bytes, q.behind())
	}
	b.spans = nil
	for _, m := range messages {
		q.bytes.Add(m.bytes)
	}
	q.bytes.Add(-b.bytes)
	q.unsent.Add(1)
	close(own.packed)

	<-before.settled
	if b.due {
		q.tellLosses(q.send)
	}
	for _, m := range messages {
		q.count(m, b.extent, q.send(m))
	}
	q.bytes.Add(-goroutineBytes)
	q.unsent.Add(-1)
	close(own.settled)
}

// send repeats a message for as long as its destination is only away.
func (q *queue) send(m message) error {
	for q.lifetime.Err() == nil {
		err := q.try(q.lifetime, m)
		if err == nil {
			return nil
		}
		if q.lifetime.Err() != nil {
			break
		}
		q.noteFailure(err)
		switch {
		case q.offline() && rejected(err, m.spans) > 0:
			q.giveUp(err)
			return err
		case !isTransient(err):
			q.complaints.Do(func() { warn("exporter %s: %w", q.name, err) })
			return err
		}
		q.complaints.Do(func() { warn("exporter %s: spans are kept until this works: %w", q.name, err) })
		q.pause(retryPause)
	}
	return context.Cause(q.lifetime)
}

func (q *queue) noteFailure(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failures, q.lastErr = q.failures+1, err
	if isTransient(err) {
		close(q.nextRetry)
		q.nextRetry = make(chan struct{})
	}
}

var errTimeout = errors.New("the export timed out")

func (q *queue) try(ctx context.Context, m message) error {
	ctx, cancel := context.WithTimeout(ctx, q.exportTimeout)
	defer cancel()
	switch err := safely(ctx, q.faults, m.send); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w: %w%s", errTimeout, err, q.hint)
	default:
		return fmt.Errorf("%w%s", err, q.hint)
	}
}

// pause waits, and reports whether the queue is still alive.
func (q *queue) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-q.lifetime.Done():
		return false
	}
}

// count books the fate of a message, whose batch has that extent.
func (q *queue) count(m message, extent spans.Loss, err error) {
	lost := rejected(err, m.spans)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.bytes.Add(-m.bytes)
	q.exported.Add(int64(m.spans - lost))
	q.failed.Add(int64(lost))
	extent.Count = int64(lost)
	switch {
	case err == nil && q.impatience != nil:
		q.impatience.Reset(q.patience)
	case lost == 0:
	case errors.Is(err, errGaveUp):
		q.noteLoss(spans.LossShutdownDeadline, extent)
	default:
		q.noteLoss(spans.LossExportFailed, extent)
	}
}

// tellLosses sends a mark for each reason. Those that do not arrive stay untold.
func (q *queue) tellLosses(send func(message) error) {
	q.mu.Lock()
	losses, latest := slices.Collect(maps.Values(q.untold)), cmp.Or(q.latest, time.Now().Round(0))
	clear(q.untold)
	q.mu.Unlock()
	var marks []sdktrace.ReadOnlySpan
	for _, loss := range losses {
		loss.Start, loss.End = cmp.Or(loss.Start, latest), cmp.Or(loss.End, latest)
		marks = append(marks, markSpan(&loss, q.resource))
	}
	for _, m := range q.pack(marks, 0, false) { // which are too few to be split
		if rejected(send(m), m.spans) > 0 {
			q.mu.Lock()
			for _, loss := range losses {
				q.noteLoss(loss.Reason, loss)
			}
			q.mu.Unlock()
		}
	}
}

// isTransient reports whether an export may work later: after a timeout, a full disk, a broken
// connection, or a status that OTLP lets be repeated. The HTTP client repeats its own.
func isTransient(err error) bool {
	_, ofFile := errors.AsType[*fs.PathError](err)
	_, ofConnection := errors.AsType[*url.Error](err)
	retryable := []codes.Code{codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss}
	return errors.Is(err, errTimeout) || ofFile && !errors.Is(err, syscall.EPIPE) || ofConnection || slices.Contains(retryable, status.Code(err))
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
