package pdataspan

import (
	"fmt"
	"math"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/otel/attribute"
)

// An attr is an attribute, or an item of one. The compiler keeps it in registers,
// which it would not if it had one more field.
type attr struct {
	key   attribute.Key
	value pcommon.Value
}

// at returns an item of a list whose length has been read.
func (a attr) at(i int) attr { return attr{a.key, a.value.Slice().At(i)} }

func (d *Decoder) fail(key attribute.Key, problem string) {
	if d.err == nil {
		d.err = fmt.Errorf("attribute %s %s", key, problem)
	}
}

// The methods below return a value as one type, and fail if it is of another. For
// such a value pdata returns zero, so only a zero needs its type checked.

func (d *Decoder) text(a attr) string {
	s := a.value.Str()
	if s == "" && a.value.Type() != pcommon.ValueTypeStr {
		d.fail(a.key, "is not a string")
	}
	return s
}

func (d *Decoder) flag(a attr) bool {
	if a.value.Type() != pcommon.ValueTypeBool {
		d.fail(a.key, "is not a boolean")
	}
	return a.value.Bool()
}

func (d *Decoder) count(a attr) int {
	n := a.value.Int()
	if n < 0 || n == 0 && a.value.Type() != pcommon.ValueTypeInt {
		d.fail(a.key, "is not a count")
	}
	return int(n)
}

func (d *Decoder) within(a attr, low, high float64) float64 {
	x := a.value.Double()
	if !(x >= low && x <= high) || x == 0 && a.value.Type() != pcommon.ValueTypeDouble {
		d.fail(a.key, "is not a double within its range")
		return 0
	}
	return x
}

func (d *Decoder) ratio(a attr) float64 { return d.within(a, 0, math.MaxUint32) }

// duration takes seconds, few enough for the sum of several to fit a Duration.
func (d *Decoder) duration(a attr) time.Duration {
	return time.Duration(math.Round(d.within(a, -1e9, 1e9) * 1e9))
}

// length is 0 for the zero attr, which stands for a list that is absent.
func (d *Decoder) length(list attr) int {
	if list.key == "" {
		return 0
	}
	if list.value.Type() != pcommon.ValueTypeSlice {
		d.fail(list.key, "is not a list")
		return 0
	}
	return list.value.Slice().Len()
}

// rows is the length of a list that has another beside it, item for item.
func (d *Decoder) rows(list, beside attr) int {
	n := d.length(list)
	if n > 0 && d.length(beside) != n {
		d.fail(list.key, "goes with a list of another length")
		return 0
	}
	return n
}
