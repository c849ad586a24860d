package stepmodel

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// A stratum keeps this many steps without prefill, or with. There are more strata
	// of the second kind.
	decodeRoom, prefillRoom = 24, 6
	// horizon is about how many of its latest steps a stratum's are drawn from.
	horizon = 1 << 14
	// A stratum with fewer steps than this is thin.
	enoughSteps = 4
	// Steps with prefill are grouped by the powers of 2 in that, and of 8 in their decoding.
	prefillSizes, decodeSizes = 18, 4
)

// A sample holds some of the healthy steps, in a reservoir for each stratum of loads.
// So a rare load is not forgotten for a common one, and the memory is bounded.
type sample struct {
	strata [len(knots) + prefillSizes*decodeSizes]stratum
	random rand.PCG
	// These are kept only so that a refit allocates nothing.
	all       []*Step
	equations equations
}

type stratum struct {
	steps []Step
	seen  int
}

func (s *sample) stratumOf(l *Load) *stratum {
	if !l.prefills() {
		// A single decoder has its own, since only it shows the floor.
		return &s.strata[segmentOf(l.DecodeTokens)+min(l.DecodeTokens-1, 1)]
	}
	prefill := min(bits.Len(uint(l.Prefill.Tokens)), prefillSizes-1)
	decode := min((bits.Len(uint(l.DecodeTokens))+2)/3, decodeSizes-1)
	return &s.strata[len(knots)+prefill*decodeSizes+decode]
}

func (s *stratum) thin() bool { return len(s.steps) < enoughSteps }

// offer gives a step its chance of a place, or a sure one, and reports whether it got it.
func (s *sample) offer(step *Step, surely bool) bool {
	stratum, room := s.stratumOf(&step.Load), decodeRoom
	if step.prefills() {
		room = prefillRoom
	}
	stratum.seen = min(stratum.seen+1, horizon)
	if stratum.steps == nil {
		stratum.steps = make([]Step, 0, room)
	}
	if len(stratum.steps) < room {
		stratum.steps = append(stratum.steps, *step)
		return true
	}
	places := stratum.seen
	if surely {
		places = room
	}
	place, _ := bits.Mul64(s.random.Uint64(), uint64(places))
	if place >= uint64(room) {
		return false
	}
	stratum.steps[place] = *step
	return true
}

// forget removes the steps from one on.
func (s *sample) forget(from int) {
	for i := range s.strata {
		s.strata[i].steps = slices.DeleteFunc(s.strata[i].steps, func(step Step) bool { return step.number >= from })
	}
}

func (s *sample) fit() Fit {
	s.all = s.all[:0]
	for i := range s.strata {
		for j := range s.strata[i].steps {
			s.all = append(s.all, &s.strata[i].steps[j])
		}
	}
	return s.equations.fitSteps(s.all)
}

// fitSteps fits some steps, which it sorts, in two passes. The first measures each
// error against the step's own time, which limits the pull of a stall. That favours
// the faster steps, so the second measures against the first fit, and leaves out stalls.
func (e *equations) fitSteps(steps []*Step) Fit {
	var first Fit
	first.findCliffs(steps)
	second, typical := first, typicalTime(steps)

	*e = equations{}
	for _, s := range steps {
		first.try(&s.Load)
		e.add(&first, s, max(s.time(), typical))
	}
	e.solve(&first, typical)

	*e = equations{}
	for _, s := range steps {
		p := first.parts(&s.Load)
		fitted := p.total()
		if s.time() < 2*fitted+(stallFactor-2)*p.base()+stallFloor {
			second.try(&s.Load)
			e.add(&second, s, max(fitted, typical/8))
		}
	}
	e.solve(&second, typical)
	return second
}

// typicalTime returns the mean time of the steps without prefill, or else of all.
func typicalTime(steps []*Step) float64 {
	var sums, counts [2]float64
	for _, s := range steps {
		kind := min(s.Prefill.Tokens, 1)
		sums[kind] += s.time()
		counts[kind]++
	}
	if counts[0] == 0 {
		sums[0], counts[0] = sums[1], max(counts[1], 1)
	}
	return max(sums[0]/counts[0], float64(time.Nanosecond))
}
