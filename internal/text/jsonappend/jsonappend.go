// Package jsonappend appends the pieces of OTLP's JSON to a buffer. Each item of a list
// and each member of an object is followed by a comma, which [Close] takes back.
package jsonappend

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// String appends a quoted string.
func String(b []byte, s string) []byte {
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(s) // It cannot fail for a string.
		return append(b, quoted...)
	}
	return append(append(append(b, '"'), s...), '"')
}

// Int quotes the number, as OTLP does all that have 64 bits.
func Int(b []byte, n int64) []byte {
	return append(strconv.AppendInt(append(b, '"'), n, 10), '"')
}

// Float spells out what JSON has no number for.
func Float(b []byte, x float64) []byte {
	switch {
	case math.IsNaN(x):
		return append(b, `"NaN"`...)
	case math.IsInf(x, 1):
		return append(b, `"Infinity"`...)
	case math.IsInf(x, -1):
		return append(b, `"-Infinity"`...)
	case x != 0 && (math.Abs(x) < 1e-6 || math.Abs(x) >= 1e21):
		exponential, _ := json.Marshal(x) // It cannot fail for a finite number.
		return append(b, exponential...)
	default:
		return strconv.AppendFloat(b, x, 'f', -1, 64)
	}
}

// Close ends a list or an object with the given brackets.
func Close(b []byte, brackets string) []byte {
	if b[len(b)-1] == ',' {
		b = b[:len(b)-1]
	}
	return append(b, brackets...)
}
