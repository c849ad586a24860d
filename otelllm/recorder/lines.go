package recorder

import (
	"encoding/binary"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/internal/text/jsonappend"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	lineBytes = 128 << 10
	// writeTimeout is how long a reader may take over one line.
	writeTimeout = time.Minute
	// stepsInTrace is about as many as a window of exported steps has.
	stepsInTrace = 256
)

// A lineWriter writes records as lines of OTLP JSON. It does so by hand because
// the libraries that could would add the Collector or protobuf to an engine's build.
type lineWriter struct {
	to http.ResponseWriter
	// resource goes on each line that is begun.
	resource []attribute.KeyValue
	// err is the first error in writing, after which nothing more is written.
	err error

	jsonappend.Writer
	attrs [128]attribute.KeyValue
}

// write takes a record's number in the ring, of which it makes the id of a span that was not
// exported. So each reading gives a record the same id, and whoever joins two counts it once.
func (l *lineWriter) write(record spans.Record, number uint64) {
	_, start, end := spans.Extent(record)
	switch r := record.(type) {
	case *spans.Request:
		if r.Ended.IsZero() {
			end = start.Add(r.Budget.Total())
		}
		r.Weight = 1
		l.beginSpan(semconv.SpanRequest, spanRef(r.Export, r.Engine.Run, number, number), start, end, r.AppendAttributes(l.attrs[:0]))
		for event := range r.Events(l.attrs[:0]) {
			l.event(event)
		}
	case *spans.Step:
		r.Weight = 1
		l.beginSpan(semconv.SpanStep, spanRef(r.Export, r.Engine.Run, uint64(r.Number/stepsInTrace), number), start, end, r.AppendAttributes(l.attrs[:0]))
		if r.CacheReset {
			l.event(spans.Event{Name: semconv.EventCacheReset, Time: start})
		}
	case *spans.Loss:
		l.beginSpan(semconv.SpanLoss, spanRef(spans.Export{}, string(r.Reason), number, number), start, end, r.AppendAttributes(l.attrs[:0]))
	}
	l.endSpan()
}

// writeEngine gives a scheduler span a line of its own, whose resource says how the engine is.
func (l *lineWriter) writeEngine(engine *spans.Engine, status *recorderwire.Status) {
	l.beginLine(status.Attributes()...)
	l.beginSpan(semconv.SpanScheduler, spanRef(spans.Export{}, engine.Run, rand.Uint64(), rand.Uint64()), status.Now, status.Now, engine.AppendAttributes(nil))
	l.endSpan()
	l.endLine()
}

// spanRef returns a record's ids, and makes those that it lacks from its engine's run and
// the two numbers. A span that was not exported always gets a new span id, because
// the one that it has may be its caller's, which other requests share.
func spanRef(export spans.Export, run string, trace, span uint64) spans.Ref {
	hash, ref := fnv.New64a(), export.Span
	_, _ = hash.Write([]byte(run)) // It cannot fail.
	if !ref.TraceID.IsValid() {
		binary.BigEndian.PutUint64(ref.TraceID[:8], hash.Sum64())
		binary.BigEndian.PutUint64(ref.TraceID[8:], trace)
	}
	if !export.Exported {
		binary.BigEndian.PutUint64(ref.SpanID[:], hash.Sum64()^span)
	}
	return ref
}

func (l *lineWriter) beginLine(more ...attribute.KeyValue) {
	l.endLine()
	l.Raw(`{"resourceSpans":[{"resource":{`)
	l.attributes(append(more, l.resource...))
	l.Raw(`},"scopeSpans":[{"scope":{"name":"` + semconv.ScopeName + `"},"spans":[`)
}

func (l *lineWriter) endLine() {
	if len(l.Bytes) > 0 && l.err == nil {
		l.Raw("]}]}]}\n")
		_ = http.NewResponseController(l.to).SetWriteDeadline(time.Now().Add(writeTimeout)) // Not every writer has deadlines.
		_, l.err = l.to.Write(l.Bytes)
	}
	l.Bytes = l.Bytes[:0]
}

// beginSpan leaves the span's list of events open.
func (l *lineWriter) beginSpan(name string, ref spans.Ref, start, end time.Time, attrs []attribute.KeyValue) {
	if len(l.Bytes) == 0 || len(l.Bytes) >= lineBytes {
		l.beginLine()
	}
	l.Item()
	l.ID("traceId", ref.TraceID[:])
	l.ID("spanId", ref.SpanID[:])
	l.Text("name", name)
	l.Int("startTimeUnixNano", start.UnixNano())
	l.Int("endTimeUnixNano", end.UnixNano())
	l.attributes(attrs)
	l.Member("events", "[")
}

func (l *lineWriter) endSpan() { l.Raw("]}") }

func (l *lineWriter) event(e spans.Event) {
	l.Item()
	l.Text("name", e.Name)
	l.Int("timeUnixNano", e.Time.UnixNano())
	l.attributes(e.Attributes)
	l.Raw("}")
}

func (l *lineWriter) attributes(attrs []attribute.KeyValue) {
	jsonappend.List(&l.Writer, "attributes", attrs, func(kv attribute.KeyValue) {
		l.Text("key", string(kv.Key))
		l.Object("value", func() { l.value(kv.Value) })
	})
}

func (l *lineWriter) value(v attribute.Value) {
	switch v.Type() {
	case attribute.STRING:
		l.Text("stringValue", v.AsString())
	case attribute.BOOL:
		l.Member("boolValue", strconv.FormatBool(v.AsBool()))
	case attribute.INT64:
		l.Int("intValue", v.AsInt64())
	case attribute.FLOAT64:
		l.Float("doubleValue", v.AsFloat64())
	default:
		// Only one of the three has items.
		l.Object("arrayValue", func() {
			jsonappend.List(&l.Writer, "values", v.AsStringSlice(), func(s string) { l.Text("stringValue", s) })
			jsonappend.List(&l.Writer, "values", v.AsInt64Slice(), func(n int64) { l.Int("intValue", n) })
			jsonappend.List(&l.Writer, "values", v.AsFloat64Slice(), func(x float64) { l.Float("doubleValue", x) })
		})
	}
}
