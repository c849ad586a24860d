package pack

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A packer moves fields to bytes, and back. The fields are sorted by type, since a loop
// over each type is several times as fast as a switch for each field.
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
		data = binary.AppendUvarint(data, bits.ReverseBytes64(math.Float64bits(*ratio))) // This way a round number is short.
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
