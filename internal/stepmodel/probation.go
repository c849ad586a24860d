package stepmodel

import "math"

const (
	// A probation is decided by this many witnesses in a row, of which a prefill counts as
	// prefillWitnesses, or else ends after probationSteps.
	verdictWitnesses, prefillWitnesses = 8, 3
	probationSteps                     = 256
)

// A probation begins as the batch reaches a new size. A slowdown makes the batch grow, so
// what is learned from then on may be the slowdown's. If so, the loads that were known
// before, or the prefill, have become slower as well.
type probation struct {
	// These are the model's fit and confirmed decoding before step since, which is 0 if
	// there is no probation.
	fit              Fit
	confirmed, since int
	// jump is how many times as long as by that fit the new sizes take, and lastDecode is the
	// time of the last step without prefill.
	jump, lastDecode float64
	guilty, innocent int
}

// examine opens a probation, or hears a step in one, and undoes what was learned in it if
// that was a slowdown.
func (m *Model) examine(s *Step, v *verdict) {
	p, isNew := &m.probation, !s.prefills() && s.DecodeTokens > m.confirmed
	if p.since == 0 && !isNew {
		return
	}
	jump := min(v.took/max(v.total(), 1), 2)
	if isNew && !m.pace.slowed && (p.since == 0 || p.jump < m.slowPace() && jump > m.slowPace()) {
		*p = probation{fit: m.fit, confirmed: m.confirmed, since: m.seen, jump: jump}
	}
	if p.since == 0 {
		return
	}
	ratio, witnesses := p.hear(s)
	if p.jump > m.slowPace() && ratio > max(m.slowPace(), math.Sqrt(p.jump)) {
		p.guilty, p.innocent = p.guilty+witnesses, 0
	} else if witnesses > 0 {
		p.guilty = 0
		if ratio < 1+surprise && !v.stalled {
			p.innocent += witnesses
		}
	}
	switch {
	case p.guilty >= verdictWitnesses || m.pace.slowed && p.jump > m.slowPace():
		m.sample.forget(p.since)
		m.fit, m.confirmed, m.fittedAt, m.doubts = p.fit, p.confirmed, m.seen, m.doubts[:0]
		if !m.pace.slowed {
			m.pace = pace{ratio: p.jump, slowed: true, lagging: true}
		}
		p.since = 0
		m.judge(s, v)
	case p.innocent >= verdictWitnesses || m.pace.slowed || p.guilty == 0 && m.seen > p.since+probationSteps:
		p.since = 0
	}
}

// hear returns how many times its earlier time a step took, and as how many witnesses it counts.
func (p *probation) hear(s *Step) (ratio float64, witnesses int) {
	if !s.prefills() {
		p.lastDecode, ratio = s.time(), s.time()/max(p.fit.time(&s.Load), 1)
		if s.DecodeTokens <= p.confirmed && s.Context <= p.fit.mostContext {
			return ratio, 1
		}
		p.jump += (min(ratio, 2*p.jump) - p.jump) / 4
		return 0, 0
	}
	// A larger batch may cost anything, but it does not make the prefill dearer.
	known := s.Load
	known.DecodeTokens, known.Context = min(s.DecodeTokens, p.confirmed), min(s.Context, p.fit.mostContext)
	earlier := p.fit.shares(&known, new(Shares))
	switch {
	case known.Tokens() > p.fit.tokens.largest || p.fit.octaves&octave(known.Tokens()) == 0 || float64(earlier.Prefill) < earlier.base():
		return 0, 0
	case known == s.Load:
		return s.time() / max(earlier.total(), 1), prefillWitnesses
	}
	return (s.time() - max(p.lastDecode, earlier.base())) / float64(earlier.Prefill), prefillWitnesses
}
