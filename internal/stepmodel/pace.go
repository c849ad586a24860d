package stepmodel

import "time"

// NewNormalAfter is how long an engine must work at a lower speed before that
// counts as its normal one.
const NewNormalAfter = 30 * time.Minute

// paceSteps is about how many of the latest steps the pace follows.
const paceSteps = 16

// A pace is how fast an engine runs against its normal.
type pace struct {
	// ratio is how many times as long as normal the latest steps took.
	ratio float64
	// slowed is true from when the ratio passes a limit until it is half-way back.
	// While it is past half-way the engine is lagging, and has been for lagged.
	slowed, lagging bool
	lagged          time.Duration
}

// follow takes a step's ratio and time. No one step can double the pace's view of it,
// so that a single stall is no slowdown.
func (p *pace) follow(ratio, limit float64, took time.Duration) {
	p.ratio += (min(ratio, 2*max(p.ratio, 1)) - p.ratio) / paceSteps
	p.lagging = p.ratio > (1+limit)/2
	p.slowed = p.ratio > limit || p.slowed && p.lagging
	if p.lagging {
		p.lagged += took
	} else {
		p.lagged = 0
	}
}

// slowPace is the ratio from which an engine is slowed.
func (m *Model) slowPace() float64 { return slowFactor + m.noise[anyKind] }

// Speed returns the engine's speed of late against its normal: 0.5 if steps take
// twice as long as they did for the same load. It is 1 until the model is ready.
func (m *Model) Speed() float64 {
	if !m.Ready() {
		return 1
	}
	return 1 / max(m.pace.ratio, 1e-3)
}

// Slowed reports whether the engine is in a slowdown.
func (m *Model) Slowed() bool { return m.pace.slowed }
