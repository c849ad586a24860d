package analysis

import "math"

// Paces have the time of some steps by their size, so that two engines, or one at two
// times, can be compared under different loads.
type Paces map[size]pace

// A size is a step's load, on a log scale that is fine enough for like steps to take
// about as long.
type size struct{ decode, prefill, context int }

type pace struct{ steps, seconds float64 }

// Steps are compared only with so many of their size, and only if so many can be.
const fewestOfASize, fewestMatches = 3, 30

// Add adds a step, unless it stalled or was profiled.
func (p Paces) Add(s *Step) {
	scale := func(n, perOctave float64) int { return int(perOctave * math.Log2(1+n)) }
	if s.Stall == 0 && !s.Profiled {
		p.add(size{scale(float64(s.DecodeTokens), 3), scale(float64(s.PrefillTokens), 3), scale(float64(s.Context)/1000, 2)}, pace{1, s.Busy.Seconds()})
	}
}

func (p Paces) add(key size, more pace) {
	p[key] = pace{p[key].steps + more.steps, p[key].seconds + more.seconds}
}

// Merge adds other's steps.
func (p Paces) Merge(other Paces) {
	for key, more := range other {
		p.add(key, more)
	}
}

// Against returns how many times as long the steps take as a group's, less some of
// the group's, or 0 if too few are of the same size.
func (p Paces) Against(group, less Paces) float64 {
	var steps, took, usual float64
	for key, mine := range p {
		if others := group[key].steps - less[key].steps; others >= fewestOfASize {
			steps += mine.steps
			took += mine.seconds
			usual += mine.steps * (group[key].seconds - less[key].seconds) / others
		}
	}
	if steps < fewestMatches || usual <= 0 {
		return 0
	}
	return took / usual
}
