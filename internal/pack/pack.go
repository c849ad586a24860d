// Package pack turns records into bytes and back. That is quick enough to do under an
// engine's lock, and the garbage collector need not scan the result. The bytes never leave
// the process, so they have no names and need no checks.
package pack

import (
	"iter"
	"reflect"
	"unsafe"

	"github.com/otelllm/otelllm-go/spans"
)

// Each record begins with its kind.
const (
	kindEngine byte = iota
	kindRequest
	kindStep
)

var (
	engineLayout  = layOut(reflect.TypeFor[spans.Engine]())
	requestLayout = layOut(reflect.TypeFor[spans.Request]())
	stepLayout    = layOut(reflect.TypeFor[spans.Step]())
)

// Append packs a request, a step, or the engine of those that follow, less its CacheConfig.
func Append(data []byte, record spans.Record) []byte {
	switch r := record.(type) {
	case *spans.Request:
		return requestLayout.pack(append(data, kindRequest), unsafe.Pointer(r))
	case *spans.Step:
		return stepLayout.pack(append(data, kindStep), unsafe.Pointer(r))
	default:
		return engineLayout.pack(append(data, kindEngine), unsafe.Pointer(r.(*spans.Engine)))
	}
}

// A Buffer is records that can be read alone: it has an engine's record before those of that engine.
type Buffer struct {
	Bytes []byte
	// engine is that of the last record.
	engine *spans.Engine
}

// Append packs a request or a step.
func (b *Buffer) Append(record spans.Record) {
	if engine, _, _ := spans.Extent(record); engine != b.engine {
		b.Bytes, b.engine = Append(b.Bytes, engine), engine
	}
	b.Bytes = Append(b.Bytes, record)
}

// A Reader unpacks records. The zero value is ready.
type Reader struct {
	engine  spans.Engine
	request spans.Request
	step    spans.Step
}

// Records yields each request and step, with how many bytes follow it. A record is valid
// until the next one. The latest engine is remembered from one call to the next.
func (r *Reader) Records(data []byte) iter.Seq2[spans.Record, int] {
	r.request.Engine, r.step.Engine = &r.engine, &r.engine
	return func(yield func(spans.Record, int) bool) {
		for rest, more := packed(data), true; more && len(rest) > 0; {
			switch rest.take(1)[0] {
			case kindEngine:
				engineLayout.unpack(&rest, unsafe.Pointer(&r.engine))
			case kindRequest:
				requestLayout.unpack(&rest, unsafe.Pointer(&r.request))
				more = yield(&r.request, len(rest))
			case kindStep:
				stepLayout.unpack(&rest, unsafe.Pointer(&r.step))
				more = yield(&r.step, len(rest))
			}
		}
	}
}
