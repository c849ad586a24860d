// Package human writes numbers, times and untrusted text for people to read, and lines
// of JSON that are as safe on a terminal.
package human

import (
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

// IsTerminal reports whether a person is reading what is written to w.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Text returns s as it is if all of it prints, and otherwise quoted, with
// escapes. So an id cannot move a cursor, start a line or reverse a sentence.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return s
	}
	return strconv.Quote(s)
}

// Duration writes d to three significant digits, as in "412 ms" or "1.5 s".
func Duration(d time.Duration) string {
	switch size := d.Abs(); {
	case size == 0:
		return "0 s"
	case size < 999_500*time.Nanosecond:
		return Number(d.Seconds()*1e6) + " µs"
	case size < 999_500*time.Microsecond:
		return Number(d.Seconds()*1e3) + " ms"
	case size < 10*time.Minute:
		return Number(d.Seconds()) + " s"
	case size < 10*time.Hour:
		return Number(d.Minutes()) + " min"
	default:
		return Number(d.Hours()) + " h"
	}
}

// Seconds is [Duration] for a number of seconds, which may be NaN.
func Seconds(s float64) string {
	if !Finite(s) {
		return Unknown
	}
	return Duration(time.Duration(math.Round(s * 1e9)))
}

// Time writes a moment to the second, in UTC.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 MST") }

// Number writes v to three significant digits, or whole if it has more.
func Number(v float64) string {
	if !Finite(v) {
		return Unknown
	}
	if math.Abs(v) >= 100 {
		return Count(v)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Count writes a whole number, as in "7,900".
func Count[N int | int32 | int64 | float64](n N) string {
	return humanize.Commaf(math.Round(float64(n)))
}

// Of writes a count with its noun, as in "1 step" or "7,900 tokens".
func Of[N int | int32 | int64 | float64](n N, noun string) string {
	count := Count(n)
	if count != "1" {
		noun += "s"
	}
	return count + " " + noun
}

// Percent writes a share from 0 to 1. Only none is "0%", and only all is "100%".
func Percent(share float64) string {
	switch {
	case !Finite(share):
		return Unknown
	case share > 0 && share < 0.01:
		return "<1%"
	case share > 0.99 && share < 1:
		return ">99%"
	default:
		return fmt.Sprintf("%.0f%%", 100*share)
	}
}

// Sprintf is [fmt.Sprintf] for people. Each verb must be %v, which writes a value by
// [Duration], [Time], [Count] or, if it is any kind of string, [Text].
func Sprintf(format string, args ...any) string {
	args = slices.Clone(args)
	for i, arg := range args {
		switch v := arg.(type) {
		case time.Duration:
			args[i] = Duration(v)
		case time.Time:
			args[i] = Time(v)
		case int, int32, int64, float64:
			args[i] = Count(reflect.ValueOf(v).Convert(reflect.TypeFor[float64]()).Float())
		default:
			args[i] = Text(fmt.Sprint(v))
		}
	}
	return fmt.Sprintf(format, args...)
}

// Phrases are the parts of a sentence or a list, of which some may not apply.
type Phrases []string

// Add adds a phrase, as [Sprintf] writes it.
func (p *Phrases) Add(format string, args ...any) { *p = append(*p, Sprintf(format, args...)) }

// If adds a phrase if it applies.
func (p *Phrases) If(applies bool, format string, args ...any) {
	if applies {
		p.Add(format, args...)
	}
}

// Join returns the phrases as one text.
func (p *Phrases) Join(separator string) string { return strings.Join(*p, separator) }
