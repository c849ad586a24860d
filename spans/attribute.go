package spans

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
)

// This file moves one field to its attribute, and back. A time is in seconds there.

// unknownCount stands in a list for a count that was not measured.
const unknownCount = -1

// toSeconds rounds once, unlike Duration.Seconds, so that a time below some
// weeks decodes to the same nanosecond.
func toSeconds(d time.Duration) float64 { return float64(d) / 1e9 }

// appendAttributes leaves out what is not known, and what goes without saying.
func appendAttributes(dst []attribute.KeyValue, fields []Field) []attribute.KeyValue {
	for i := range fields {
		f := &fields[i]
		if f.Known != nil && !*f.Known {
			continue
		}
		evenZero := f.required || f.Known != nil
		switch p := f.Value.(type) {
		case *int:
			if *p != 0 || evenZero {
				dst = append(dst, f.Key.Int(*p))
			}
		case *int64:
			if *p != 0 || evenZero {
				dst = append(dst, f.Key.Int64(*p))
			}
		case *time.Duration:
			if *p != 0 || evenZero {
				dst = append(dst, f.Key.Float64(toSeconds(*p)))
			}
		case *float64:
			if *p != 1 || f.Key != semconv.Weight {
				dst = append(dst, f.Key.Float64(*p))
			}
		case *bool:
			if *p {
				dst = append(dst, f.Key.Bool(true))
			}
		case *string:
			if *p != "" {
				dst = append(dst, f.Key.String(*p))
			}
		case *List:
			if n := p.Len(); n > 0 {
				dst = p.appendAttributes(dst, n)
			}
		}
	}
	return dst
}

// A listColumn is one field of each item of a list. One of its slices is in use.
type listColumn struct {
	ints    []int64
	seconds []float64
	texts   []string
	// matters is false if the column is left out.
	matters bool
}

func (l *List) appendAttributes(dst []attribute.KeyValue, n int) []attribute.KeyValue {
	for item := range n {
		l.Load(item)
		for i := range l.Fields {
			l.columns[i].add(&l.Fields[i])
		}
	}
	for i := range l.Fields {
		c, key := &l.columns[i], l.Fields[i].Key
		switch {
		case key == "" || !c.matters && !l.Fields[i].required:
		case len(c.ints) > 0:
			dst = append(dst, key.Int64Slice(c.ints))
		case len(c.seconds) > 0:
			dst = append(dst, key.Float64Slice(c.seconds))
		default:
			dst = append(dst, key.StringSlice(c.texts))
		}
		c.ints, c.seconds, c.texts, c.matters = c.ints[:0], c.seconds[:0], c.texts[:0], false
	}
	return dst
}

func (c *listColumn) add(f *Field) {
	switch p := f.Value.(type) {
	case *int:
		n := *p
		if f.Known != nil && !*f.Known {
			n = unknownCount
		}
		c.ints, c.matters = append(c.ints, int64(n)), c.matters || n > 0 || n == 0 && f.Known != nil
	case *time.Duration:
		c.seconds, c.matters = append(c.seconds, toSeconds(*p)), c.matters || *p != 0
	case *string:
		c.texts, c.matters = append(c.texts, *p), c.matters || *p != ""
	}
}

// maxSeconds keeps a decoded time, and the sum of a few, within a Duration.
const maxSeconds = 1e9

var (
	errNegative   = errors.New("is negative")
	errNotSeconds = errors.New("is not a time in seconds")
	errOutOfRange = errors.New("is out of range")
)

// set leaves the field as it was if the value is bad.
func (f *Field) set(v attribute.Value) (err error) {
	switch p := f.Value.(type) {
	case *int:
		err = setCount(p, v)
	case *int64:
		err = setCount(p, v)
	case *time.Duration:
		var seconds float64
		if err = setFloat(&seconds, v, -maxSeconds, maxSeconds, errNotSeconds); err == nil {
			*p = time.Duration(math.Round(seconds * 1e9))
		}
	case *float64:
		err = setFloat(p, v, 0, math.MaxUint32, errOutOfRange)
	case *bool:
		if v.Type() == attribute.BOOL {
			*p = v.AsBool()
		} else {
			*p, err = fromJSON[bool](v, attribute.BOOL)
		}
	case *string:
		if v.Type() != attribute.STRING {
			return wrongType(v, attribute.STRING)
		}
		*p = v.AsString()
	}
	if err == nil && f.Known != nil {
		*f.Known = true
	}
	return err
}

func setCount[N int | int64](p *N, v attribute.Value) (err error) {
	n := v.AsInt64()
	if v.Type() != attribute.INT64 {
		n, err = fromJSON[int64](v, attribute.INT64)
	}
	if n < 0 {
		return errNegative
	}
	*p = N(n)
	return err
}

func setFloat(p *float64, v attribute.Value, low, high float64, outside error) (err error) {
	x := v.AsFloat64()
	if v.Type() != attribute.FLOAT64 {
		x, err = fromJSON[float64](v, attribute.FLOAT64)
	}
	if err != nil || !(x >= low && x <= high) {
		return cmp.Or(err, outside)
	}
	*p = x
	return nil
}

func wrongType(v attribute.Value, want attribute.Type) error {
	return fmt.Errorf("is a %s, not a %s", v.Type(), want)
}

// fromJSON gives a value another type if that loses nothing. Some programs know only
// floats, and trace stores keep a list as its JSON, in which 1.0 is 1.
func fromJSON[T any](v attribute.Value, want attribute.Type) (value T, err error) {
	var parsed *T
	if json.Unmarshal([]byte(v.String()), &parsed) != nil || parsed == nil {
		return value, wrongType(v, want)
	}
	return *parsed, nil
}
