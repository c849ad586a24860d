package recorder

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"math/bits"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A packer moves fields to bytes, and back. The bytes never leave the process, so they
// have no names and need no checks. The fields are sorted by type, since a loop over
// each type is several times as fast as a switch for each field.
type packer struct {
	flags   []*bool
	counts  []*int
	numbers []*int64
	ratios  []*float64
	texts   []*string
	times   []*time.Time
	ids     [][]byte
	lists   []packedList
}

type packedList struct {
	spans.Items
	item *packer
}

func newPacker(fields []spans.Field) *packer {
	p := new(packer)
	for _, f := range fields {
		if f.Column == "" {
			continue // It is only an attribute.
		}
		if f.Known != nil {
			p.flags = append(p.flags, f.Known)
		}
		switch value := f.Value.(type) {
		case *bool:
			p.flags = append(p.flags, value)
		case *int:
			p.counts = append(p.counts, value)
		case *int64:
			p.numbers = append(p.numbers, value)
		case *time.Duration:
			p.numbers = append(p.numbers, (*int64)(value))
		case *float64:
			p.ratios = append(p.ratios, value)
		case *string:
			p.texts = append(p.texts, value)
		case *time.Time:
			p.times = append(p.times, value)
		case []byte:
			p.ids = append(p.ids, value)
		case *spans.List:
			p.lists = append(p.lists, packedList{value.Items, newPacker(value.Fields)})
		}
	}
	return p
}

func (p *packer) pack(data []byte) []byte {
	for i, flag := range p.flags {
		if i%8 == 0 {
			data = append(data, 0)
		}
		if *flag {
			data[len(data)-1] |= 1 << (i % 8)
		}
	}
	for _, n := range p.counts {
		data = binary.AppendUvarint(data, uint64(*n))
	}
	for _, n := range p.numbers {
		data = binary.AppendUvarint(data, uint64(*n))
	}
	for _, ratio := range p.ratios {
		data = binary.AppendUvarint(data, bits.ReverseBytes64(math.Float64bits(*ratio))) // A round number is short so.
	}
	for _, t := range p.times {
		data = binary.LittleEndian.AppendUint64(data, uint64(t.UnixNano()))
	}
	for _, text := range p.texts {
		data = packBytes(data, *text)
	}
	for _, id := range p.ids {
		data = packBytes(data, bytes.TrimRight(id, "\x00"))
	}
	for _, list := range p.lists {
		n := list.Len()
		data = binary.AppendUvarint(data, uint64(n))
		for i := range n {
			list.Load(i)
			data = list.item.pack(data)
		}
	}
	return data
}

func packBytes[T string | []byte](data []byte, text T) []byte {
	if len(text) == 0 {
		return append(data, 0)
	}
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// packed is the bytes that are yet to be unpacked.
type packed []byte

func (d *packed) take(n int) (taken []byte) {
	taken, *d = (*d)[:n], (*d)[n:]
	return taken
}

func (d *packed) number() uint64 {
	v, size := binary.Uvarint(*d)
	d.take(size)
	return v
}

func (p *packer) unpack(data *packed) {
	set := data.take((len(p.flags) + 7) / 8)
	for i, flag := range p.flags {
		*flag = set[i/8]>>(i%8)&1 == 1
	}
	for _, n := range p.counts {
		*n = int(data.number())
	}
	for _, n := range p.numbers {
		*n = int64(data.number())
	}
	for _, ratio := range p.ratios {
		*ratio = math.Float64frombits(bits.ReverseBytes64(data.number()))
	}
	for _, t := range p.times {
		*t = time.Unix(0, int64(binary.LittleEndian.Uint64(data.take(8))))
	}
	for _, text := range p.texts {
		*text = string(data.take(int(data.number())))
	}
	for _, id := range p.ids {
		copy(id, data.take(int(data.number())))
	}
	for _, list := range p.lists {
		list.Resize(int(data.number()))
		for i := range list.Len() {
			list.Load(i)
			list.item.unpack(data)
			list.Store(i)
		}
	}
}

// Each record begins with its kind.
const (
	kindEngine byte = iota
	kindRequest
	kindStep
)

// A codec packs or unpacks records of each kind. Their engine is a record of its own.
type codec struct {
	rows    [kindStep + 1]*spans.Row
	packers [kindStep + 1]*packer
}

func newCodec() *codec {
	c := &codec{rows: [...]*spans.Row{
		kindEngine: spans.NewRow(new(spans.Engine)), kindRequest: spans.NewRow(new(spans.Request)), kindStep: spans.NewRow(new(spans.Step)),
	}}
	c.packers = [...]*packer{
		kindEngine: newPacker(c.rows[kindEngine].Engine), kindRequest: newPacker(c.rows[kindRequest].Fields), kindStep: newPacker(c.rows[kindStep].Fields),
	}
	return c
}

func (c *codec) pack(data []byte, kind byte, record spans.Record) []byte {
	c.rows[kind].Load(record)
	return c.packers[kind].pack(append(data, kind))
}

// records yields each request and step of a batch, with how many bytes follow it. Batches
// must come in the order of their ring. A record is valid until the next one.
func (c *codec) records(batch packed) iter.Seq2[spans.Record, int] {
	return func(yield func(spans.Record, int) bool) {
		for more := true; more && len(batch) > 0; {
			kind := batch.take(1)[0]
			c.rows[kind].Reset()
			c.packers[kind].unpack(&batch)
			engine := c.rows[kindEngine].Record().(*spans.Engine)
			switch record := c.rows[kind].Record().(type) {
			case *spans.Request:
				record.Engine = engine
				more = yield(record, len(batch))
			case *spans.Step:
				record.Engine = engine
				more = yield(record, len(batch))
			}
		}
	}
}
