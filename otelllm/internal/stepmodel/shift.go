package stepmodel

import "math"

const (
	// The engine's speed has changed once shiftSteps consecutive steps were all slower
	// than the fit says, or all faster, by more than shiftFactor.
	shiftSteps  = 8
	shiftFactor = 1.25
)

// A shift is such steps, so far.
type shift struct {
	steps  int
	slower bool
	// logRatios sums the logarithms of their times over what the fit says.
	logRatios float64
}

// watchSpeed takes a step's time over what the fit says, and stretches the whole fit
// when the engine's speed has changed. Left to itself the fit would blame the batch,
// since that grows as an engine slows down. Steps with prefill fit too loosely to tell.
func (m *Model) watchSpeed(k *kind, ratio float64) {
	if k != &m.decodeOnly {
		return
	}
	s, slower := &m.shift, ratio > 1
	if ratio < shiftFactor && ratio > 1/shiftFactor {
		s.steps = 0
		return
	}
	if s.steps == 0 || s.slower != slower {
		*s = shift{slower: slower}
	}
	s.logRatios += math.Log(ratio)
	if s.steps++; s.steps < shiftSteps {
		return
	}
	times := math.Exp(s.logRatios / shiftSteps)
	for _, k := range [...]*kind{&m.decodeOnly, &m.withPrefill} {
		k.stretch(times)
		k.drift, k.stalls = 0, 0
	}
	for i := range m.costs {
		m.costs[i] *= times
	}
	m.lastPrefill *= times
	s.steps = 0
}
