package human

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"
	"unicode/utf16"
)

// An Object is a JSON object that keeps its order. Each pair is a plain name and a value.
// A duration is written in seconds, and a number that is not finite as null.
type Object [][2]any

// Known returns a value if it is known, and otherwise null.
func Known[T any](value T, known bool) any {
	if !known {
		return nil
	}
	return value
}

// OrNull returns a value, or null for the zero value.
func OrNull[T comparable](value T) any { return Known(value, value != *new(T)) }

type omitted struct{}

// Only returns a value that is left out of its [Object] unless a condition holds.
func Only(when bool, value any) any {
	if !when {
		return omitted{}
	}
	return value
}

// IfSet returns a value that is left out of its [Object] if it is the zero value.
func IfSet[T comparable](value T) any { return Only(value != *new(T), value) }

// Each returns a JSON array with a value for each item.
func Each[T, V any](items []T, of func(T) V) []any {
	values := make([]any, len(items))
	for i, item := range items {
		values[i] = of(item)
	}
	return values
}

// WriteLine writes the object as one line. It escapes what JSON allows but a terminal
// may obey, such as the one-character form of the control sequence introducer.
func (o Object) WriteLine(w io.Writer) error {
	var e encoder
	e.value(o)
	if e.err != nil {
		return e.err
	}
	_, err := w.Write(append(e.line, '\n'))
	return err
}

type encoder struct {
	line []byte
	err  error
}

func (e *encoder) value(value any) {
	switch v := value.(type) {
	case Object:
		e.line = append(e.line, '{')
		for _, field := range v {
			if field[1] != (omitted{}) {
				e.line = fmt.Appendf(e.line, `"%s":`, field[0])
				e.value(field[1])
				e.line = append(e.line, ',')
			}
		}
		e.line = append(bytes.TrimSuffix(e.line, []byte{','}), '}')
	case []any:
		e.line = append(e.line, '[')
		for _, item := range v {
			e.value(item)
			e.line = append(e.line, ',')
		}
		e.line = append(bytes.TrimSuffix(e.line, []byte{','}), ']')
	case time.Duration:
		e.plain(float64(v) / 1e9) // It rounds once, unlike Duration.Seconds, so that 1.1 s is 1.1.
	case float64:
		e.plain(Known(v, Finite(v)))
	default:
		e.plain(v)
	}
}

func (e *encoder) plain(value any) {
	encoded, err := json.Marshal(value)
	e.err = cmp.Or(e.err, err)
	for _, r := range string(encoded) {
		if strconv.IsPrint(r) {
			e.line = append(e.line, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			e.line = fmt.Appendf(e.line, `\u%04x`, unit)
		}
	}
}

// Finite reports whether v is a number.
func Finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
