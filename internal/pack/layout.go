package pack

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"
)

// A layout says at which offsets a type has what. It comes from the type itself, so a new
// field needs nothing here. To read a record where it lies takes half the time that it
// takes through a [spans.Table].
//
// Pointers and maps are left out, and so a time comes back in UTC.
type layout struct {
	// words hold no pointer. Fields that are smaller share one.
	words []uintptr
	texts []uintptr
	lists []list
}

type list struct {
	offset, itemSize uintptr
	slice            reflect.Type
	item             *layout
}

const wordSize = unsafe.Sizeof(uint(0))

func layOut(t reflect.Type) *layout {
	if uintptr(t.Align()) < wordSize {
		panic("pack: " + t.String() + " is not made of whole words")
	}
	l := new(layout)
	l.add(t, 0)
	l.words = slices.Compact(l.words)
	return l
}

func (l *layout) add(t reflect.Type, offset uintptr) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Map:
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
		panic("pack: cannot pack a " + t.String())
	case reflect.String:
		l.texts = append(l.texts, offset)
	case reflect.Slice:
		l.lists = append(l.lists, list{offset, t.Elem().Size(), t, layOut(t.Elem())})
	case reflect.Struct:
		for field := range t.Fields() {
			l.add(field.Type, offset+field.Offset)
		}
	case reflect.Array:
		for i := range uintptr(t.Len()) {
			l.add(t.Elem(), offset+i*t.Elem().Size())
		}
	default:
		for word := offset - offset%wordSize; word < offset+t.Size(); word += wordSize {
			l.words = append(l.words, word)
		}
	}
}

// Most words are zero, and the rest mostly small. So a word is a header and its low bytes.
// The header has the number of those, and of the zero words before it, which are left out.
const sizeBits, mostSkipped = 3, 1<<5 - 1

func (l *layout) pack(data []byte, value unsafe.Pointer) []byte {
	end := len(data)
	data = slices.Grow(data, 9*len(l.words))
	data = data[:cap(data)]
	// The last word is always there, to end them.
	last, after := len(l.words)-1, 0
	for i, offset := range l.words {
		word := *(*uint)(unsafe.Add(value, offset))
		if word == 0 && i-after < mostSkipped && i < last {
			continue
		}
		more, room := bits.Len(word>>1|1)/8, (*[9]byte)(data[end:])
		room[0] = byte((i-after)<<sizeBits | more)
		binary.LittleEndian.PutUint64(room[1:], uint64(word))
		end, after = end+2+more, i+1
	}
	data = data[:end]
	for _, offset := range l.texts {
		text := *(*string)(unsafe.Add(value, offset))
		if data = binary.AppendUvarint(data, uint64(len(text))); text != "" {
			data = append(data, text...)
		}
	}
	for i := range l.lists {
		list := &l.lists[i]
		items := *(*[]struct{})(unsafe.Add(value, list.offset))
		data = binary.AppendUvarint(data, uint64(len(items)))
		for n := range uintptr(len(items)) {
			data = list.item.pack(data, unsafe.Add(unsafe.Pointer(unsafe.SliceData(items)), n*list.itemSize))
		}
	}
	return data
}

// unpack reuses the value's slices.
func (l *layout) unpack(data *packed, value unsafe.Pointer) {
	for words := l.words; len(words) > 0; {
		header := data.take(1)[0]
		skipped := int(header >> sizeBits)
		for _, offset := range words[:skipped] {
			*(*uint)(unsafe.Add(value, offset)) = 0
		}
		var word [8]byte
		copy(word[:], data.take(1+int(header%(1<<sizeBits))))
		*(*uint)(unsafe.Add(value, words[skipped])) = uint(binary.LittleEndian.Uint64(word[:]))
		words = words[skipped+1:]
	}
	for _, offset := range l.texts {
		// The last record's text is often the same, and then need not be made again.
		text, field := data.take(data.length()), (*string)(unsafe.Add(value, offset))
		if *field != string(text) {
			*field = string(text)
		}
	}
	for _, list := range l.lists {
		items, length := reflect.NewAt(list.slice, unsafe.Add(value, list.offset)).Elem(), data.length()
		items.SetLen(0)
		items.Grow(length)
		items.SetLen(length)
		for n := range uintptr(length) {
			list.item.unpack(data, unsafe.Add(items.UnsafePointer(), n*list.itemSize))
		}
	}
}

// packed is the bytes that are yet to be unpacked.
type packed []byte

func (d *packed) take(n int) (taken []byte) {
	taken, *d = (*d)[:n], (*d)[n:]
	return taken
}

func (d *packed) length() int {
	n, size := binary.Uvarint(*d)
	d.take(size)
	return int(n)
}
