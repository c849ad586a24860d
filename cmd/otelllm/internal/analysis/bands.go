package analysis

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Breakdown is the time of some stretches of requests, and its causes.
type Breakdown struct {
	Count, Time Total
	Causes      Totals[spans.Cause]
	parts       [len(spans.Budget{})]Total
}

func (b *Breakdown) add(r *spans.Request, m Measure, from draw) {
	b.Count.add(1, from)
	b.Time.add(m.Length(r).Seconds(), from)
	for _, delay := range m.Causes(r) {
		b.Causes.add(delay.Cause, delay.Time.Seconds(), from)
	}
	for part, spent := range r.Budget {
		b.parts[part].add(spent.Seconds(), from)
	}
}

func (b *Breakdown) merge(other *Breakdown) {
	b.Count, b.Time = b.Count.Plus(other.Count), b.Time.Plus(other.Time)
	b.Causes.Merge(other.Causes)
	for part, spent := range other.parts {
		b.parts[part] = b.parts[part].Plus(spent)
	}
}

// Parts divides the requests' whole spans by their budgets, whatever the stretches.
func (b *Breakdown) Parts() (parts Totals[spans.Part]) {
	for part, spent := range b.parts {
		parts.plus(spans.Part(part), spent)
	}
	return parts
}

// Length is the mean of the stretches.
func (b *Breakdown) Length() time.Duration { return Seconds(b.Time.Value / max(b.Count.Value, 1e-9)) }

// Portion returns the mean of a part of the time, and its share.
func (b *Breakdown) Portion(part Total) (time.Duration, float64) {
	return Seconds(part.Value / max(b.Count.Value, 1e-9)), part.Value / max(b.Time.Value, 1e-9)
}

// A Band is the slowest share of some requests, by a measure.
type Band struct {
	// Known is false if there are no such requests, or their time is not [Total.Precise].
	Known bool
	Breakdown
}

// All is the band of all requests.
func (g *Group) All() *Band { return &Band{g.Spent.Time.Value > 0 && g.Spent.Time.Precise(), g.Spent} }

// Slowest returns the slowest 1% by a measure.
func (g *Group) Slowest(m Measure) *Band { return g.band(m, 0.01) }

// band counts the last request in part, so that even a hundredth of ten requests has a mean.
func (g *Group) band(m Measure, share float64) *Band {
	var count Total
	for _, r := range g.Members {
		if _, _, known := m.Of(r); known && !IsOpen(r) {
			count.add(1, g.Sampling.draw(r))
		}
	}
	b, room := new(Band), share*count.Value
	for _, r := range slices.DeleteFunc(g.Worst(m), IsOpen) {
		from := g.Sampling.draw(r)
		from.weight = min(from.weight, room)
		if from.weight > 0 {
			b.add(r, m, from)
		}
		room -= from.weight
	}
	b.Count.Value += room // These took no time.
	// Thinning keeps the slow requests, so only a source's own sampling can miss a long tail.
	b.Known = b.Time.Value > 0 && (b.Time.Precise() || g.Sampling.Sampled == 0) && share*count.effectiveSize() >= smallestSample
	return b
}
