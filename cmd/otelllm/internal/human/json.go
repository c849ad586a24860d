package human

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"
	"unicode/utf16"
)

// An Object is a JSON object that keeps its order. Each pair is a plain name and a value.
// A duration is written in seconds, and what JSON cannot hold, such as NaN, as null.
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
	_, err := w.Write(append(appendJSON(nil, o), '\n'))
	return err
}

func appendJSON(line []byte, value any) []byte {
	switch v := value.(type) {
	case Object:
		line = append(line, '{')
		for _, field := range v {
			if field[1] != (omitted{}) {
				line = fmt.Appendf(line, `"%s":`, field[0])
				line = append(appendJSON(line, field[1]), ',')
			}
		}
		return append(bytes.TrimSuffix(line, []byte{','}), '}')
	case []any:
		line = append(line, '[')
		for _, item := range v {
			line = append(appendJSON(line, item), ',')
		}
		return append(bytes.TrimSuffix(line, []byte{','}), ']')
	case time.Duration:
		value = float64(v) / 1e9 // It rounds once, unlike Duration.Seconds, so that 1.1 s is 1.1.
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return append(line, "null"...)
	}
	for _, r := range string(encoded) {
		if strconv.IsPrint(r) {
			line = append(line, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	return line
}

// Finite reports whether v is a number.
func Finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
