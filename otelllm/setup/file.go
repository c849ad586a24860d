package setup

import (
	"context"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/otelllm/otelllm-go/internal/otlpjson"
	"github.com/otelllm/otelllm-go/internal/rotate"
)

// A traceFile stands where the OTLP exporter expects a connection, and appends
// each batch of spans as one line of OTLP JSON.
type traceFile struct {
	path string
	file *rotate.File
}

func (f *traceFile) Start(context.Context) (err error) {
	f.file, err = rotate.Open(f.path, rotate.Config{Kind: rotate.Traces})
	return err
}

func (f *traceFile) Stop(ctx context.Context) error { return f.file.Close(ctx) }

func (f *traceFile) UploadTraces(_ context.Context, batch []*tracepb.ResourceSpans) error {
	_, err := f.file.Write(otlpjson.AppendLine(nil, batch))
	return err
}
