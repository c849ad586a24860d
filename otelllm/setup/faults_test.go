package setup_test

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func TestMain(m *testing.M) {
	// The tests must reach only the receivers that they start.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			if err := os.Unsetenv(name); err != nil {
				log.Fatal(err)
			}
		}
	}
	// Nor may a slow machine cut a batch short, or give up on an export.
	if err := errors.Join(os.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000"), os.Setenv("OTEL_BSP_EXPORT_TIMEOUT", "3600000")); err != nil {
		log.Fatal(err)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	goleak.VerifyTestMain(m)
}

func start(t *testing.T, opts ...setup.Option) (*setup.Telemetry, *otelllm.Engine) {
	t.Helper()
	tel, err := setup.New(t.Context(), opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tel.Shutdown(t.Context()) })
	return tel, tel.Engine(otelllm.EngineInfo{Model: "m"})
}

// serve finishes n requests, of two spans each.
func serve(engine *otelllm.Engine, n int) {
	for range n {
		_, r := engine.StartRequest(context.Background(), otelllm.RequestInfo{PromptTokens: 10})
		r.Output(1)
		r.Finish(otelllm.Stop)
		r.End()
	}
}

func spanCounts(produced, exported, queueFull, failed float64) rig.Samples {
	return rig.Samples{
		"otelllm_sdk_spans_produced_total{exporter=otlp}":             produced,
		"otelllm_sdk_spans_total{exporter=otlp,result=exported}":      exported,
		"otelllm_sdk_spans_total{exporter=otlp,result=queue_full}":    queueFull,
		"otelllm_sdk_spans_total{exporter=otlp,result=export_failed}": failed,
	}
}

func exact(requests float64) rig.Samples {
	return rig.Samples{"otelllm_requests_total{outcome=stop}": requests, "vllm:time_to_first_token_seconds_count": requests}
}

func TestStalledReceiverCostsSpansAndNothingElse(t *testing.T) {
	recovered := make(chan struct{})
	receiver := startReceiver(t, func(context.Context) (int, error) { <-recovered; return 0, nil })
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "2048")
	tel, engine := start(t)

	// If any call waited for the receiver, this would never return.
	serve(engine, 2500)
	rig.Read(t, tel).Want(t, exact(2500))
	close(recovered)
	if err := tel.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
	rig.Read(t, tel).Want(t, spanCounts(5000, 2560, 2440, 0))
	if got := receiver.received(); got != 2048+512 {
		t.Errorf("the receiver got %d spans, want a queue of 2048 and a batch of 512", got)
	}
	if got := receiver.losses["queue_full"]; got != 2440 {
		t.Errorf("the receiver was told of %d spans that were dropped, want 2440", got)
	}
}

func TestEverySpanIsAccountedFor(t *testing.T) {
	for _, c := range []struct {
		name             string
		before           func(context.Context) (int, error)
		down             bool
		exported, failed float64
	}{
		{name: "down", down: true, failed: 200},
		{name: "hung", before: func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() }, failed: 200},
		{name: "refusing", before: func(context.Context) (int, error) { return 0, status.Error(codes.PermissionDenied, "no") }, failed: 200},
		{name: "rejecting some", before: func(context.Context) (int, error) { return 7, nil }, exported: 193, failed: 7},
	} {
		t.Run(c.name, func(t *testing.T) {
			receiver := startReceiver(t, c.before)
			if c.down {
				receiver.server.Stop()
			}
			if c.exported == 0 {
				t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "100")
			}
			tel, engine := start(t)
			serve(engine, 100)
			if err := tel.Shutdown(t.Context()); err != nil {
				t.Error(err)
			}
			samples := rig.Read(t, tel)
			samples.Want(t, exact(100))
			samples.Want(t, spanCounts(200, c.exported, 0, c.failed))
			if told := receiver.losses["export_failed"] + receiver.losses["shutdown_deadline"]; !c.down && told != int64(c.failed) {
				t.Errorf("the receiver was told of %v, want %v spans", receiver.losses, c.failed)
			}
		})
	}
}

func TestAnAbsentReceiverGetsEverythingWhenItIsBack(t *testing.T) {
	receiver := startReceiver(t, nil)
	t.Setenv("OTEL_BSP_EXPORT_TIMEOUT", "1000")
	file := filepath.Join(t.TempDir(), "traces.jsonl")
	tel, engine := start(t, setup.WithTraceFile(file))
	receiver.server.Stop()
	serve(engine, 2000) // enough for some to be compressed
	if err := tel.Flush(t.Context()); err == nil {
		t.Error("a flush to a stopped receiver gave no error")
	}
	rig.Read(t, tel).Want(t, rig.Samples{"otelllm_sdk_spans_total{exporter=file,result=exported}": 4000})
	receiver.start(t)
	// A shutdown alone would give up on a machine so slow that exports time out.
	for tries := 0; tries < 100 && tel.Flush(t.Context()) != nil; tries++ {
		t.Log("not back yet")
	}
	if err := tel.Shutdown(t.Context()); err != nil || receiver.received() < 4000 {
		t.Errorf("the receiver got %d of 4000 spans, and Shutdown said %v", receiver.received(), err)
	}
	rig.Read(t, tel).Want(t, spanCounts(4000, 4000, 0, 0))
}

func TestShutdownKeepsItsDeadlineAndLeavesNoGoroutine(t *testing.T) {
	for _, name := range []string{"expires during the export", "has already expired"} {
		t.Run(name, func(t *testing.T) {
			before := goleak.IgnoreCurrent()
			ctx, expire := context.WithCancel(t.Context())
			defer expire()
			var once sync.Once
			receiver := startReceiver(t, func(ctx context.Context) (int, error) {
				once.Do(expire)
				<-ctx.Done()
				return 0, ctx.Err()
			})
			t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
			tel, engine := start(t)
			serve(engine, 100)
			if name == "has already expired" {
				expire()
			}
			if err := tel.Shutdown(ctx); !errors.Is(err, context.Canceled) {
				t.Errorf("Shutdown returned %v, want the context's error", err)
			}
			rig.Read(t, tel).Want(t, spanCounts(200, 0, 0, 200))
			receiver.server.Stop()
			goleak.VerifyNone(t, before)
		})
	}
}

func TestLargeSpansAreSplitToFitAMessage(t *testing.T) {
	receiver := startReceiver(t, nil)
	tel, _ := start(t)
	weight := trace.WithAttributes(attribute.String("note", strings.Repeat("x", 12<<10)), attribute.Int64Slice("list", make([]int64, 10)))
	for range 512 {
		_, span := tel.TracerProvider().Tracer("test").Start(t.Context(), "step", weight)
		span.End()
	}
	if err := tel.Shutdown(t.Context()); err != nil || receiver.received() != 512 {
		t.Errorf("the receiver got %d of 512 spans, and Shutdown said %v", receiver.received(), err)
	}
}

func TestOfflineLosesNothingOrSaysSo(t *testing.T) {
	receiver := startReceiver(t, nil)
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "8")
	tel, engine := start(t, setup.WithOffline())
	serve(engine, 1000)
	if err := tel.Shutdown(t.Context()); err != nil || receiver.received() != 2000 {
		t.Errorf("the receiver got %d of 2000 spans, and Shutdown said %v", receiver.received(), err)
	}

	receiver.server.Stop()
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "100")
	tel, engine = start(t, setup.WithOffline())
	serve(engine, 1000)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := tel.Shutdown(ctx); err == nil || ctx.Err() != nil {
		t.Errorf("with the receiver down, Shutdown returned %v", err)
	}
}
