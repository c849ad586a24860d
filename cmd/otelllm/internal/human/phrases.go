package human

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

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
