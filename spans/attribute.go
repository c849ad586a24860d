package spans

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"

	"go.opentelemetry.io/otel/attribute"
)

// This file checks attributes, and reads them into a record.

// maxSeconds keeps a decoded time, and the sum of a few, within a Duration.
const maxSeconds = 1e9

// decode takes attributes in any order, and passes over those that are no field's. It leaves
// out those that are malformed, and says why.
func decode(record Record, tables *sync.Pool, attrs []attribute.KeyValue, lists []ListAttribute) (problems []error) {
	t := tables.Get().(*Table)
	note := func(c *Column, problem error) {
		if problem != nil {
			problems = append(problems, fmt.Errorf("attribute %s %w", c.key, problem))
		}
	}
	for i := range attrs {
		if c := t.find(attrs[i].Key); c != nil {
			note(c, c.set(&attrs[i].Value))
		}
	}
	for _, list := range lists {
		if c := t.find(list.Key); c != nil {
			note(c, c.setList(list.Items))
		}
	}
	for _, list := range t.lists {
		// An attribute that was refused is short too, and has been told of.
		if misfit := list.countItems(); misfit != nil && len(problems) == 0 {
			note(misfit, errors.New("has the wrong length"))
		}
	}
	t.Read(record)
	t.Reset()
	tables.Put(t)
	return problems
}

// find returns nil for a key that is no field's. Most spans have their attributes in the
// order of the span before, which is quicker to check than the map.
func (t *Table) find(key attribute.Key) *Column {
	if t.found.successor == nil || t.found.successor.key != key {
		c := t.byKey[key]
		if c == nil {
			return nil
		}
		t.found.successor = c
	}
	t.found = t.found.successor
	return t.found
}

// countItems leaves a list empty unless all its attributes have the length of the first.
func (c *Column) countItems() (misfit *Column) {
	n := c.Items.Columns[0].Len()
	for i := range c.Items.Columns {
		if item := &c.Items.Columns[i]; item.Len() != n && (item.Len() > 0 || item.required) {
			return item
		}
	}
	c.Numbers = append(c.Numbers, int64(n))
	return nil
}

func (c *Column) set(v *attribute.Value) error {
	if c.inList {
		items, err := itemsOf(*v)
		return errors.Join(err, c.setList(items))
	}
	c.Numbers, c.Texts = c.Numbers[:0], c.Texts[:0]
	return c.push(v)
}

func (c *Column) setList(items []attribute.Value) error {
	if !c.inList {
		return errors.New("is a list")
	}
	c.Numbers, c.Texts = c.Numbers[:0], c.Texts[:0]
	for i := range items {
		if err := c.push(&items[i]); err != nil {
			c.Numbers, c.Texts = c.Numbers[:0], c.Texts[:0]
			return err
		}
	}
	return nil
}

func itemsOf(v attribute.Value) ([]attribute.Value, error) {
	switch v.Type() {
	case attribute.SLICE:
		return v.AsSlice(), nil
	case attribute.INT64SLICE:
		return project(v.AsInt64Slice(), attribute.Int64Value), nil
	case attribute.FLOAT64SLICE:
		return project(v.AsFloat64Slice(), attribute.Float64Value), nil
	case attribute.STRINGSLICE:
		return project(v.AsStringSlice(), attribute.StringValue), nil
	}
	// Trace stores keep a list as its JSON.
	var items []any
	if json.Unmarshal([]byte(v.String()), &items) != nil || items == nil {
		return nil, wrongType(v, attribute.SLICE)
	}
	return project(items, func(item any) attribute.Value {
		if number, ok := item.(float64); ok {
			return attribute.Float64Value(number)
		}
		return attribute.StringValue(fmt.Sprint(item))
	}), nil
}

var attributeTypes = [...]attribute.Type{
	Text: attribute.STRING, Count: attribute.INT64, Nanoseconds: attribute.FLOAT64, Float: attribute.FLOAT64, Flag: attribute.BOOL,
}

func (c *Column) push(v *attribute.Value) error {
	if want := attributeTypes[c.Kind]; v.Type() != want {
		converted, ok := convert(v.String(), want)
		if !ok {
			return wrongType(*v, want)
		}
		v = &converted
	}
	n, x := v.AsInt64(), v.AsFloat64()
	switch c.Kind {
	case Text:
		c.Texts = append(c.Texts, v.AsString())
		return nil
	case Count:
		if n < 0 && (!c.inList || !c.Optional) {
			return errors.New("is negative")
		} else if n < 0 {
			n = Null
		}
	case Nanoseconds:
		if !(math.Abs(x) <= maxSeconds) {
			return errors.New("is not a time in seconds")
		}
		n = int64(math.Round(x * 1e9))
	case Float:
		if !(x >= 0 && x <= math.MaxUint32) {
			return errors.New("is out of range")
		}
		n = int64(math.Float64bits(x))
	case Flag:
		n = bitOf(v.AsBool())
	}
	c.Numbers = append(c.Numbers, n)
	return nil
}

// convert gives a value another type if that loses nothing. Some programs know only floats,
// and in JSON 1.0 is 1.
func convert(text string, want attribute.Type) (_ attribute.Value, ok bool) {
	x, err := strconv.ParseFloat(text, 64)
	switch want {
	case attribute.INT64:
		return attribute.Int64Value(int64(x)), err == nil && x == math.Trunc(x) && math.Abs(x) < 1<<53
	case attribute.FLOAT64:
		return attribute.Float64Value(x), err == nil
	default:
		return attribute.BoolValue(text == "true"), want == attribute.BOOL && (text == "true" || text == "false")
	}
}

func wrongType(v attribute.Value, want attribute.Type) error {
	return fmt.Errorf("is a %s, not a %s", v.Type(), want)
}
