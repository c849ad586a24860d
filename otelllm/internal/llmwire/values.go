package llmwire

import (
	"iter"
	"math"
	"strings"
	"time"
	"unicode"
	"unsafe"

	"github.com/tidwall/gjson"
)

const (
	// maxChoices is the number of a reply's choices that are told apart.
	maxChoices = 1024
	// maxName is the length in bytes of the longest model name or reply id.
	maxName = 256
	// maxDuration is beyond any real phase, and far from overflowing.
	maxDuration = 30 * 24 * time.Hour

	byteOrderMark = "\ufeff"
)

// parse does not copy data, which may be many megabytes. Whatever is kept of the
// result must be cloned.
func parse(data []byte) gjson.Result {
	return gjson.Parse(unsafe.String(unsafe.SliceData(data), len(data))) //nolint:gosec // see above
}

// count returns v as a number of things, or 0 if it cannot be one.
func count(v gjson.Result) int {
	if v.Num >= 0 && v.Num <= math.MaxInt32 {
		return int(v.Num)
	}
	return 0
}

// duration returns v units, or 0 if that cannot be a phase's length.
func duration(v gjson.Result, unit time.Duration) time.Duration {
	if d := v.Num * float64(unit); d > 0 && d < float64(maxDuration) {
		return time.Duration(math.Round(d))
	}
	return 0
}

// name returns v if it is fit for a label or an attribute, or else "". It
// returns a copy, since a substring would keep the whole body in memory.
func name(v gjson.Result) string {
	unfit := func(r rune) bool { return r == unicode.ReplacementChar || unicode.IsControl(r) }
	if len(v.Str) > maxName || strings.ContainsFunc(v.Str, unfit) {
		return ""
	}
	return strings.Clone(v.Str)
}

// filled reports whether v is a string, array or object with something in it.
func filled(v gjson.Result) bool {
	if v.Type != gjson.JSON {
		return v.Str != ""
	}
	return inside(v) != "" && inside(v)[0] != ']' && inside(v)[0] != '}'
}

// inside returns what follows the opening of an array or object. Unlike gjson's
// accessors, it does not scan the first member.
func inside(v gjson.Result) string { return strings.TrimLeft(v.Raw[1:], " \t\r\n") }

// firstByte returns that of an array's first element, which tells its type, or else 0.
func firstByte(v gjson.Result) byte {
	if !v.IsArray() || !filled(v) {
		return 0
	}
	return inside(v)[0]
}

// firstFilled returns the first of the object's members that is filled.
func firstFilled(object gjson.Result, keys ...string) gjson.Result {
	for _, key := range keys {
		if v := object.Get(key); filled(v) {
			return v
		}
	}
	return gjson.Result{}
}

// firstNumber returns the first of the object's members that is a number.
func firstNumber(object gjson.Result, keys ...string) gjson.Result {
	for _, key := range keys {
		if v := object.Get(key); v.Type == gjson.Number {
			return v
		}
	}
	return gjson.Result{}
}

// elements gives the first maxChoices elements of an array. An object stands for
// an array of one.
func elements(v gjson.Result) iter.Seq2[int, gjson.Result] {
	return func(yield func(int, gjson.Result) bool) {
		if v.IsObject() {
			yield(0, v)
		} else if v.IsArray() {
			v.ForEach(func(position, element gjson.Result) bool {
				return position.Num < maxChoices && yield(int(position.Num), element)
			})
		}
	}
}

// indexOf returns the index that a choice gives, or else its position.
func indexOf(choice gjson.Result, position int) int {
	if index := choice.Get("index"); index.Type == gjson.Number {
		return count(index)
	}
	return position
}
