package events

import (
	"fmt"
	"math"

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
	maxPast  Seconds = 30 * 24 * 60 * 60
	maxAhead Seconds = 5
)

// A checker validates a line, and clears each field that is wrong.
type checker struct {
	// fault is the first thing that was wrong, and ruined is true if the line, or
	// the entry of a list that is being checked, is of no use without it.
	fault  error
	ruined bool
	// untimed is true if the line's own time is wrong.
	untimed bool
}

func (c *checker) note(format string, args ...any) {
	if c.fault == nil {
		c.fault = fmt.Errorf(format, args...)
	}
}

func (c *checker) require(name string, given bool) {
	if !given {
		c.note("missing field %q", name)
		c.ruined = true
	}
}

func (c *checker) validTime(name string, t Seconds) bool {
	switch {
	case math.IsNaN(float64(t)):
		c.note("missing field %q", name)
	case math.Abs(float64(t)) > maxSeconds:
		c.note("field %q is %g, too large for a time in seconds", name, t)
	default:
		return true
	}
	return false
}

// ownTime checks a time that the line must have.
func (c *checker) ownTime(name string, t Seconds) { c.untimed = !c.validTime(name, t) || c.untimed }

// near checks a time that lies at most past before the line's own.
func (c *checker) near(name string, t **Seconds, own, past Seconds) {
	if *t != nil && !(**t >= own-past && **t <= own+maxAhead) {
		c.note("field %q is %g, too far from the line's time %g to be on the same clock", name, **t, own)
		*t = nil
	}
}

func (c *checker) duration(name string, d *Seconds) bool {
	if *d >= 0 && *d <= maxPast {
		return true
	}
	c.note("field %q is %g, not a duration in seconds", name, *d)
	*d = 0
	return false
}

func (c *checker) count(name string, n *int) bool {
	switch {
	case *n < 0:
		c.note("field %q is negative: %d", name, *n)
	case *n > maxCount:
		c.note("field %q is %d, over the limit of %d", name, *n, maxCount)
	default:
		return true
	}
	*n = 0
	return false
}

func (c *checker) optionalCount(name string, n **int) bool {
	if *n != nil && !c.count(name, *n) {
		*n = nil
		return false
	}
	return true
}

// lookups checks a pair of counts, of which one alone would give a false rate.
func (c *checker) lookups(queriesName, hitsName string, queries, hits **int) {
	if !c.optionalCount(queriesName, queries) || !c.optionalCount(hitsName, hits) {
		*queries, *hits = nil, nil
	}
}

func (c *checker) share(name string, f **float64) {
	if *f != nil && (**f < 0 || **f > 1) {
		c.note("field %q is %v, not between 0 and 1", name, **f)
		*f = nil
	}
}

func (c *checker) finish(value string) bool {
	if value == "" || value == FinishStop || value == FinishLength {
		return true
	}
	c.note(`field "finish" is %.40q, not %q or %q`, value, FinishStop, FinishLength)
	return false
}

func (c *checker) cause(name string, cause *string) {
	if *cause != "" && !spans.Cause(*cause).Info().Stated {
		c.note("field %q is %.40q, which is not a reason to wait", name, *cause)
		*cause = ""
	}
}

// sift checks each entry of a list, and removes those that are ruined.
func sift[T any](c *checker, name string, list *[]T, check func(*T, *checker)) {
	if len(*list) == 0 {
		return
	}
	entry, kept := new(checker), 0
	for i := range *list {
		check(&(*list)[i], entry)
		ruined := entry.ruined
		if entry.fault != nil {
			c.note("%s[%d]: %w", name, i, entry.fault)
			*entry = checker{}
		}
		if ruined {
			continue
		}
		if kept != i {
			(*list)[kept] = (*list)[i]
		}
		kept++
	}
	*list = (*list)[:kept]
}

// usable checks an event, and reports whether what is left of it can be played.
func (c *checker) usable(event Event) bool {
	event.check(c)
	return !c.ruined && (!c.untimed || Untime(event))
}
