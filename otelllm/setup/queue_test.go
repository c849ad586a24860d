package setup_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

// A disk is a trace file that can be made to fail.
type disk struct {
	mu   sync.Mutex
	err  error
	text bytes.Buffer
}

func (d *disk) Write(line []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return 0, d.err
	}
	return d.text.Write(line)
}

func (d *disk) failWith(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.err = err
}

// want checks what a reader finds: requests, and the sums of the marks of loss.
func (d *disk) want(t *testing.T, requests int, losses map[spans.LossReason]int64) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	gotRequests, gotLosses := 0, map[spans.LossReason]int64{}
	err := tracefile.Read(t.Context(), bytes.NewReader(d.text.Bytes()), "disk", tracefile.Observer{}, func(e tracefile.Entry) {
		switch record := e.Record.(type) {
		case *spans.Request:
			gotRequests++
		case *spans.Loss:
			gotLosses[record.Reason] += record.Count
		}
	})
	if err != nil || gotRequests != requests || !maps.Equal(gotLosses, losses) {
		t.Errorf("got %d requests, the losses %v and the error %v; want %d and %v", gotRequests, gotLosses, err, requests, losses)
	}
}

func TestAFailedWriteIsMarkedWithoutAFlushOrALaterSpan(t *testing.T) {
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "")
	file := &disk{err: errors.New("refused")}
	synctest.Test(t, func(t *testing.T) {
		_, engine := start(t, setup.WithSpanWriter(file))
		serve(engine, 3)
		time.Sleep(time.Minute)
		file.failWith(nil)
		time.Sleep(3 * time.Second)
		file.want(t, 0, map[spans.LossReason]int64{spans.LossExportFailed: 6})
	})
}

func TestSpansOutlastAFullDiskAndABrokenConnection(t *testing.T) {
	for _, trouble := range []error{&fs.PathError{Op: "write", Err: syscall.ENOSPC}, &url.Error{Op: "Post", Err: io.EOF}} {
		file := &disk{err: trouble}
		synctest.Test(t, func(t *testing.T) {
			tel, engine := start(t, setup.WithSpanWriter(file))
			serve(engine, 3)
			_ = tel.Flush(t.Context())
			time.Sleep(time.Minute)
			file.failWith(nil)
			time.Sleep(time.Second)
			file.want(t, 3, nil)
		})
	}
}

func TestWhatNeverBecameASpanIsMarked(t *testing.T) {
	file := new(disk)
	tel, engine := start(t, setup.WithSpanWriter(file), setup.WithEngineOptions(otelllm.WithMaxOpenRequests(2)))
	caller := trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, Remote: true}
	direct := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(caller))
	behindMiddleware, _ := tel.TracerProvider().Tracer("test").Start(direct, "server")
	for _, ctx := range []context.Context{direct, behindMiddleware} {
		_, r := engine.StartRequest(ctx, otelllm.RequestInfo{})
		r.Finish(otelllm.Stop)
		r.End()
	}
	for range 5 {
		engine.StartRequest(t.Context(), otelllm.RequestInfo{})
	}
	tel.Dropped("lost_event", 7)
	tel.Dropped("log_line", 1)
	if err := tel.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	file.want(t, 2, map[spans.LossReason]int64{spans.LossCallerUnsampled: 2, spans.LossOpenRequests: 3, spans.LossLostEvent: 7})
}

// withClient puts client in the place of OTLP's, which is then never started.
func withClient(t *testing.T, client otlptrace.Client) setup.Option {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4317")
	return setup.WithOTLPWrapper(func(otlptrace.Client) otlptrace.Client { return client })
}

// A lateClient is away until a time.
type lateClient struct{ back time.Time }

func (lateClient) Start(context.Context) error { return nil }
func (lateClient) Stop(context.Context) error  { return nil }

func (c lateClient) UploadTraces(context.Context, []*tracepb.ResourceSpans) error {
	if time.Now().Before(c.back) {
		return status.Error(codes.Unavailable, "away")
	}
	return nil
}

func TestABurstPastTheBoundOutlastsFiveMinutesWithoutAReceiver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 1000 // of 64 KiB, where the bound is 48 MiB
		tel, _ := start(t, setup.WithBackpressure(), withClient(t, lateClient{time.Now().Add(5 * time.Minute)}))
		large := trace.WithAttributes(attribute.String("note", string(make([]byte, 64<<10))))
		for range n {
			_, span := tel.TracerProvider().Tracer("test").Start(t.Context(), "any", large)
			span.End()
		}
		time.Sleep(5 * time.Minute)
		if err := tel.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
		rig.Read(t, tel).Want(t, rig.Samples{"otelllm_sdk_spans_total{exporter=otlp,result=exported}": n})
	})
}

func TestSpansFromManyGoroutinesAddUpWhileTheDiskComesAndGoes(t *testing.T) {
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "7")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "")
	synctest.Test(t, func(t *testing.T) {
		file := new(disk)
		tel, engine := start(t, setup.WithBackpressure(), setup.WithSpanWriter(file))
		var workers sync.WaitGroup
		for worker := range 4 {
			workers.Go(func() {
				for i := range 10 {
					file.failWith([]error{nil, &fs.PathError{Op: "write", Err: syscall.ENOSPC}}[(worker+i)%2])
					serve(engine, 5)
					tel.Dropped("lost_event", 1)
					_ = tel.Flush(t.Context())
					time.Sleep(time.Duration(worker) * 300 * time.Millisecond)
				}
				file.failWith(nil)
			})
		}
		workers.Wait()
		if err := tel.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
		file.want(t, 200, map[spans.LossReason]int64{spans.LossLostEvent: 40})
	})
}

// A slowClient takes 100 ms for each export, and refuses the first few.
type slowClient struct {
	lateClient
	refusals int64
	exports  atomic.Int64
}

func (c *slowClient) UploadTraces(context.Context, []*tracepb.ResourceSpans) error {
	time.Sleep(100 * time.Millisecond)
	if c.exports.Add(1) <= c.refusals {
		return errors.New("refused")
	}
	return nil
}

func TestFlushWaitsForTheBatchesBehindOneThatIsRefused(t *testing.T) {
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "2")
	synctest.Test(t, func(t *testing.T) {
		tel, engine := start(t, withClient(t, &slowClient{refusals: 1}))
		serve(engine, 5)
		if err := tel.Flush(t.Context()); err == nil {
			t.Error("the refusal is not reported")
		}
		rig.Read(t, tel).Want(t, rig.Samples{"otelllm_sdk_spans_total{exporter=otlp,result=exported}": 8})
	})
}

func TestMarksOfLossDoNotCrowdOutTheSpansOfASlowReceiver(t *testing.T) {
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "2")
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "20")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "")
	synctest.Test(t, func(t *testing.T) {
		tel, engine := start(t, withClient(t, new(slowClient)))
		for range 500 {
			serve(engine, 1)
			time.Sleep(20 * time.Millisecond)
		}
		// There was time for 100 exports, of which 10 may be marks.
		if got := rig.Read(t, tel)["otelllm_sdk_spans_total{exporter=otlp,result=exported}"]; got < 2*88 || got > 2*95 {
			t.Errorf("%v spans were exported, want about 180", got)
		}
	})
}
