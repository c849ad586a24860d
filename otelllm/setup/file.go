package setup

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
)

// A traceFile stands where the OTLP exporter expects a connection, and appends
// each batch of spans as one line of OTLP JSON. The command has a faster writer,
// on the Collector's pdata; this one adds no module to an engine's build.
type traceFile struct {
	path string
	file *os.File
}

func newFileExporter(ctx context.Context, path string) (sdktrace.SpanExporter, error) {
	return otlptrace.New(ctx, &traceFile{path: path})
}

func (f *traceFile) Start(context.Context) (err error) {
	if f.path == "-" {
		f.file = os.Stdout
		return nil
	}
	if holdsSomethingElse(f.path) {
		return fmt.Errorf("%s exists and is not a plain trace file, so it is left alone", f.path)
	}
	f.file, err = os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	return err
}

// holdsSomethingElse reports whether path is a file that spans at its end would damage.
func holdsSomethingElse(path string) bool {
	const start = `{"resource`
	// Reading a pipe or a device would take its data away.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, int64(len(start))))
	return !strings.HasPrefix(start, string(head))
}

func (f *traceFile) Stop(context.Context) error {
	if f.file == os.Stdout {
		return nil
	}
	return f.file.Close()
}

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
