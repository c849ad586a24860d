package stepmodel

// The terms of the fit. A step's time is the sum of each term times its cost.
const (
	termFloor = iota
	termDecode
	termContext
	termPrefill
	termAttention
	terms
)

type vector [terms]float64

// addScaled is written out, since it is most of the work of learning from a step.
func (v *vector) addScaled(x *vector, factor float64) {
	v[termFloor] += factor * x[termFloor]
	v[termDecode] += factor * x[termDecode]
	v[termContext] += factor * x[termContext]
	v[termPrefill] += factor * x[termPrefill]
	v[termAttention] += factor * x[termAttention]
}

// sums are the normal equations of a weighted least-squares fit.
type sums struct {
	xx [terms]vector
	xy vector
}

// add adds a step, of which only the first n terms are not zero.
func (s *sums) add(x *vector, n int, y, weight float64) {
	s.xy.addScaled(x, weight*y)
	for i := range s.xx[:n] {
		s.xx[i].addScaled(x, weight*x[i])
	}
}

// fade makes all that was added so far count for less.
func (s *sums) fade(factor float64) {
	for i := range terms {
		s.xy[i] *= factor
		for j := range terms {
			s.xx[i][j] *= factor
		}
	}
}

// stretch makes it as if every step so far had taken some times as long.
func (s *sums) stretch(times float64) {
	s.fade(1 / (times * times))
	for i := range terms {
		s.xy[i] *= times
	}
}

// solve returns the costs that fit both sets of steps best, none of them
// negative. A term's reluctance, as a share of its own weight, pulls its cost
// towards zero, and so decides between terms that the steps cannot tell apart.
func solve(a, b *sums, reluctance *vector) vector {
	var all sums
	var unused [terms]bool
	for i := range terms {
		all.xy[i] = a.xy[i] + b.xy[i]
		all.xx[i] = a.xx[i]
		all.xx[i].addScaled(&b.xx[i], 1)
		all.xx[i][i] *= 1 + reluctance[i]
		unused[i] = all.xx[i][i] == 0
	}
	for {
		costs := eliminate(all, &unused)
		// The last terms refine the first, so they are the first to go.
		negative := terms - 1
		for negative >= 0 && costs[negative] >= 0 {
			negative--
		}
		if negative < 0 {
			return costs
		}
		unused[negative] = true
	}
}

// eliminate solves the equations for the terms in use, by Gauss's method. They are
// positive definite, so the rows need no reordering.
func eliminate(s sums, unused *[terms]bool) (costs vector) {
	for i := range terms {
		if unused[i] {
			continue
		}
		for below := i + 1; below < terms; below++ {
			factor := s.xx[below][i] / s.xx[i][i]
			s.xy[below] -= factor * s.xy[i]
			for j := i + 1; j < terms; j++ {
				s.xx[below][j] -= factor * s.xx[i][j]
			}
		}
	}
	for i := terms - 1; i >= 0; i-- {
		if unused[i] {
			continue
		}
		rest := s.xy[i]
		for j := i + 1; j < terms; j++ {
			rest -= s.xx[i][j] * costs[j]
		}
		costs[i] = rest / s.xx[i][i]
	}
	return costs
}
