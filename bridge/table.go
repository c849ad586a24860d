package bridge

import (
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/internal/text/heavy"
	"github.com/otelllm/otelllm-go/semconv"
)

// A table is the series of one engine, under one lock.
type table struct {
	bridge  *Bridge
	key     engineKey
	created time.Time

	mu sync.Mutex
	// families leaves out the followers. It is in the same order for every engine.
	families []*family
	// series is appended to or replaced, so a reader may keep the slice that it saw.
	series []*series
	// removals counts the times that series were taken out of it.
	removals int
	// outside is set by a request that only middleware saw, and inside by any word
	// from the engine itself.
	outside, inside bool
	// maxModelLen says how many of the token buckets are served.
	maxModelLen int
}

func (t *table) init(b *Bridge, key engineKey) {
	t.bridge, t.key, t.created = b, key, time.Now()
}

// instrument makes the series of the named metrics at once, at zero.
func (t *table) instrument(names ...string) instrument { return t.family(names...).get() }

// family makes series as they are first used.
func (t *table) family(names ...string) *family {
	t.families = append(t.families, t.newFamily(names))
	return t.families[len(t.families)-1]
}

// absorb adds what another engine has counted.
func (t *table) absorb(other *table) {
	t.inside, t.outside = t.inside || other.inside, t.outside || other.outside
	for i, f := range t.families {
		if len(f.metrics) > 0 && f.metrics[0].Kind == semconv.Gauge {
			continue
		}
		from := other.families[i]
		for _, m := range from.members {
			into := f.admit(&m.values, m.weight)
			into.merge(m.instrument)
			for j, follower := range from.followers {
				if counted := follower.find(&m.values); counted != nil {
					f.followers[j].lookup(&into.values).merge(counted)
				}
			}
		}
	}
}

func (t *table) newFamily(names []string) *family {
	f := &family{table: t}
	for _, name := range names {
		m, exists := t.bridge.metrics[name]
		if !exists {
			panic("bridge: no metric " + name + " in semconv") // A fault of this package, which any test meets.
		}
		if m != nil {
			f.metrics = append(f.metrics, m)
		}
	}
	return f
}

// A family is an instrument for each value of the labels beyond the engine's.
type family struct {
	table   *table
	metrics []*semconv.Metric
	// members is a list because most families have a handful, and hashing their
	// labels costs more than comparing them.
	members []member
	// closed is true if the values are ours, and so need no limit.
	closed bool
	// Of another family, so many of the first labels, and of the first members, are ours.
	ours, presets int
	// heavy ranks the values, once there are more than the limit.
	heavy *heavy.Set[labelValues]
	// followers have the values that this family admits.
	followers []*family
}

// labelValues are in the order of a metric's labels. The gen_ai metrics have
// the most: the provider, the operation and the error type.
type labelValues [3]string

type member struct {
	values labelValues
	instrument
	// weight is how much it was used, until there was a ranking.
	weight float64
}

// get is for a family with no label, and with for one with one.
func (f *family) get() instrument {
	if len(f.members) > 0 {
		return f.members[0].instrument
	}
	return f.lookup(&labelValues{})
}

func (f *family) with(value string) instrument { return f.lookup(&labelValues{value}) }

// preset makes the series of a fixed set of values, at zero, and returns them.
func preset[T ~string](f *family, values ...T) []instrument {
	f.closed = true
	instruments := make([]instrument, len(values))
	for i, value := range values {
		instruments[i] = f.with(string(value))
	}
	return instruments
}

// follower returns a family whose values are those that f admits. So at the limit, a
// tenant does not have its name in one metric and count as others in the next.
func (f *family) follower(names ...string) *family {
	follower := f.table.newFamily(names)
	follower.closed, follower.ours, f.followers = true, f.ours, append(f.followers, follower)
	return follower
}

func (f *family) member(values *labelValues) *member {
	for i := range f.members {
		if m := &f.members[i]; m.values[0] == values[0] && m.values[1] == values[1] && m.values[2] == values[2] {
			return m
		}
	}
	return nil
}

// find is lookup, for a caller that must not make a series.
func (f *family) find(values *labelValues) instrument {
	if m := f.member(values); m != nil {
		return m.instrument
	}
	return nil
}

func (f *family) lookup(values *labelValues) instrument {
	if len(f.metrics) == 0 {
		return nil
	}
	return f.admit(values, 1).instrument
}

// admit notes a use of some values, and returns the member under which it counts.
// Past the limit, that is the overflow for all but the most used.
func (f *family) admit(given *labelValues, weight float64) *member {
	m := f.member(given)
	if m != nil && f.heavy == nil {
		m.weight += weight
		return m
	}
	values := *given
	for i, value := range values {
		values[i] = bounded.Text(value)
	}
	if f.heavy == nil && !f.closed && len(f.members)-f.presets >= f.table.bridge.maxLabelValues && f.member(&values) == nil {
		f.heavy = heavy.New[labelValues](len(f.members) - f.presets)
		for _, m := range f.members[f.presets:] {
			f.heavy.Add(m.values, m.weight)
		}
	}
	if f.heavy != nil && values != f.overflow(values) {
		evicted, ok := f.heavy.Add(values, weight)
		if ok {
			f.evict(evicted)
		}
		if !f.heavy.Has(values) {
			values = f.overflow(values)
		}
	}
	m = f.findOrMake(values)
	m.weight += weight
	return m
}

func (f *family) overflow(values labelValues) labelValues {
	for i, value := range values {
		if value != "" && i >= f.ours {
			values[i] = semconv.Overflow
		}
	}
	return values
}

func (f *family) findOrMake(values labelValues) *member {
	if m := f.member(&values); m != nil {
		return m
	}
	var in instrument
	for _, metric := range f.metrics {
		in = append(in, newSeries(metric, f.table.labels(metric, values[:])))
	}
	f.table.series = append(f.table.series, in...)
	f.members = append(f.members, member{values: values, instrument: in})
	return &f.members[len(f.members)-1]
}

// evict moves what some values have counted to the overflow, so that totals stay exact.
func (f *family) evict(values labelValues) {
	from := f.find(&values)
	if f.member(&values) != nil && values != f.overflow(values) {
		f.findOrMake(f.overflow(values)).merge(from)
		f.remove(func(v labelValues) bool { return v == values })
	}
	for _, follower := range f.followers {
		follower.evict(values)
	}
}

func (f *family) remove(unwanted func(labelValues) bool) {
	t := f.table
	f.members = slices.DeleteFunc(f.members, func(m member) bool {
		if !unwanted(m.values) {
			return false
		}
		t.series = slices.DeleteFunc(slices.Clone(t.series), func(s *series) bool { return slices.Contains(m.instrument, s) })
		t.removals++
		return true
	})
}

// keepOnlyProvider removes a gen_ai family's series of other providers.
func (f *family) keepOnlyProvider(provider string) {
	before := len(f.members)
	f.remove(func(values labelValues) bool { return values[0] != bounded.Text(provider) })
	if len(f.members) < before {
		f.heavy = nil
	}
}

func (t *table) labels(m *semconv.Metric, values []string) attribute.Set {
	var labels []attribute.KeyValue
	for _, name := range m.Labels {
		var value string
		switch name {
		case semconv.LabelModel, string(semconv.Model):
			value = t.key.model
		case semconv.LabelEngine:
			value = t.key.name
		case string(semconv.Provider):
			value, values = values[0], values[1:] // It is served even if it is empty.
		default:
			if value, values = values[0], values[1:]; value == "" {
				continue
			}
		}
		labels = append(labels, attribute.String(name, value))
	}
	return attribute.NewSet(labels...)
}
