// Package jsonappend appends the pieces of OTLP's JSON to a buffer.
package jsonappend

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// A Writer adds members to the object that is open. Their names need no escapes.
type Writer struct{ Bytes []byte }

// Raw appends text as it is, such as the brackets that close what is open.
func (w *Writer) Raw(text string) { w.Bytes = append(w.Bytes, text...) }

// Item begins an object in the list that is open.
func (w *Writer) Item() { w.Bytes = append(w.comma(), '{') }

// Member begins one, with the text that opens its value or is all of it.
func (w *Writer) Member(name, text string) {
	w.Bytes = append(append(append(append(w.comma(), '"'), name...), `":`...), text...)
}

func (w *Writer) comma() []byte {
	if last := w.Bytes[len(w.Bytes)-1]; last == '{' || last == '[' {
		return w.Bytes
	}
	return append(w.Bytes, ',')
}

// Text adds a string.
func (w *Writer) Text(name, s string) {
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(s) // It cannot fail for a string.
		w.Member(name, string(quoted))
		return
	}
	w.Member(name, `"`)
	w.Bytes = append(append(w.Bytes, s...), '"')
}

// ID adds an id in hex, unless it is empty.
func (w *Writer) ID(name string, id []byte) {
	if len(id) > 0 {
		w.Member(name, `"`)
		w.Bytes = append(hex.AppendEncode(w.Bytes, id), '"')
	}
}

// Int quotes the number, as OTLP does all that have 64 bits.
func (w *Writer) Int(name string, n int64) {
	w.Member(name, `"`)
	w.Bytes = append(strconv.AppendInt(w.Bytes, n, 10), '"')
}

// Float writes as the Collector does, and spells out what JSON has no number for.
func (w *Writer) Float(name string, x float64) {
	if size := math.Abs(x); size == 0 || size >= 1e-6 && size < 1e21 {
		w.Member(name, "")
		w.Bytes = strconv.AppendFloat(w.Bytes, x, 'f', -1, 64)
	} else if exponential, err := json.Marshal(x); err == nil {
		w.Member(name, string(exponential))
	} else {
		w.Text(name, strings.NewReplacer("+", "", "Inf", "Infinity").Replace(strconv.FormatFloat(x, 'g', -1, 64)))
	}
}

// Object adds one, whose members a function adds.
func (w *Writer) Object(name string, members func()) {
	w.Member(name, "{")
	members()
	w.Raw("}")
}

// List adds a list of objects, unless it is empty.
func List[T any](w *Writer, name string, items []T, members func(T)) {
	if len(items) == 0 {
		return
	}
	w.Member(name, "[")
	for _, item := range items {
		w.Item()
		members(item)
		w.Raw("}")
	}
	w.Raw("]")
}
