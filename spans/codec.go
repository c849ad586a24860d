package spans

import (
	"fmt"
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
)

// A codec moves fields to attributes or, when reading, back. Each record lists
// its fields once, for both directions, so that the two cannot drift apart.
// Writing never changes a field, since others may be reading the record.
type codec struct {
	attrs []attribute.KeyValue // written so far

	reading bool
	from    *index
	err     error
}

// maxSeconds keeps a decoded time, and the sum of a few, within a Duration.
const maxSeconds = 1e9

// toSeconds rounds once, unlike Duration.Seconds, so that a time below some
// weeks decodes to the same nanosecond.
func toSeconds(d time.Duration) float64 { return float64(d) / 1e9 }

func (c *codec) put(kv attribute.KeyValue) { c.attrs = append(c.attrs, kv) }

// find returns the value of key, or nil unless it is there and of the given type.
func (c *codec) find(key attribute.Key, want attribute.Type) *attribute.Value {
	v := c.from.get(key)
	if v != nil && v.Type() != want {
		c.failType(key, v.Type(), want)
		return nil
	}
	return v
}

func (c *codec) failType(key attribute.Key, got, want attribute.Type) {
	c.fail(key, fmt.Sprintf("is a %s, not a %s", got, want))
}

func (c *codec) fail(key attribute.Key, problem string) {
	if c.err == nil {
		c.err = fmt.Errorf("attribute %s %s", key, problem)
	}
}

func (c *codec) checkCount(key attribute.Key, n int64) int {
	if n < 0 {
		c.fail(key, "is negative")
	}
	return int(n)
}

func (c *codec) checkSeconds(key attribute.Key, s float64) time.Duration {
	if !(math.Abs(s) <= maxSeconds) {
		c.fail(key, "is not a time in seconds")
		return 0
	}
	return time.Duration(math.Round(s * 1e9))
}

// The methods below report whether the attribute is there. Those that take a
// "known" argument write it if that is true; the others, if it is not zero.
// Reading leaves the field of an absent attribute as it was.

func (c *codec) text(key attribute.Key, p *string) bool {
	if !c.reading {
		if *p != "" {
			c.put(key.String(*p))
		}
		return *p != ""
	}
	v := c.find(key, attribute.STRING)
	if v != nil {
		*p = v.AsString()
	}
	return v != nil
}

func (c *codec) flag(key attribute.Key, p *bool) {
	if c.reading {
		v := c.find(key, attribute.BOOL)
		*p = v != nil && v.AsBool()
	} else if *p {
		c.put(key.Bool(true))
	}
}

func (c *codec) countIf(key attribute.Key, p *int, known bool) bool {
	if !c.reading {
		if known {
			c.put(key.Int(*p))
		}
		return known
	}
	v := c.find(key, attribute.INT64)
	if v != nil {
		*p = c.checkCount(key, v.AsInt64())
	}
	return v != nil
}

func (c *codec) count(key attribute.Key, p *int) bool { return c.countIf(key, p, *p != 0) }

func (c *codec) ratioIf(key attribute.Key, p *float64, known bool) bool {
	if !c.reading {
		if known {
			c.put(key.Float64(*p))
		}
		return known
	}
	v := c.find(key, attribute.FLOAT64)
	if v != nil {
		*p = v.AsFloat64()
	}
	if !(*p >= 0 && *p <= math.MaxUint32) {
		c.fail(key, "is out of range")
	}
	return v != nil
}

func (c *codec) durationIf(key attribute.Key, p *time.Duration, known bool) bool {
	if !c.reading {
		if known {
			c.put(key.Float64(toSeconds(*p)))
		}
		return known
	}
	v := c.find(key, attribute.FLOAT64)
	if v != nil {
		*p = c.checkSeconds(key, v.AsFloat64())
	}
	return v != nil
}

func (c *codec) duration(key attribute.Key, p *time.Duration) { c.durationIf(key, p, *p != 0) }

// moment moves a moment as the time since another.
func (c *codec) moment(key attribute.Key, p *time.Time, since time.Time) {
	d, known := between(since, *p)
	if c.durationIf(key, &d, known) && c.reading && !since.IsZero() {
		*p = since.Add(d)
	}
}

// set stores what was read.
func set[T any](c *codec, p *T, v T) {
	if c.reading {
		*p = v
	}
}

func (c *codec) optionalCount(key attribute.Key, p *Optional[int]) {
	set(c, &p.Known, c.countIf(key, &p.Value, p.Known))
}

func (c *codec) optionalRatio(key attribute.Key, p *Optional[float64]) {
	set(c, &p.Known, c.ratioIf(key, &p.Value, p.Known))
}

func (c *codec) optionalDuration(key attribute.Key, p *Optional[time.Duration]) {
	set(c, &p.Known, c.durationIf(key, &p.Value, p.Known))
}

func (c *codec) number(key attribute.Key, p *int64) {
	n := int(*p)
	c.count(key, &n)
	set(c, p, int64(n))
}

func (c *codec) share(id, tokens attribute.Key, p *Share) {
	if c.count(tokens, &p.Tokens) {
		c.text(id, &p.ID)
	}
}

func (c *codec) lookups(queries, hits attribute.Key, p *Optional[Lookups]) {
	if c.countIf(queries, &p.Value.Queries, p.Known) {
		set(c, &p.Known, true)
		c.count(hits, &p.Value.Hits)
	}
}
