package bridge

import (
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/semconv"
)

// A table is the series of one engine, under one lock.
type table struct {
	bridge  *Bridge
	key     engineKey
	created time.Time

	mu sync.Mutex
	// series is appended to or replaced, so a reader may keep the slice that it saw.
	series []*series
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
}

// labelValues are in the order of a metric's labels. Only the gen_ai metrics have
// more than one: the provider, the operation and the error type.
type labelValues [3]string

type member struct {
	values labelValues
	instrument
}

// get is for a family with no label, and with for one with one.
func (f *family) get() instrument {
	if len(f.members) > 0 {
		return f.members[0].instrument
	}
	return f.lookup(&labelValues{})
}

func (f *family) with(value string) instrument {
	if in := f.existing(value); in != nil {
		return in
	}
	return f.lookup(&labelValues{value})
}

// existing is with, for a caller that must not make a series.
func (f *family) existing(value string) instrument {
	for i := range f.members {
		if m := &f.members[i]; m.values[0] == value {
			return m.instrument
		}
	}
	return nil
}

// preset makes the series of a fixed set of values, at zero, and returns them.
func preset[T ~string](f *family, values ...T) []instrument {
	f.closed = true
	instruments := make([]instrument, len(values))
	for i, value := range values {
		instruments[i] = f.with(string(value))
	}
	return instruments
}

func (f *family) find(values *labelValues) instrument {
	for i := range f.members {
		if m := &f.members[i]; m.values[0] == values[0] && m.values[1] == values[1] && m.values[2] == values[2] {
			return m.instrument
		}
	}
	return nil
}

func (f *family) lookup(values *labelValues) instrument {
	if in := f.find(values); in != nil || len(f.metrics) == 0 {
		return in
	}
	return f.add(*values)
}

// add makes the series of some values, unless they are bounded to those of others.
func (f *family) add(values labelValues) instrument {
	for i, value := range values {
		values[i] = bounded.Text(value)
	}
	if f.find(&values) == nil && !f.closed && len(f.members) >= f.table.bridge.maxLabelValues {
		for i, value := range values {
			if value != "" {
				values[i] = semconv.Overflow
			}
		}
	}
	in := f.find(&values)
	if in == nil {
		for _, m := range f.metrics {
			in = append(in, newSeries(m, f.table.labels(m, values[:])))
		}
		f.table.series = append(f.table.series, in...)
		f.members = append(f.members, member{values, in})
	}
	return in
}

// keepOnlyProvider removes a gen_ai family's series of other providers.
func (f *family) keepOnlyProvider(provider string) {
	provider = bounded.Text(provider)
	f.members = slices.DeleteFunc(f.members, func(m member) bool {
		stale := m.values[0] != provider
		if stale {
			f.table.series = slices.DeleteFunc(slices.Clone(f.table.series), func(s *series) bool { return slices.Contains(m.instrument, s) })
		}
		return stale
	})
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
