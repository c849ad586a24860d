package setup

import (
	"context"
	"encoding/base64"
	"encoding/hex"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/otelllm/otelllm-go/internal/rotate"
)

// A traceFile stands where the OTLP exporter expects a connection, and appends
// each batch of spans as one line of OTLP JSON. The command has a faster writer,
// on the Collector's pdata; this one adds no module to an engine's build.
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
	for _, resource := range batch {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				printAsHex(&span.TraceId, &span.SpanId, &span.ParentSpanId)
				for _, link := range span.Links {
					printAsHex(&link.TraceId, &link.SpanId)
				}
			}
		}
	}
	line, err := protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(&tracepb.TracesData{ResourceSpans: batch})
	if err != nil {
		return err
	}
	_, err = f.file.Write(append(line, '\n'))
	return err
}

// printAsHex replaces each id with the bytes whose base64 is the id's hex. OTLP
// wants ids in hex, and protojson prints all bytes in base64.
func printAsHex(ids ...*[]byte) {
	for _, id := range ids {
		// An id has 16 or 32 hex digits, which are always valid base64.
		*id, _ = base64.StdEncoding.DecodeString(hex.EncodeToString(*id))
	}
}
