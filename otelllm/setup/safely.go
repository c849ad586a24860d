package setup

import (
	"context"
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelllm/otelllm-go/spans"
)

// safely calls a user's code, whose panic must not end the engine's process. The
// panic is counted as the engine counts a sink's, and becomes the error.
func safely(counter spans.Watcher, call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			counter.Fault(spans.Fault{Misuse: true, Reason: "sink_panic", Count: 1})
			err = fmt.Errorf("otelllm: recovered from a panic: %v", value)
		}
	}()
	return call()
}

// A safeExporter is needed because the batch processor calls its exporter on a
// goroutine of its own, where nobody else could recover.
type safeExporter struct {
	exporter sdktrace.SpanExporter
	counter  spans.Watcher
}

func (e safeExporter) ExportSpans(ctx context.Context, batch []sdktrace.ReadOnlySpan) error {
	return safely(e.counter, func() error { return e.exporter.ExportSpans(ctx, batch) })
}

func (e safeExporter) Shutdown(ctx context.Context) error {
	return safely(e.counter, func() error { return e.exporter.Shutdown(ctx) })
}
