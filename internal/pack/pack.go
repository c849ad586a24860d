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
	// Count is that of its requests and steps.
	Count int
	// engine is that of the last record.
	engine *spans.Engine
}

// Append packs a request or a step.
func (b *Buffer) Append(record spans.Record) {
	if engine, _, _ := spans.Extent(record); engine != b.engine {
		b.Bytes, b.engine = Append(b.Bytes, engine), engine
	}
	b.Bytes = Append(b.Bytes, record)
	b.Count++
}

// Records yields each request and step. A record is valid until the next one.
func Records(data []byte) iter.Seq[spans.Record] {
	return func(yield func(spans.Record) bool) {
		engine := new(spans.Engine)
		request, step := &spans.Request{Engine: engine}, &spans.Step{Engine: engine}
		for rest, more := packed(data), true; more && len(rest) > 0; {
			switch rest.take(1)[0] {
			case kindEngine:
				engineLayout.unpack(&rest, unsafe.Pointer(engine))
			case kindRequest:
				requestLayout.unpack(&rest, unsafe.Pointer(request))
				more = yield(request)
			case kindStep:
				stepLayout.unpack(&rest, unsafe.Pointer(step))
				more = yield(step)
			}
		}
	}
}
