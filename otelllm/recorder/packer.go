package recorder

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A packer moves a record's fields to bytes or, when unpacking, back. The bytes
// never leave the process, so they have no names and need no checks.
type packer struct {
	data      []byte
	unpacking bool
}

// Each record begins with its kind.
const (
	kindEngine byte = iota
	kindRequest
	kindStep
)

func (p *packer) begin(kind byte) *packer {
	p.data = p.data[:0]
	return p.then(kind)
}

func (p *packer) then(kind byte) *packer {
	p.data = append(p.data, kind)
	return p
}

// An unpacker reads batches in the order of their ring.
type unpacker struct {
	engine  spans.Engine
	request spans.Request
	step    spans.Step
}

// records yields each request and step of a batch, with how many bytes follow it.
// A record is valid until the next one.
func (u *unpacker) records(batch []byte) iter.Seq2[spans.Record, int] {
	return func(yield func(spans.Record, int) bool) {
		p := &packer{data: batch, unpacking: true}
		for more := true; more && len(p.data) > 0; {
			switch p.take(1)[0] {
			case kindEngine:
				p.engine(&u.engine)
			case kindRequest:
				p.request(&u.request)
				u.request.Engine = &u.engine
				more = yield(&u.request, len(p.data))
			case kindStep:
				p.step(&u.step)
				u.step.Engine = &u.engine
				more = yield(&u.step, len(p.data))
			}
		}
	}
}

func (p *packer) take(n int) (taken []byte) {
	taken, p.data = p.data[:n], p.data[n:]
	return taken
}

// next unpacks a number.
func (p *packer) next() uint64 {
	v, size := binary.Uvarint(p.data)
	p.take(size)
	return v
}

// numbers moves many fields in one call, since a call costs more than packing a small
// number does. Packing never writes to a field, because the record is only lent.
func numbers[N ~int | ~int64](p *packer, fields ...*N) {
	if p.unpacking {
		for _, field := range fields {
			*field = N(p.next())
		}
		return
	}
	data := p.data
	for _, field := range fields {
		data = binary.AppendUvarint(data, uint64(*field))
	}
	p.data = data
}

// flags takes at most 16.
func (p *packer) flags(fields ...*bool) {
	if p.unpacking {
		set := binary.LittleEndian.Uint16(p.take(2))
		for i, field := range fields {
			*field = set>>i&1 == 1
		}
		return
	}
	var set uint16
	for i, field := range fields {
		if *field {
			set |= 1 << i
		}
	}
	p.data = binary.LittleEndian.AppendUint16(p.data, set)
}

func (p *packer) ratio(field *float64) {
	if p.unpacking {
		*field = math.Float64frombits(binary.LittleEndian.Uint64(p.take(8)))
	} else {
		p.data = binary.LittleEndian.AppendUint64(p.data, math.Float64bits(*field))
	}
}

func (p *packer) bytes(field []byte) {
	if p.unpacking {
		copy(field, p.take(len(field)))
	} else {
		p.data = append(p.data, field...)
	}
}

func (p *packer) texts(fields ...*string) {
	if p.unpacking {
		for _, field := range fields {
			// The last record's text is often the same, and then need not be made again.
			if text := p.take(int(p.next())); *field != string(text) {
				*field = string(text)
			}
		}
		return
	}
	data := p.data
	for _, field := range fields {
		if data = binary.AppendUvarint(data, uint64(len(*field))); *field != "" {
			data = append(data, *field...)
		}
	}
	p.data = data
}

// noTime stands for the zero time, which has no count of nanoseconds since 1970.
const noTime = 1 << 63

func (p *packer) times(fields ...*time.Time) {
	if p.unpacking {
		for _, field := range fields {
			*field = time.Time{}
			if nanos := binary.LittleEndian.Uint64(p.take(8)); nanos != noTime {
				*field = time.Unix(0, int64(nanos))
			}
		}
		return
	}
	data := p.data
	for _, field := range fields {
		nanos := uint64(noTime)
		if !field.IsZero() {
			nanos = uint64(field.UnixNano())
		}
		data = binary.LittleEndian.AppendUint64(data, nanos)
	}
	p.data = data
}

// list moves a list's length, and returns the list for its items to be moved.
func list[T any](p *packer, field *[]T) []T {
	if p.unpacking {
		n := int(p.next())
		*field = slices.Grow((*field)[:0], n)[:n]
	} else {
		p.data = binary.AppendUvarint(p.data, uint64(len(*field)))
	}
	return *field
}
