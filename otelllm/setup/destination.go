package setup

import (
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"fmt"
	"io"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/otelllm/otelllm-go/internal/otlpjson"
	"github.com/otelllm/otelllm-go/internal/rotate"
	"github.com/otelllm/otelllm-go/otelllm/internal/export"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// maxMessageBytes leaves a margin under the 4 MiB that gRPC receivers take by default.
const maxMessageBytes = 3 << 20

// A destination is where a queue's spans go.
type destination struct {
	name string
	// One of these is set. export takes the spans as they are, and upload as OTLP's
	// messages, which can wait in a twentieth of the room.
	export func(context.Context, []sdktrace.ReadOnlySpan) error
	upload func(context.Context, []*tracepb.ResourceSpans) error
	stop   func(context.Context) error
	// hint follows the error of an export.
	hint string
}

// linesTo writes each message as one line, in one call. Its stop closes a rotating file.
func linesTo(w io.Writer) destination {
	to := destination{name: "file", stop: func(context.Context) error { return nil }}
	if file, ok := w.(*rotate.File); ok {
		to.stop = file.Close
	}
	var line []byte
	to.upload = func(_ context.Context, batch []*tracepb.ResourceSpans) error {
		line = otlpjson.AppendLine(line[:0], batch)
		_, err := w.Write(line)
		return err
	}
	return to
}

// A message is one export, which may be sent again.
type message struct {
	spans int
	bytes int64
	send  func(context.Context) error
}

// pack turns spans, which hold that much memory, into messages.
func (d *destination) pack(part []sdktrace.ReadOnlySpan, size int64, compress bool) []message {
	switch {
	case len(part) == 0:
		return nil
	case d.export != nil:
		return []message{{len(part), size, func(ctx context.Context) error { return d.export(ctx, part) }}}
	}
	var converted converter
	_ = otlptrace.NewUnstarted(&converted).ExportSpans(context.Background(), part) // a converter never fails
	data := &converted.data
	if half := len(part) / 2; half > 0 && proto.Size(data) > maxMessageBytes {
		return append(d.pack(part[:half], size/2, compress), d.pack(part[half:], size/2, compress)...)
	}
	if !compress {
		return []message{{len(part), size, func(ctx context.Context) error { return d.upload(ctx, data.ResourceSpans) }}}
	}
	compressed, deflateErr := deflate(data)
	return []message{{len(part), int64(len(compressed)), func(ctx context.Context) error {
		var data tracepb.TracesData
		wire, err := io.ReadAll(flate.NewReader(bytes.NewReader(compressed)))
		if err := errors.Join(deflateErr, err, proto.Unmarshal(wire, &data)); err != nil {
			return err
		}
		return d.upload(ctx, data.ResourceSpans)
	}}}
}

func deflate(data *tracepb.TracesData) ([]byte, error) {
	wire, marshalErr := proto.Marshal(data)
	var out bytes.Buffer
	compressor, _ := flate.NewWriter(&out, flate.BestSpeed) // which is a valid level
	_, err := compressor.Write(wire)
	err = errors.Join(marshalErr, err, compressor.Close())
	return bytes.Clone(out.Bytes()), err
}

// A converter stands where the OTLP exporter expects a connection, and keeps its message.
// Without a start, the exporter calls nothing else.
type converter struct {
	otlptrace.Client
	data tracepb.TracesData
}

func (c *converter) UploadTraces(_ context.Context, converted []*tracepb.ResourceSpans) error {
	c.data.ResourceSpans = converted
	return nil
}

// safely calls a user's code, whose panic must not end the engine's process. The
// panic is counted as the engine counts a sink's, and becomes the error.
func safely(ctx context.Context, counter spans.Watcher, call func(context.Context) error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			counter.Fault(spans.Fault{Misuse: true, Reason: "sink_panic", Count: 1})
			err = fmt.Errorf("otelllm: recovered from a panic: %v", value)
		}
	}()
	return call(ctx)
}

// markSpan makes a loss's span without a tracer, which would give it to every destination.
func markSpan(loss *spans.Loss, res *resource.Resource) sdktrace.ReadOnlySpan {
	traceID, spanID := export.IDs{}.NewIDs(context.Background())
	return tracetest.SpanStub{
		Name: semconv.SpanLoss, SpanKind: trace.SpanKindInternal, StartTime: loss.Start, EndTime: loss.End,
		SpanContext: trace.NewSpanContext(trace.SpanContextConfig{TraceID: traceID, SpanID: spanID, TraceFlags: trace.FlagsSampled}),
		Attributes:  loss.AppendAttributes(nil),
		Resource:    res, InstrumentationScope: instrumentation.Scope{Name: semconv.ScopeName},
	}.Snapshot()
}

// heapSize estimates the memory that a span holds. It leaves out the items of lists,
// which cannot be counted without a copy.
func heapSize(s sdktrace.ReadOnlySpan) int64 {
	const spanBytes, eventBytes, linkBytes = 600, 80, 100
	size := spanBytes + attributesSize(s.Attributes()) + linkBytes*len(s.Links())
	for _, event := range s.Events() {
		size += eventBytes + attributesSize(event.Attributes)
	}
	return int64(size)
}

func attributesSize(attrs []attribute.KeyValue) int {
	const attributeBytes = 72
	size := attributeBytes * len(attrs)
	for i := range attrs {
		if attrs[i].Value.Type() == attribute.STRING {
			size += len(attrs[i].Value.AsString())
		}
	}
	return size
}
