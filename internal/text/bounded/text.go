// Package bounded makes strings from clients safe to keep.
package bounded

import (
	"strings"
	"unicode/utf8"
)

// MaxText is the most bytes kept of an id, name or label value.
const MaxText = 256

// Text cuts s to [MaxText] bytes of valid UTF-8. One invalid string would make
// protobuf refuse a whole batch of spans, and Prometheus a whole scrape.
func Text(s string) string {
	if len(s) <= MaxText && utf8.ValidString(s) {
		return s
	}
	s = strings.ToValidUTF8(s[:min(len(s), MaxText+utf8.UTFMax)], "?")
	// The clone lets go of the long original.
	return strings.Clone(strings.ToValidUTF8(s[:min(len(s), MaxText)], ""))
}
