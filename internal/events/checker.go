package events

import (
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	// maxSeconds admits Unix times, and keeps the difference of any two times
	// within a time.Duration.
	maxSeconds = 4.5e9
	// maxCount keeps sums of counts far from overflow.
	maxCount = math.MaxInt32
	// A line's other times lie at most maxPast before its own and maxAhead after
	// it. One that does not was read from another clock.
	maxPast, maxAhead = 30 * 24 * 60 * 60, 5
)

// A checker holds a line to the rules, and clears each field that is wrong.
type checker struct {
	// fault is the first thing that was wrong.
	fault error
	// A line's other times must lie from earliest to latest.
	earliest, latest Seconds
}

// note always returns false.
func (c *checker) note(format string, args ...any) bool {
	if c.fault == nil {
		c.fault = fmt.Errorf(format, args...)
	}
	return false
}

// A rule reports whether the value of a field, which is not zero, is right.
type rule func(c *checker, name string, v reflect.Value) bool

// rules has one for each type of field that does not take every value.
var rules = map[reflect.Type]rule{
	reflect.TypeFor[int](): func(c *checker, name string, v reflect.Value) bool {
		return uint64(v.Int()) <= maxCount || c.note("field %q is %d, not a count from 0 to %d", name, v.Int(), maxCount)
	},
	reflect.TypeFor[float64](): within(0, 1, "between 0 and 1"),
	reflect.TypeFor[Length]():  within(0, maxPast, "a duration in seconds"),
	reflect.TypeFor[*Seconds](): func(c *checker, name string, v reflect.Value) bool {
		t := Seconds(v.Elem().Float())
		return t >= c.earliest && t <= c.latest || c.note("field %q is %g, too far from the line's time to be on the same clock", name, t)
	},
	reflect.TypeFor[spans.Cause](): func(c *checker, name string, v reflect.Value) bool {
		return spans.Cause(v.String()).Info().Stated || c.note("field %q is %.40q, which is not a reason to wait", name, v)
	},
	reflect.TypeFor[Finish](): func(c *checker, name string, v reflect.Value) bool {
		if f := Finish(v.String()); f != FinishStop && f != FinishLength {
			c.note("field %q is %.40q, not %q or %q", name, f, FinishStop, FinishLength)
			v.SetString(string(FinishUnknown))
		}
		return true
	},
}

func within(least, most float64, want string) rule {
	return func(c *checker, name string, v reflect.Value) bool {
		return v.Float() >= least && v.Float() <= most || c.note("field %q is %v, not %s", name, v, want)
	}
}

// ruleFor returns nil for a type whose every value is right.
func ruleFor(t reflect.Type) rule {
	switch kind := t.Kind(); {
	case rules[t] != nil:
		return rules[t]
	case kind == reflect.Struct:
		return fieldsRule(t)
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		return entriesRule(fieldsRule(t.Elem()))
	case kind == reflect.Pointer && rules[t.Elem()] != nil:
		target := rules[t.Elem()]
		return func(c *checker, name string, v reflect.Value) bool { return target(c, name, v.Elem()) }
	}
	return nil
}

// fieldsRule holds a struct to be right if it has the fields that are required.
func fieldsRule(t reflect.Type) rule {
	type field struct {
		rule       rule
		index      int
		name, with string
		required   bool
	}
	var fields []field
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if rule, required := ruleFor(f.Type), f.Tag.Get("is") == "required"; rule != nil || required {
			fields = append(fields, field{rule, f.Index[0], name, f.Tag.Get("with"), required})
		}
	}
	if fields == nil {
		return nil
	}
	return func(c *checker, _ string, object reflect.Value) bool {
		for i := range fields {
			f := &fields[i]
			v := object.Field(f.index)
			switch embedded := f.name == ""; {
			case !embedded && v.IsZero():
				if f.required {
					return c.note("missing field %q", f.name)
				}
			case f.rule == nil || f.rule(c, f.name, v):
			case f.required || embedded:
				return false
			case f.with != "":
				object.FieldByName(f.with).SetZero()
				fallthrough
			default:
				v.SetZero()
			}
		}
		return true
	}
}

// entriesRule removes the entries of a list that are not right.
func entriesRule(entry rule) rule {
	return func(c *checker, name string, list reflect.Value) bool {
		kept := 0
		rows, _ := reflect.TypeAssert[[]Row](list)
		for i := range list.Len() {
			faultless := c.fault == nil
			if i < len(rows) && rows[i].isPlain() || entry(c, name, list.Index(i)) {
				if kept < i {
					list.Index(kept).Set(list.Index(i))
				}
				kept++
			}
			if faultless && c.fault != nil {
				c.fault = fmt.Errorf("%s[%d]: %w", name, i, c.fault)
			}
		}
		list.SetLen(kept)
		return true
	}
}

// ownTime checks a time that the line must have.
func (c *checker) ownTime(name string, t Seconds) bool {
	if math.IsNaN(float64(t)) {
		return c.note("missing field %q", name)
	}
	c.earliest, c.latest = t-maxPast, t+maxAhead
	return math.Abs(float64(t)) <= maxSeconds || c.note("field %q is %g, not a time in seconds", name, t)
}

// A plain line or row is right at a glance, and is spared the checker, whose reflection
// would take a twentieth of ingest's time. A negative count sets the high bits too.
type plain interface{ isPlain() bool }

func (q *Queued) isPlain() bool { return q.ID != "" }

func (a *Arrive) isPlain() bool {
	return a.ID != "" && uint(a.PromptTokens|a.MaxTokens|a.N|a.Index|a.PriorTokens|a.BodyBytes) <= maxCount
}

func (s *Step) isPlain() bool {
	for i := range s.Requests {
		if !s.Requests[i].isPlain() {
			return false
		}
	}
	counts := s.Decoding | bitsOf(s.PrefixQueries, s.PrefixHits, s.ExternalQueries, s.ExternalHits, s.MediaQueries, s.MediaHits, s.Swapped)
	usual := s.Limit == "" && s.SwapUsage == nil && s.Phases == nil && s.Operators == nil
	return usual && uint(counts) <= maxCount && (s.KVUsage == nil || *s.KVUsage >= 0 && *s.KVUsage <= 1)
}

func (r *Row) isPlain() bool {
	counts := r.Scheduled | r.New | r.Draft | r.Accepted | bitsOf(r.Cached)
	return r.ID != "" && r.Transferred == nil && uint(counts) <= maxCount && (r.Finish == "" || r.Finish == FinishStop || r.Finish == FinishLength)
}

func bitsOf(counts ...*int) (bits int) {
	for _, count := range counts {
		if count != nil {
			bits |= *count
		}
	}
	return bits
}
