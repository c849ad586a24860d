package recorder

import (
	"encoding/binary"
	"encoding/hex"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/recorderwire"
	"github.com/otelllm/otelllm-go/internal/text/jsonappend"
	"github.com/otelllm/otelllm-go/otelllm/internal/tap"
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
	w http.ResponseWriter
	// from and overtaken go on the resource of each line that is begun.
	from      time.Time
	overtaken bool
	// err is the first error in writing, after which nothing more is written.
	err error

	line  []byte
	attrs []attribute.KeyValue
}

// request and step take a record's place in the ring, of which they make the id of a
// span that was not exported. So each reading gives a record the same id, and whoever
// joins two readings counts it once.
func (l *lineWriter) request(r *spans.Request, place uint64) {
	r.Weight = 1
	l.beginSpan(semconv.SpanRequest, spanRef(&r.Export, r.Engine, place, place), r.Arrived, r.Ended, r.AppendAttributes(l.attrs))
	l.endRequest(r)
}

func (l *lineWriter) step(s *spans.Step, place uint64) {
	s.Weight = 1
	ref := spanRef(&s.Export, s.Engine, uint64(s.Number/stepsInTrace), place)
	l.beginSpan(semconv.SpanStep, ref, s.Start, s.End, s.AppendAttributes(l.attrs))
	if s.CacheReset {
		l.event(spans.Event{Name: semconv.EventCacheReset, Time: s.Start})
	}
	l.endSpan()
}

// openRequest gives the span an id of its own, since it is not the one that will end.
func (l *lineWriter) openRequest(r *spans.Request) {
	r.Weight, r.Exported = 1, false
	place := rand.Uint64()
	l.beginSpan(semconv.SpanRequest, spanRef(&r.Export, r.Engine, place, place), r.Arrived, r.Arrived.Add(r.Budget.Total()), r.AppendAttributes(l.attrs))
	l.endRequest(r)
}

// status writes an engine's scheduler span, on a line whose resource says how the engine is.
func (l *lineWriter) status(e *tap.Engine) {
	now := e.Status.Now
	l.endLine()
	l.beginLine(e.Status.Attributes()...)
	place := rand.Uint64()
	l.beginSpan(semconv.SpanScheduler, spanRef(new(spans.Export), e.Info, place, place), now, now, e.Info.AppendAttributes(l.attrs))
	l.endSpan()
	l.endLine()
}

// spanRef returns a record's ids, and makes those that it lacks from its engine's run and
// the two numbers. A span that was not exported always gets a new span id, because
// the one that it has may be its caller's, which other requests share.
func spanRef(export *spans.Export, engine *spans.Engine, trace, span uint64) spans.Ref {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(engine.Run)) // It cannot fail.
	ref, run := export.Span, hash.Sum64()
	if !ref.TraceID.IsValid() {
		binary.BigEndian.PutUint64(ref.TraceID[:8], run)
		binary.BigEndian.PutUint64(ref.TraceID[8:], trace)
	}
	if !export.Exported {
		binary.BigEndian.PutUint64(ref.SpanID[:], run^span)
	}
	return ref
}

func (l *lineWriter) beginLine(resource ...attribute.KeyValue) {
	resource = append(resource, attribute.String("service.name", "otelllm-recorder"))
	if !l.from.IsZero() {
		resource = append(resource, recorderwire.From.Int64(l.from.UnixNano()))
	}
	if l.overtaken {
		resource = append(resource, recorderwire.Overtaken.Bool(true))
	}
	l.line = appendAttributes(append(l.line, `{"resourceSpans":[{"resource":{`...), resource)
	l.line = append(l.line, `},"scopeSpans":[{"scope":{"name":"`+semconv.ScopeName+`"},"spans":[`...)
}

func (l *lineWriter) endLine() {
	if len(l.line) > 0 && l.err == nil {
		_ = http.NewResponseController(l.w).SetWriteDeadline(time.Now().Add(writeTimeout)) // Not every writer has deadlines.
		_, l.err = l.w.Write(jsonappend.Close(l.line, "]}]}]}\n"))
	}
	l.line = l.line[:0]
}

// beginSpan leaves the span's list of events open.
func (l *lineWriter) beginSpan(name string, ref spans.Ref, start, end time.Time, attrs []attribute.KeyValue) {
	if len(l.line) == 0 {
		l.beginLine()
	}
	b := hex.AppendEncode(append(l.line, `{"traceId":"`...), ref.TraceID[:])
	b = hex.AppendEncode(append(b, `","spanId":"`...), ref.SpanID[:])
	b = jsonappend.String(append(b, `","name":`...), name)
	b = jsonappend.Int(append(b, `,"startTimeUnixNano":`...), start.UnixNano())
	b = jsonappend.Int(append(b, `,"endTimeUnixNano":`...), end.UnixNano())
	l.line = append(appendAttributes(append(b, ','), attrs), `,"events":[`...)
}

func (l *lineWriter) event(e spans.Event) {
	b := jsonappend.String(append(l.line, `{"name":`...), e.Name)
	b = jsonappend.Int(append(b, `,"timeUnixNano":`...), e.Time.UnixNano())
	l.line = append(appendAttributes(append(b, ','), e.Attributes), "},"...)
}

func (l *lineWriter) endRequest(r *spans.Request) {
	for event := range r.Events(l.attrs) {
		l.event(event)
	}
	l.endSpan()
}

func (l *lineWriter) endSpan() {
	l.line = jsonappend.Close(l.line, "]},")
	if len(l.line) >= lineBytes {
		l.endLine()
	}
}

func appendAttributes(b []byte, attrs []attribute.KeyValue) []byte {
	b = append(b, `"attributes":[`...)
	for i := range attrs {
		// The keys are ours, and need no escapes.
		b = append(append(append(b, `{"key":"`...), attrs[i].Key...), `","value":`...)
		b = append(appendValue(b, attrs[i].Value), "},"...)
	}
	return jsonappend.Close(b, "]")
}

func appendValue(b []byte, v attribute.Value) []byte {
	switch b = append(b, '{'); v.Type() {
	case attribute.BOOL:
		b = strconv.AppendBool(append(b, `"boolValue":`...), v.AsBool())
	case attribute.INT64:
		b = jsonappend.Int(append(b, `"intValue":`...), v.AsInt64())
	case attribute.FLOAT64:
		b = jsonappend.Float(append(b, `"doubleValue":`...), v.AsFloat64())
	case attribute.INT64SLICE:
		b = appendList(b, v.AsInt64Slice(), attribute.Int64Value)
	case attribute.FLOAT64SLICE:
		b = appendList(b, v.AsFloat64Slice(), attribute.Float64Value)
	case attribute.STRINGSLICE:
		b = appendList(b, v.AsStringSlice(), attribute.StringValue)
	default:
		b = jsonappend.String(append(b, `"stringValue":`...), v.AsString())
	}
	return append(b, '}')
}

func appendList[T any](b []byte, items []T, value func(T) attribute.Value) []byte {
	b = append(b, `"arrayValue":{"values":[`...)
	for _, item := range items {
		b = append(appendValue(b, value(item)), ',')
	}
	return jsonappend.Close(b, "]}")
}
