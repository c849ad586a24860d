package spans

import (
	"iter"
	"time"
)

// A Part is one of the ways in which a request spends time.
type Part uint8

// The parts of a [Budget].
const (
	// PartFrontend is from arrival until queued, and from the last output until End.
	PartFrontend Part = iota
	// PartQueue is from queued until the first step starts.
	PartQueue
	// PartPrefill is in a step, up to and including the one with the first output.
	PartPrefill
	// PartDecode is in a later step.
	PartDecode
	// PartDecodeShared is the same, while another member prefills or recomputes.
	PartDecodeShared
	// PartPreempted is from the start of the evicting step until the next step starts.
	PartPreempted
	// PartRecompute is in a step after an eviction, up to and including the one with
	// the next output.
	PartRecompute
	// PartBetweenSteps is admitted, but in no step.
	PartBetweenSteps
)

var partNames = [...]string{"frontend", "queue", "prefill", "decode", "decode_shared", "preempted", "recompute", "between_steps"}

// String returns the part's name in labels and reports, such as "decode_shared".
func (p Part) String() string {
	if int(p) >= len(partNames) {
		return "unknown"
	}
	return partNames[p]
}

// A Budget splits a request's time by [Part]. Every moment belongs to one part,
// so the parts add up to the span.
type Budget [len(partNames)]time.Duration

// All yields each part with its time, zeros included.
func (b *Budget) All() iter.Seq2[Part, time.Duration] {
	return func(yield func(Part, time.Duration) bool) {
		for part, spent := range b {
			if !yield(Part(part), spent) {
				return
			}
		}
	}
}

// Total is the sum of the parts.
func (b *Budget) Total() (total time.Duration) {
	for _, spent := range b {
		total += spent
	}
	return total
}
