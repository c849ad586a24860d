package stepmodel

import (
	"math/bits"
	"math/rand/v2"
	"slices"
)

const (
	// A stratum keeps this many steps without prefill, or with. There are more strata
	// of the second kind.
	decodeRoom, prefillRoom = 24, 10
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
	seen  uint64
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

// offer gives a step its chance of a place, or a sure one.
func (s *sample) offer(step *Step, surely bool) {
	stratum, room := s.stratumOf(&step.Load), [...]uint64{decodeRoom, prefillRoom}[step.kind()]
	stratum.seen = min(stratum.seen+1, horizon)
	places := stratum.seen
	if surely {
		places = room
	}
	switch place, _ := bits.Mul64(s.random.Uint64(), places); {
	case len(stratum.steps) < int(room):
		stratum.steps = append(slices.Grow(stratum.steps, int(room)-len(stratum.steps)), *step)
	case place < room:
		stratum.steps[place] = *step
	}
}

// forget removes the steps from one on.
func (s *sample) forget(from int) {
	for i := range s.strata {
		s.strata[i].steps = slices.DeleteFunc(s.strata[i].steps, func(step Step) bool { return step.number >= from })
	}
}

func (s *sample) fit(earlier *Fit) Fit {
	s.all = s.all[:0]
	for i := range s.strata {
		for j := range s.strata[i].steps {
			s.all = append(s.all, &s.strata[i].steps[j])
		}
	}
	return s.equations.fit(s.all, earlier)
}
