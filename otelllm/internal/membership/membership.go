// Package membership holds which steps a request was in, what they computed for
// it, and when it was evicted from them.
package membership

import (
	"cmp"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	// maxRanges bounds a request's list of steps. With pipelining, a request can be
	// in every other step.
	maxRanges = 1024
	// maxEvictions bounds the evictions described one by one. Their events must fit
	// the 128 that a span holds by default.
	maxEvictions = 32
)

// A History is one request's part in the engine's steps.
type History struct {
	// Admitting is the number of the step that admitted the request first, or 0, and
	// readmitting that of the step that did so last.
	Admitting, readmitting int64
	// Latest is the last range of consecutive steps that have ended with the request in them.
	Latest spans.StepRange
	// First describes the step that admitted the request first.
	First spans.KeyStep
	// PrefillTokens and PrefillChunks are of the first prefill.
	PrefillTokens, PrefillChunks int
	// Computed is the tokens of the prefill or recompute that is under way, and Recovered
	// those that an evicted request found in the prefix cache again.
	Computed, Recovered int
	Preemptions         int
	// Work is what the next step would do for the request: prefill, recompute or decode.
	Work spans.Part
	// firstTokenInFirst saves most requests the room for a second key step.
	firstTokenInFirst bool
	// rare is nil for a request that ran in one range of steps, without phases or chunks.
	rare *rare
}

type rare struct {
	earlier        []spans.StepRange
	firstTokenStep spans.KeyStep
	evictions      []spans.Eviction
	times          Phases
}

var nothingRare rare

func (h *History) more() *rare {
	if h.rare == nil {
		h.rare = new(rare)
	}
	return h.rare
}

// Admit notes a step that admits the request.
func (h *History) Admit(step int64) { h.Admitting, h.readmitting = cmp.Or(h.Admitting, step), step }

// AdmittedBefore reports whether the step that admitted the request last was an earlier one.
func (h *History) AdmittedBefore(step int64) bool { return h.readmitting > 0 && h.readmitting < step }

// Join notes that the request was in a step, which had the given phases.
func (h *History) Join(step int64, phases *Phases) {
	h.addPhases(phases)
	switch {
	case h.Latest.First == 0:
		h.Latest = spans.StepRange{First: step, Last: step}
	case h.Latest.Last == step-1:
		h.Latest.Last = step
	case len(h.more().earlier) == maxRanges-1:
		h.Latest = spans.StepRange{First: min(h.Latest.First, step), Last: max(h.Latest.Last, step)}
	default:
		h.rare.earlier = append(h.rare.earlier, h.Latest)
		h.Latest = spans.StepRange{First: step, Last: step}
	}
}

// Stay notes that the request was also in the n steps after its last, which had the given phases.
func (h *History) Stay(n int, phases Phases) {
	h.Latest.Last += int64(n)
	h.addPhases(&phases)
}

func (h *History) addPhases(phases *Phases) {
	if *phases != (Phases{}) {
		h.more().times.Add(phases)
	}
}

// SetFirstTokenStep describes the step that gave the request's first output.
func (h *History) SetFirstTokenStep(step spans.KeyStep) {
	h.firstTokenInFirst = step == h.First
	if !h.firstTokenInFirst {
		h.more().firstTokenStep = step
	}
}

// Evict counts an eviction.
func (h *History) Evict(on time.Time) {
	h.Preemptions++
	if h.Preemptions <= maxEvictions {
		h.more().evictions = append(h.more().evictions, spans.Eviction{Preempted: on})
	}
}

// Eviction returns the nth eviction, from 1. What is written to one past the limit is lost.
func (h *History) Eviction(n int) *spans.Eviction {
	if n > maxEvictions {
		return new(spans.Eviction)
	}
	return &h.rare.evictions[n-1]
}

// Fill writes the history into a record, and reuses that record's list of steps.
func (h *History) Fill(rec *spans.Request) {
	r := cmp.Or(h.rare, &nothingRare)
	rec.FirstStep, rec.FirstTokenStep = h.First, r.firstTokenStep
	if h.firstTokenInFirst {
		rec.FirstTokenStep = h.First
	}
	rec.PrefillTokens, rec.PrefillChunks = h.PrefillTokens, h.PrefillChunks
	rec.Preemptions, rec.Evictions, rec.StepTimes = h.Preemptions, r.evictions, spans.StepTimes(r.times)
	rec.Steps = append(rec.Steps[:0], r.earlier...)
	if h.Latest.First > 0 {
		rec.Steps = append(rec.Steps, h.Latest)
	}
}

// Phases sums the phases of some steps.
type Phases spans.StepTimes

// Add adds other steps' phases.
func (p *Phases) Add(other *Phases) {
	add := func(sum *spans.Optional[time.Duration], d spans.Optional[time.Duration]) {
		sum.Value, sum.Known = sum.Value+d.Value, sum.Known || d.Known
	}
	add(&p.Schedule, other.Schedule)
	add(&p.Forward, other.Forward)
	add(&p.Execute, other.Execute)
}

// Since returns what was added since the sum had an earlier value.
func (p *Phases) Since(earlier *Phases) Phases {
	since := func(now, then spans.Optional[time.Duration]) spans.Optional[time.Duration] {
		return spans.Optional[time.Duration]{Value: now.Value - then.Value, Known: now != then}
	}
	return Phases{since(p.Schedule, earlier.Schedule), since(p.Forward, earlier.Forward), since(p.Execute, earlier.Execute)}
}
