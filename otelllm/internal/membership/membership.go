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
	// admitting is the number of the step that admitted the request first, or 0, and
	// readmitting that of the step that did so last.
	admitting, readmitting int64
	decodes, recomputes    bool
	// current is the latest range of consecutive steps.
	current   spans.StepRange
	firstStep spans.KeyStep
	// firstTokenInFirstStep saves most requests the room for a second key step.
	firstTokenInFirstStep bool
	// prefillTokens and prefillChunks are of the first prefill. computed is of the
	// prefill or recompute that is under way, and so starts again at an eviction.
	prefillTokens, prefillChunks, computed int
	// rare is nil for a request that ran in one range of steps, without phases or chunks.
	rare *rare
}

type rare struct {
	earlier        []spans.StepRange
	firstTokenStep spans.KeyStep
	preemptions    int
	recovered      int
	evictions      []spans.Eviction
	times          Phases
}

func (h *History) more() *rare {
	if h.rare == nil {
		h.rare = new(rare)
	}
	return h.rare
}

// Admit notes a step that admits the request.
func (h *History) Admit(step int64) { h.admitting, h.readmitting = cmp.Or(h.admitting, step), step }

// AdmittedBefore reports whether the step that admitted the request last was an earlier one.
func (h *History) AdmittedBefore(step int64) bool { return h.readmitting > 0 && h.readmitting < step }

// Work returns what the next step would do for the request: prefill, recompute or decode.
func (h *History) Work() spans.Part {
	switch {
	case h.decodes:
		return spans.PartDecode
	case h.recomputes:
		return spans.PartRecompute
	}
	return spans.PartPrefill
}

// StartDecoding notes that the request is past its prefill or recompute.
func (h *History) StartDecoding() { h.decodes = true }

// Admitting returns the number of the step that admitted the request first, or 0
// if none has.
func (h *History) Admitting() int64 { return h.admitting }

// Last returns the number of the last step that has ended with the request in it, or 0.
func (h *History) Last() int64 { return h.current.Last }

// Join notes that the request was in a step, which had the given phases.
func (h *History) Join(step int64, phases *Phases) {
	if *phases != (Phases{}) {
		h.more().times.Add(phases)
	}
	switch {
	case h.current.First == 0:
		h.current = spans.StepRange{First: step, Last: step}
	case h.current.Last == step-1:
		h.current.Last = step
	case len(h.more().earlier) == maxRanges-1:
		h.current = spans.StepRange{First: min(h.current.First, step), Last: max(h.current.Last, step)}
	default:
		h.rare.earlier = append(h.rare.earlier, h.current)
		h.current = spans.StepRange{First: step, Last: step}
	}
}

// Stay notes that the request was also in the n steps after its last, which took a
// running total of phases from one value to another.
func (h *History) Stay(n int, phases, earlier *Phases) {
	h.current.Last += int64(n)
	if *phases != *earlier {
		gained := phases.Since(earlier)
		h.more().times.Add(&gained)
	}
}

// SetFirstStep describes the step that admitted the request first.
func (h *History) SetFirstStep(step spans.KeyStep) { h.firstStep = step }

// SetFirstTokenStep describes the step that gave its first output.
func (h *History) SetFirstTokenStep(step spans.KeyStep) {
	h.firstTokenInFirstStep = step == h.firstStep
	if !h.firstTokenInFirstStep {
		h.more().firstTokenStep = step
	}
}

// Compute notes a chunk of prefill or recompute.
func (h *History) Compute(tokens int) { h.computed += tokens }

// Computed returns the tokens of such chunks since the last eviction.
func (h *History) Computed() int { return h.computed }

// PrefillTokens returns the tokens of the first prefill.
func (h *History) PrefillTokens() int { return h.prefillTokens }

// CountChunk counts a chunk for the record: its tokens unless they are recomputed,
// and the chunk itself if it came before the first output.
func (h *History) CountChunk(tokens int, beforeOutput bool) {
	if !h.recomputes {
		h.prefillTokens += tokens
	}
	if beforeOutput {
		h.prefillChunks++
	}
}

// Evict notes an eviction, and returns its number, from 1.
func (h *History) Evict(on time.Time) int {
	r := h.more()
	r.preemptions++
	if r.preemptions <= maxEvictions {
		r.evictions = append(r.evictions, spans.Eviction{Preempted: on})
	}
	return r.preemptions
}

// Forget notes that the KV computed so far is gone.
func (h *History) Forget() {
	h.computed, h.more().recovered = 0, 0
	h.decodes, h.recomputes = false, true
}

// Recover notes the tokens that an evicted request found in the prefix cache again.
func (h *History) Recover(tokens int) { h.more().recovered = tokens }

// Recovered returns those tokens, or 0.
func (h *History) Recovered() int {
	if h.rare == nil {
		return 0
	}
	return h.rare.recovered
}

// SetEvictingStep describes the step that made the nth eviction.
func (h *History) SetEvictingStep(n int, step spans.KeyStep) {
	if n <= maxEvictions {
		h.rare.evictions[n-1].Step = step
	}
}

// Resume notes the end of the last eviction.
func (h *History) Resume(on time.Time) {
	if r := h.rare; r.preemptions <= maxEvictions {
		r.evictions[r.preemptions-1].Resumed = on
	}
}

// Preemptions returns the number of evictions.
func (h *History) Preemptions() int {
	if h.rare == nil {
		return 0
	}
	return h.rare.preemptions
}

var nothingRare rare

// Fill writes the history into a record, but for its list of steps.
func (h *History) Fill(rec *spans.Request) {
	r := h.rare
	if r == nil {
		r = &nothingRare
	}
	rec.FirstStep, rec.FirstTokenStep = h.firstStep, r.firstTokenStep
	if h.firstTokenInFirstStep {
		rec.FirstTokenStep = h.firstStep
	}
	rec.PrefillTokens, rec.PrefillChunks = h.prefillTokens, h.prefillChunks
	rec.Preemptions, rec.Evictions, rec.StepTimes = r.preemptions, r.evictions, spans.StepTimes(r.times)
}

// AppendSteps appends the ranges of steps that the request was in.
func (h *History) AppendSteps(ranges []spans.StepRange) []spans.StepRange {
	if h.rare != nil {
		ranges = append(ranges, h.rare.earlier...)
	}
	if h.current.First > 0 {
		ranges = append(ranges, h.current)
	}
	return ranges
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
