package recorder

import (
	"encoding/binary"
	"iter"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A packer moves a record's fields to bytes or, when unpacking, back. The bytes
// never leave the process, so they have no names and need no checks.
type packer struct {
	data      []byte
	unpacking bool
	// last is the record's previous time, from which the next one counts.
	last int64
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
	p.data, p.last = append(p.data, kind), 0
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
			p.last = 0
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

// move packs v and returns it, or unpacks a number and returns that.
func (p *packer) move(v uint64) uint64 {
	if p.unpacking {
		v, size := binary.Uvarint(p.data)
		p.take(size)
		return v
	}
	for rest := v; ; rest >>= 7 {
		if rest < 0x80 {
			p.data = append(p.data, byte(rest))
			return v
		}
		p.data = append(p.data, byte(rest)|0x80)
	}
}

// numbers takes many at once, since a call costs more than a small number does.
// Packing never writes to a field, because the record is only lent.
func numbers[N ~int | ~int64](p *packer, fields ...*N) {
	if p.unpacking {
		for _, field := range fields {
			*field = N(p.move(0))
		}
		return
	}
	data := p.data
	for _, field := range fields {
		data = binary.AppendUvarint(data, uint64(*field))
	}
	p.data = data
}

func (p *packer) flags(fields ...*bool) {
	var set uint64
	for i, field := range fields {
		if *field {
			set |= 1 << i
		}
	}
	if set = p.move(set); p.unpacking {
		for i, field := range fields {
			*field = set>>i&1 == 1
		}
	}
}

func (p *packer) ratio(field *float64) {
	// A round number ends in zeros, and leading zeros take no room.
	if v := p.move(bits.ReverseBytes64(math.Float64bits(*field))); p.unpacking {
		*field = math.Float64frombits(bits.ReverseBytes64(v))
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
			if text := p.take(int(p.move(0))); *field != string(text) {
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

// times packs the zero time as 0, and any other as its signed distance from the
// last, with the sign in the lowest bit, plus one.
func (p *packer) times(fields ...*time.Time) {
	for _, field := range fields {
		if !p.unpacking && field.IsZero() {
			p.data = append(p.data, 0)
		} else if !p.unpacking {
			distance := field.UnixNano() - p.last
			p.last += distance
			p.move(uint64(distance<<1^distance>>63) + 1)
		} else if v := p.move(0); v == 0 {
			*field = time.Time{}
		} else {
			p.last += int64((v-1)>>1) ^ -int64((v-1)&1)
			*field = time.Unix(0, p.last)
		}
	}
}

// list moves a list's length, and returns the list for its items to be moved.
func list[T any](p *packer, field *[]T) []T {
	if n := int(p.move(uint64(len(*field)))); p.unpacking {
		*field = slices.Grow((*field)[:0], n)[:n]
	}
	return *field
}
