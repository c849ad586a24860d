package llmwire

import (
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"
)

const (
	// MaxBody is the size of the largest request, unstreamed reply or single
	// event that is inspected, in bytes after decompression.
	MaxBody = 16 << 20
	// maxChoices is the number of a reply's choices that are told apart.
	maxChoices = 1024
	// maxName is the length in bytes of the longest model name or reply id.
	maxName = 256
	// maxDuration is beyond any real phase, and far from overflowing.
	maxDuration = 30 * 24 * time.Hour

	byteOrderMark = "\ufeff"
)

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
	for range v.ForEach {
		return true
	}
	return false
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
