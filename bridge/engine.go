package bridge

import (
	"time"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// An engine is the series of one model and engine name.
type engine struct {
	row
	rows    map[*dimension]*ranked[row]
	bridge  *Bridge
	key     labels
	created time.Time
	facts

	// lastStep is the end of the step that the gauges of a step come from.
	lastStep       time.Time
	draftPositions int
	// idleSince is zero if a decoded record has come since [Bridge.ForgetIdle] last looked.
	idleSince time.Time
	// runs has the latest status of each live engine that shares these series.
	runs map[*spans.Engine]spans.Status
}

// facts say how an engine's series are served.
type facts struct {
	// watched is set by a live engine, outside by a request that only middleware saw,
	// inside by any word from the engine itself, and queues once a request has waited.
	watched, outside, inside, queues bool
	// maxModelLen says how many of the token buckets are served.
	maxModelLen, maxAdapters int
	// adaptersChanged is a Unix time, in seconds.
	adaptersChanged float64
	cacheConfig     map[string]string
}

var overflowEngine = labels{semconv.Overflow, semconv.Overflow}

func (b *Bridge) newEngine(key labels) *engine {
	e := &engine{bridge: b, key: key, created: time.Now(), rows: map[*dimension]*ranked[row]{}, runs: map[*spans.Engine]spans.Status{}}
	e.row = e.newRow(reported.dimension, labels{})
	return e
}

func (e *engine) in(g group) *ranked[row] {
	d := g.dimension
	if e.rows[d] == nil {
		e.rows[d] = &ranked[row]{limit: e.bridge.maxLabelValues, overflow: d.overflow, absorb: row.absorb, fresh: func(l labels) row { return e.newRow(d, l) }}
	}
	return e.rows[d]
}

// absorb adds what another engine has counted.
func (e *engine) absorb(other *engine) {
	e.inside, e.outside = e.inside || other.inside, e.outside || other.outside
	e.row.absorb(other.row)
	for d, rows := range other.rows {
		for _, m := range rows.members {
			e.in(group{dimension: d}).admit(m.labels, m.weight).absorb(m.value)
		}
	}
}

func (f *facts) behindProxy() bool { return f.outside && !f.inside }

// measured takes a record's measure as it comes. One that is negative is counted as dropped.
func (e *engine) measured(d time.Duration, known bool) spans.Optional[time.Duration] {
	if known && d < 0 {
		e.bridge.health.in(byFault).admit(labels{"negative_duration"}, 1).of(dropped).add(1)
	}
	return spans.Optional[time.Duration]{Value: d, Known: known && d >= 0}
}

func observeKnown[T int | time.Duration](c *cell, v spans.Optional[T], w float64) {
	if v.Known {
		c.observe(float64(v.Value), w)
	}
}
