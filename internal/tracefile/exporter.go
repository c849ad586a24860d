// Package tracefile writes and reads files of OTLP JSON, one export request a
// line, which is what the Collector's file exporter writes. It also reads traces
// as the APIs of Jaeger and Tempo give them.
package tracefile

import (
	"context"
	"io"
	"sync"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/otelllm/otelllm-go/internal/otlpjson"
)

// NewExporter returns an exporter that writes each batch of spans to w as one
// line, in one call. It does not close w.
func NewExporter(w io.Writer) sdktrace.SpanExporter {
	return otlptrace.NewUnstarted(NewClient(w))
}

// NewClient is [NewExporter] for spans that are already in OTLP's form.
func NewClient(w io.Writer) otlptrace.Client { return &client{w: w} }

// client stands where otlptrace expects a connection.
type client struct {
	mu   sync.Mutex
	w    io.Writer
	line []byte
}

func (*client) Start(context.Context) error { return nil }
func (*client) Stop(context.Context) error  { return nil }

func (c *client) UploadTraces(_ context.Context, batch []*tracepb.ResourceSpans) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.line = otlpjson.AppendLine(c.line[:0], batch)
	_, err := c.w.Write(c.line)
	return err
}
