package stepmodel

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// FirstSteps is how many steps the model must see before it is ready.
const FirstSteps = 32

// ColdSteps is how many of those a cold start may take.
const ColdSteps = 8

const (
	// Once this many steps were slow at loads that the fit does not know, with no
	// sign that the engine was, they are learned.
	doubtsToLearn = 6
	// A cliff adds at most highestCliff times a step's decoding or, on a fast device,
	// the slowestLaunch of its kernels one by one.
	highestCliff, slowestLaunch = 4, float64(60 * time.Millisecond)
	// A new load is refitted at once if the fit misses it by this share.
	surprise = 0.1
	// Refits come at most refitInterval steps apart. Surprises bring more, but
	// beyond a burst of surpriseBurst only one in surpriseInterval steps.
	refitInterval, surpriseInterval, surpriseBurst = 4096, 1024, 64
	// The noise follows about the last noiseSteps, from firstNoise on.
	noiseSteps, firstNoise = 64, 0.05
	anyKind                = 2
)

// A Model is one engine's. The zero Model has seen nothing.
type Model struct {
	fit       Fit
	sample    *sample
	pace      pace
	probation probation
	// noise is the mean relative error of late, in steps without prefill, with, and of anyKind.
	noise [3]float64
	// lastPrefill is the time that the load explained of the last step with prefill.
	lastPrefill float64

	// gathered are the steps to start afresh from, and seen counts those since the start.
	gathered []Step
	seen     int
	// confirmed is the most decoding at which a step without prefill, in which no cliff
	// can hide, has agreed with the fit.
	confirmed int
	// doubts are slow steps at loads that the fit does not know.
	doubts []Step
	// slowRun counts the slow steps that no cliff can explain, since decoding last took its normal time.
	slowRun int
	// wary is the excess up to which a new load is no excuse, just after a stall.
	wary float64
	// The last refit was at step fittedAt. Each surprise adds to debt, and each step pays one off.
	fittedAt, debt int
}

// Ready reports whether the model has seen enough to call anything a stall.
func (m *Model) Ready() bool { return m.seen >= FirstSteps }

// Observe divides a step's time, and learns from it unless it was slow. A step that
// computed nothing, or took no time, is only divided.
func (m *Model) Observe(s *Step, into *Shares) {
	if s.Tokens() == 0 || s.Took == 0 {
		m.Judge(s, into)
		return
	}
	if m.sample == nil {
		m.sample, m.pace.ratio, m.noise = new(sample), 1, [...]float64{firstNoise, firstNoise, firstNoise}
	}
	m.debt, m.seen = max(m.debt-1, 0), m.seen+1
	s.number = m.seen
	var v verdict
	m.judge(s, &v)
	if m.seen > FirstSteps {
		m.follow(s, &v)
	} else if !m.gather(s) && !v.stalled {
		// The fit is so young that it divides a step better for having seen it.
		familiar := v.familiar
		m.learn(s, &v, true)
		m.judge(s, &v)
		v.familiar = familiar
	}
	m.divide(s, &v, into)
	if s.prefills() {
		m.lastPrefill = float64(into.Work())
	}
}

// gather keeps a step, and reports whether it has started afresh from the last
// [FirstSteps]. It fits the faster ones, and judges each of the others by those before it,
// with the earliest last. So a cold start's slow steps teach nothing.
func (m *Model) gather(s *Step) (restarted bool) {
	m.gathered = append(m.gathered, *s)
	m.gathered[len(m.gathered)-1].number = 0
	if len(m.gathered) < FirstSteps {
		return false
	}
	steps := slices.Concat(m.gathered[ColdSteps:], m.gathered[:ColdSteps])
	slices.SortStableFunc(steps[:FirstSteps-ColdSteps], func(a, b Step) int { return cmp.Compare(a.time(), b.time()) })
	*m = Model{sample: new(sample), pace: pace{ratio: 1}, noise: m.noise, seen: FirstSteps}
	for i := range FirstSteps / 2 {
		m.sample.offer(&steps[i], true)
	}
	m.refit()
	for i := FirstSteps / 2; i < FirstSteps; i++ {
		var v verdict
		m.judge(&steps[i], &v)
		if !v.stalled {
			m.learn(&steps[i], &v, true)
		} else if i >= FirstSteps-ColdSteps {
			m.wary = max(m.wary, v.warning())
		}
	}
	m.refit()
	return true
}

// follow takes a step once the model is ready.
func (m *Model) follow(s *Step, v *verdict) {
	if m.wary > stallFloor || v.stalled {
		m.wary = max(m.wary/2, v.warning())
	}
	m.examine(s, v)
	unknown := s.DecodeTokens > m.confirmed
	if s.prefills() {
		unknown = s.Tokens() > m.fit.tokens.largest || s.DecodeTokens > max(m.fit.decode.largest, m.confirmed)
	}
	unknown = unknown || m.sample.stratumOf(&s.Load).thin()
	if m.doubt(s, v, unknown) {
		return
	}
	// The batch grows as an engine slows down, and a new load is then no excuse.
	ratio := v.took / max(v.total(), 1)
	if !m.pace.slowed && !v.familiar {
		ratio = v.took / max(min(v.took, v.most), v.total(), 1)
	}
	if v.familiar || v.slow || m.pace.slowed {
		m.pace.follow(ratio, m.slowPace(), s.Pause+s.Took)
	}

	// An engine that stays faster than its normal had been slow while that was learned.
	if m.pace.lagged < NewNormalAfter && m.pace.ratio*m.slowPace() > 1 {
		m.gathered = m.gathered[:0]
	} else if m.gather(s) {
		return
	}
	if v.stalled || s.Disturbed || m.pace.slowed || m.pace.lagging && v.familiar {
		return
	}
	if v.familiar {
		off := min(math.Abs(ratio/m.pace.ratio-1), v.tolerance-1)
		for _, kind := range [...]int{s.kind(), anyKind} {
			m.noise[kind] += (off - m.noise[kind]) / noiseSteps
		}
	}
	if v.slow {
		return
	}
	if m.pace.lagging {
		s = &Step{Load: s.Load, Took: duration(v.took / m.pace.ratio), number: s.number}
	}
	m.learn(s, v, !v.familiar || unknown)
}

// doubt holds back a slow step whose unknown load may be to blame, and reports whether it did.
func (m *Model) doubt(s *Step, v *verdict, unknown bool) bool {
	switch {
	case !v.slow:
		if s.DecodeTokens > 0 && v.took-v.total() <= (v.tolerance-1)*v.base() {
			m.slowRun = 0
		}
		m.doubts = slices.DeleteFunc(m.doubts, func(doubt Step) bool { return refutes(s, &doubt) })
		return false
	case !unknown, s.Disturbed, v.took-v.most > max(highestCliff*v.base(), slowestLaunch):
		m.slowRun++
		return false
	case m.slowRun > 1, m.pace.slowed:
		// The batch has grown because steps were slow, and this is more of the same.
		return false
	}
	m.doubts = append(m.doubts, *s)
	if len(m.doubts) == doubtsToLearn {
		for i := range m.doubts {
			m.sample.offer(&m.doubts[i], true)
		}
		m.doubts = m.doubts[:0]
		m.refitForSurprise()
	}
	return true
}

// refutes reports whether a step that was not slow shows that a doubt's load was not
// what made that one slow.
func refutes(s, doubt *Step) bool {
	return s.DecodeTokens >= doubt.DecodeTokens/2 && s.Tokens() >= doubt.Tokens() && s.prefills() == doubt.prefills()
}

// learn offers a healthy step to the sample. An instructive step is sure of a place.
func (m *Model) learn(s *Step, v *verdict, instructive bool) {
	if !s.prefills() && v.took <= v.tolerance*v.total() {
		m.confirmed = max(m.confirmed, s.DecodeTokens)
	}
	m.sample.offer(s, instructive)
	if instructive && math.Abs(v.took-v.total()) > max(surprise, v.tolerance-slowFactor)*v.took {
		m.refitForSurprise()
	}
	if m.seen-m.fittedAt >= min(m.seen/3, refitInterval) {
		m.refit()
	}
}

func (m *Model) refitForSurprise() {
	if m.debt < surpriseBurst*surpriseInterval {
		m.debt += surpriseInterval
		m.refit()
	}
}

func (m *Model) refit() { m.fit, m.fittedAt = m.sample.fit(&m.fit), m.seen }

// Predict returns the shares of a load's time at the engine's normal speed.
func (m *Model) Predict(l Load) Shares { return *m.fit.shares(&l, new(Shares)) }

// Most returns the longest that a load may take at that speed. It is more than
// predicted if the load is a new one.
func (m *Model) Most(l Load) time.Duration {
	most, _ := m.fit.most(&l, m.fit.time(&l))
	return duration(most)
}

// Knows reports whether the model has seen steps of about a load's size. If not, what
// it predicts for that load is an estimate.
func (m *Model) Knows(l Load) bool {
	size := octave(l.Tokens())
	return m.fit.octaves&(size/2|size|2*size) != 0
}

// KnowsAlone reports whether the model can tell what one decoder takes from what others add.
func (m *Model) KnowsAlone() bool {
	// The first two strata are those of one decoder and of two.
	return m.sample != nil && (!m.sample.strata[0].thin() || !m.sample.strata[1].thin() && m.fit.decode.largest > 2)
}

// PrefillShare returns one chunk's share, from 0 to 1, of all the prefill in a step.
func (m *Model) PrefillShare(chunk, all Chunk) float64 {
	byTokens := float64(chunk.Tokens) / float64(max(all.Tokens, 1))
	if chunk == all {
		return byTokens
	}
	whole, perPair := float64(m.fit.shares(&Load{Prefill: all}, new(Shares)).Prefill), m.fit.costs[termAttention]
	if whole == 0 {
		return byTokens
	}
	attention := perPair * float64(all.Attention)
	return min((max(whole-attention, 0)*byTokens+perPair*float64(chunk.Attention))/whole, 1)
}

// Longest returns a time that no healthy step exceeds, if it prefills at most the
// given number of tokens.
func (m *Model) Longest(prefillTokens int) time.Duration {
	f := &m.fit
	tokens := max(prefillTokens, f.tokens.largest)
	l := Load{DecodeTokens: f.decode.largest, Context: f.mostContext, Prefill: Chunk{tokens, max(f.mostPairs, tokens*tokens/2)}}
	// The curve may have been flat as far as it was tried.
	longest := max(f.time(&l), f.time(&Load{Prefill: Chunk{Tokens: f.tokens.largest}})*float64(tokens)/float64(max(f.tokens.largest, floorTokens)))
	return min(duration(stallFactor*longest*max(m.pace.ratio, 1)), time.Hour)
}
