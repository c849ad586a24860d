package spans

import (
	"iter"
	"math"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
)

// These hold empty tables for the attributes of each kind of span, and of an event.
var (
	requestTables = sync.Pool{New: func() any { return newSpanTable(new(Request)) }}
	derivedTables = sync.Pool{New: func() any { return newSpanTable(new(derived)) }}
	stepTables    = sync.Pool{New: func() any { return newSpanTable(new(Step)) }}
	engineTables  = sync.Pool{New: func() any { return newSpanTable(new(Engine)) }}
	lossTables    = sync.Pool{New: func() any { return newSpanTable(new(Loss)) }}
	eventTables   = sync.Pool{New: func() any { return newSpanTable(new(eventStep)) }}
)

func newSpanTable(like Record) *Table {
	t := newTable(false, like.fields)
	t.byKey, t.found = map[attribute.Key]*Column{}, new(Column)
	for i := range t.Columns {
		c := &t.Columns[i]
		if c.Kind != List {
			t.byKey[c.key] = c
			continue
		}
		t.lists = append(t.lists, c)
		for j := range c.Items.Columns {
			item := &c.Items.Columns[j]
			t.byKey[item.key], item.inList = item, true
		}
	}
	return t
}

// AppendAttributes appends the attributes of the request's span to dst.
func (r *Request) AppendAttributes(dst []attribute.KeyValue) []attribute.KeyValue {
	return encode(encode(dst, &requestTables, r), &derivedTables, (*derived)(r))
}

// AppendAttributes appends the attributes of the step's span to dst.
func (s *Step) AppendAttributes(dst []attribute.KeyValue) []attribute.KeyValue {
	return encode(dst, &stepTables, s)
}

// AppendAttributes appends the attributes of the engine's scheduler spans to dst.
func (e *Engine) AppendAttributes(dst []attribute.KeyValue) []attribute.KeyValue {
	return encode(dst, &engineTables, e)
}

// AppendAttributes appends the attributes of the loss's span to dst.
func (l *Loss) AppendAttributes(dst []attribute.KeyValue) []attribute.KeyValue {
	return encode(dst, &lossTables, l)
}

func encode(dst []attribute.KeyValue, tables *sync.Pool, record Record) []attribute.KeyValue {
	t := tables.Get().(*Table)
	t.encoding, t.attributes = true, dst
	t.Append(record)
	dst, t.encoding, t.attributes = t.attributes, false, nil
	tables.Put(t)
	return dst
}

func (t *Table) encodeNumber(c *Column, n int64) {
	switch c.Kind {
	case Count:
		t.attributes = append(t.attributes, c.key.Int64(n))
	case Nanoseconds:
		t.attributes = append(t.attributes, c.key.Float64(toSeconds(time.Duration(n))))
	case Float:
		t.attributes = append(t.attributes, c.key.Float64(math.Float64frombits(uint64(n))))
	case Flag:
		t.attributes = append(t.attributes, c.key.Bool(n == 1))
	}
}

// encodeList takes the rows out of a list's table, as an attribute for each column that says something.
func (t *Table) encodeList(items *Table) {
	for i := range items.Columns {
		c := &items.Columns[i]
		if c.required || slices.ContainsFunc(c.Texts, func(text string) bool { return text != "" }) ||
			slices.ContainsFunc(c.Numbers, func(n int64) bool { return n != c.usual }) {
			t.attributes = append(t.attributes, attribute.KeyValue{Key: c.key, Value: t.listValue(c)})
		}
	}
	items.Reset()
}

// unknownCount stands in a list for a count that was not measured.
const unknownCount = -1

func (t *Table) listValue(c *Column) attribute.Value {
	switch c.Kind {
	case Text:
		return attribute.StringSliceValue(c.Texts)
	case Nanoseconds:
		t.seconds = t.seconds[:0]
		for _, n := range c.Numbers {
			if n == Null {
				n = 0
			}
			t.seconds = append(t.seconds, toSeconds(time.Duration(n)))
		}
		return attribute.Float64SliceValue(t.seconds)
	default:
		for i, n := range c.Numbers {
			c.Numbers[i] = max(n, unknownCount)
		}
		return attribute.Int64SliceValue(c.Numbers)
	}
}

// toSeconds rounds once, unlike Duration.Seconds, so that a time below some
// weeks decodes to the same nanosecond.
func toSeconds(d time.Duration) float64 { return float64(d) / 1e9 }

// Events yields the events of the request's span. An event's attributes are
// valid until the next one; they are kept in buf if they fit.
func (r *Request) Events(buf []attribute.KeyValue) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		more := true
		event := func(name string, at time.Time, step *KeyStep) {
			if !more || at.IsZero() {
				return
			}
			attrs := buf[:0]
			if step != nil && step.Number != 0 {
				attrs = encode(attrs, &eventTables, (*eventStep)(step))
			}
			more = yield(Event{Name: name, Time: at, Attributes: attrs})
		}
		event(semconv.EventQueued, r.Queued, nil)
		event(semconv.EventScheduled, r.Scheduled, &r.FirstStep)
		event(semconv.EventFirstToken, r.FirstToken, &r.FirstTokenStep)
		for i := range r.Evictions {
			eviction := &r.Evictions[i]
			event(semconv.EventPreempted, eviction.Preempted, &eviction.Step)
			event(semconv.EventResumed, eviction.Resumed, nil)
		}
		event(semconv.EventWorstGap, r.WorstGap.Ended, &r.WorstGap.Step)
		event(semconv.EventFinished, r.Finished, nil)
	}
}
