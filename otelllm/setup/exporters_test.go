package setup_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

// panicky is an exporter, and a sink that can be flushed.
type panicky struct{}

func (panicky) ExportSpans(context.Context, []sdktrace.ReadOnlySpan) error { panic("in export") }
func (panicky) Shutdown(context.Context) error                             { panic("in shutdown") }
func (panicky) Flush(context.Context) error                                { panic("in flush") }
func (panicky) Request(*spans.Request)                                     {}
func (panicky) Step(*spans.Step)                                           {}

func TestPanicOfAnExporterCostsItsSpans(t *testing.T) {
	receiver := startReceiver(t, nil)
	tel, engine := start(t, setup.WithSpanExporter(panicky{}), setup.WithSinks(panicky{}))
	serve(engine, 3)
	if err := tel.Flush(t.Context()); err == nil || !strings.Contains(err.Error(), "in export") || !strings.Contains(err.Error(), "in flush") {
		t.Errorf("Flush returned %v, want both panics", err)
	}
	serve(engine, 2)
	_ = tel.Shutdown(t.Context())
	samples := rig.Read(t, tel)
	samples.Want(t, exact(5))
	samples.Want(t, rig.Samples{
		"otelllm_sdk_spans_total{exporter=custom_0,result=export_failed}": 10,
		"otelllm_sdk_misuse_total{reason=sink_panic}":                     3 + 2 + 1, // the last with the mark of the loss
	})
	if receiver.received() != 10 {
		t.Errorf("the other exporter got %d spans, want 10", receiver.received())
	}
}

// waiting is an exporter that hangs until it is released.
type waiting struct{ released chan struct{} }

func (w waiting) ExportSpans(context.Context, []sdktrace.ReadOnlySpan) error {
	<-w.released
	return nil
}

func (waiting) Shutdown(context.Context) error { return nil }

func TestHungExporterDoesNotHoldUpAnother(t *testing.T) {
	hung := waiting{make(chan struct{})}
	release := sync.OnceFunc(func() { close(hung.released) })
	receiver := startReceiver(t, func(context.Context) (int, error) { release(); return 0, nil })
	tel, engine := start(t, setup.WithSpanExporter(hung))
	defer release()
	serve(engine, 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := tel.Shutdown(ctx); err != nil || receiver.received() != 2 {
		t.Errorf("got %d spans and %v, want 2", receiver.received(), err)
	}
}

func TestNilOptionsAreIgnored(t *testing.T) {
	tel, engine := start(t, nil, setup.WithBridgeOptions(nil), setup.WithEngineOptions(nil), setup.WithSpanExporter(nil),
		setup.WithSinks(nil), setup.WithRegisterer(nil), setup.WithTracerProvider(nil), setup.WithOTLPWrapper(nil))
	serve(engine, 1)
	rig.Read(t, tel).Want(t, exact(1))
}

func TestAFlushAfterEachSpanStaysWithinTheBound(t *testing.T) {
	hung := waiting{make(chan struct{})}
	tel, _ := start(t, setup.WithBackpressure(), setup.WithSpanExporter(hung))
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	for range 6000 {
		_, span := tel.TracerProvider().Tracer("test").Start(t.Context(), "any")
		span.End()
		_ = tel.Flush(impatient)
	}
	if dropped := rig.Read(t, tel)["otelllm_sdk_spans_total{exporter=custom_0,result=queue_full}"]; dropped == 0 {
		t.Error("6,000 batches wait, whose goroutines alone take the queue's room")
	}
	close(hung.released)
}
