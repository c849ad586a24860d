package spans

import (
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
)

// A Reader takes the attributes of a span, in any order, for [Decoder.DecodeFrom]. It
// passes over those that are no field's.
type Reader struct {
	row      *Row
	byKey    map[attribute.Key]*target
	lists    []*listTarget
	problems []error
}

type target struct {
	Field
	// list is nil unless the field is one of its items'.
	list *listTarget
	// length is that of the attribute, once it has been read.
	length int
}

type listTarget struct {
	*List
	fields []*target
	// read is true if the span has any of the list's attributes.
	read bool
}

func newReader(row *Row, others []Field) *Reader {
	r := &Reader{row: row, byKey: map[attribute.Key]*target{}}
	for _, f := range slices.Concat(row.attributes, others) {
		items, isList := f.Value.(*List)
		if !isList {
			r.byKey[f.Key] = &target{Field: f}
			continue
		}
		list := &listTarget{List: items}
		for _, f := range items.Fields {
			r.byKey[f.Key] = &target{Field: f, list: list}
			list.fields = append(list.fields, r.byKey[f.Key])
		}
		r.lists = append(r.lists, list)
	}
	return r
}

// Set takes an attribute.
func (r *Reader) Set(key attribute.Key, v attribute.Value) {
	switch to := r.byKey[key]; {
	case to == nil:
	case to.list == nil:
		r.note(key, to.set(v))
	case v.Type() == attribute.SLICE:
		setSlice(r, to, v.AsSlice(), func(item attribute.Value) attribute.Value { return item })
	case v.Type() == attribute.INT64SLICE:
		setSlice(r, to, v.AsInt64Slice(), attribute.Int64Value)
	case v.Type() == attribute.FLOAT64SLICE:
		setSlice(r, to, v.AsFloat64Slice(), attribute.Float64Value)
	case v.Type() == attribute.STRINGSLICE:
		setSlice(r, to, v.AsStringSlice(), attribute.StringValue)
	default:
		items, err := fromJSON[[]any](v, attribute.SLICE)
		if err != nil {
			to.refuse(r, err)
			return
		}
		setSlice(r, to, items, func(item any) attribute.Value {
			if number, ok := item.(float64); ok {
				return attribute.Float64Value(number)
			}
			return attribute.StringValue(fmt.Sprint(item))
		})
	}
}

func setSlice[T any](r *Reader, to *target, items []T, value func(T) attribute.Value) {
	r.SetList(to.Key, len(items), func(i int) attribute.Value { return value(items[i]) })
}

// SetList takes an attribute that is a list of n items.
func (r *Reader) SetList(key attribute.Key, n int, item func(i int) attribute.Value) {
	to := r.byKey[key]
	switch {
	case to == nil:
		return
	case to.list == nil:
		r.note(key, errors.New("is a list"))
		return
	}
	to.length, to.list.read = n, true
	to.list.Resize(max(n, to.list.Len()))
	for i := range n {
		to.list.Load(i)
		err := to.set(item(i))
		if err != nil && (to.Known == nil || !errors.Is(err, errNegative)) {
			to.refuse(r, err)
			return
		}
		to.list.Store(i)
	}
}

// refused is the length of an attribute that was bad.
const refused = -1

func (to *target) refuse(r *Reader, why error) {
	to.length, to.list.read = refused, true
	r.note(to.Key, why)
}

func (r *Reader) note(key attribute.Key, problem error) {
	if problem != nil {
		r.problems = append(r.problems, fmt.Errorf("attribute %s %w", key, problem))
	}
}

// read takes all of a span's attributes, and returns what was wrong with them.
func (r *Reader) read(attrs []attribute.KeyValue, more func(*Reader)) []error {
	r.problems = nil
	for i := range attrs {
		r.Set(attrs[i].Key, attrs[i].Value)
	}
	if more != nil {
		more(r)
	}
	for _, list := range r.lists {
		if list.read {
			r.finish(list)
		}
	}
	return r.problems
}

var errLength = errors.New("has the wrong length")

// finish leaves a list empty unless all its attributes have the length of the first.
func (r *Reader) finish(list *listTarget) {
	n, whole := list.fields[0].length, true
	for _, f := range list.fields {
		absent := f.length == 0 && !f.required
		if whole && f.length != n && f.length != refused && !absent {
			r.note(f.Key, errLength)
		}
		whole = whole && f.length != refused && (f.length == n || absent)
		f.length = 0
	}
	if !whole {
		list.Resize(0)
	}
	list.read = false
}
