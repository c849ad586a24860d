package pdataspan

import (
	"encoding/binary"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/otel/attribute"
)

// readers has, for each attribute that metrics need, what puts it in the record.
type readers map[attribute.Key]func(*Decoder, attr)

// An index is readers in a hash table of our own. With a switch or a map, hashing
// and comparing the names was a third of the connector's time. It must stay well
// short of full.
type index [256]struct {
	name words
	key  attribute.Key
	read func(*Decoder, attr)
}

func newIndex(all ...readers) *index {
	x := new(index)
	for _, some := range all {
		for key, read := range some {
			name := wordsOf(string(key))
			slot := name.hash()
			for x[slot].read != nil {
				slot++
			}
			x[slot].name, x[slot].key, x[slot].read = name, key, read
		}
	}
	return x
}

// read hands each attribute to its reader, if it has one.
func (x *index) read(d *Decoder, attributes pcommon.Map) {
	for key, value := range attributes.All() {
		if len(key) < wordSize {
			continue // none of ours is so short
		}
		name := wordsOf(key)
		for slot := name.hash(); x[slot].read != nil; slot++ {
			e := &x[slot]
			if e.name.equal(name) && len(e.key) == len(key) && (len(key) <= 4*wordSize || string(e.key) == key) {
				e.read(d, attr{e.key, value})
				break
			}
		}
	}
}

const wordSize = 8

// words are the first two and the last two of a name, and so all of a short one.
type words struct{ a, b, c, d uint64 }

func wordsOf(name string) words {
	last := len(name) - wordSize
	return words{word(name), word(name[min(wordSize, last):]), word(name[max(last-wordSize, 0):]), word(name[last:])}
}

func word(s string) uint64 { return binary.LittleEndian.Uint64([]byte(s[:wordSize])) }

// equal is ==, which the compiler would make a call of.
func (w words) equal(v words) bool { return (w.a^v.a)|(w.b^v.b)|(w.c^v.c)|(w.d^v.d) == 0 }

func (w words) hash() uint8 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return uint8((w.b + 3*w.c + 5*w.d) * goldenRatio >> 56)
}
