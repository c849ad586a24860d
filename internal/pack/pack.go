// Package pack turns records into bytes and back, by the table of fields. That is quick
// enough to do under an engine's lock, and the garbage collector need not scan the result.
// The bytes never leave the process, so they have no names and need no checks.
package pack

import (
	"iter"

	"github.com/otelllm/otelllm-go/spans"
)

// Each record begins with its kind.
const (
	kindEngine byte = iota
	kindRequest
	kindStep
	kinds
)

// A Codec packs or unpacks records. It serves one goroutine at a time.
type Codec struct {
	rows    [kinds]*spans.Row
	packers [kinds]*packer
}

// NewCodec returns a codec.
func NewCodec() *Codec {
	engine, request, step := spans.NewRow(new(spans.Engine)), spans.NewRow(new(spans.Request)), spans.NewRow(new(spans.Step))
	return &Codec{
		rows:    [...]*spans.Row{kindEngine: engine, kindRequest: request, kindStep: step},
		packers: [...]*packer{kindEngine: newPacker(engine.Engine), kindRequest: newPacker(request.Fields), kindStep: newPacker(step.Fields)},
	}
}

// Append packs a request, a step, or the engine of those that follow, less its CacheConfig.
func (c *Codec) Append(data []byte, record spans.Record) []byte {
	kind := kindStep
	switch r := record.(type) {
	case *spans.Request:
		kind = kindRequest
	case *spans.Engine:
		bare := *r
		bare.CacheConfig = nil
		c.rows[kindEngine].Load(&bare)
		return c.packers[kindEngine].pack(append(data, kindEngine))
	}
	c.rows[kind].Load(record)
	return c.packers[kind].pack(append(data, kind))
}

// Records yields each request and step, with how many bytes follow it. A record is valid
// until the next one. The latest engine is remembered from one call to the next.
func (c *Codec) Records(data []byte) iter.Seq2[spans.Record, int] {
	return func(yield func(spans.Record, int) bool) {
		for rest, more := packed(data), true; more && len(rest) > 0; {
			kind := rest.take(1)[0]
			c.rows[kind].Reset()
			c.packers[kind].unpack(&rest)
			engine := c.rows[kindEngine].Record().(*spans.Engine)
			switch record := c.rows[kind].Record().(type) {
			case *spans.Request:
				record.Engine = engine
				more = yield(record, len(rest))
			case *spans.Step:
				record.Engine = engine
				more = yield(record, len(rest))
			}
		}
	}
}
