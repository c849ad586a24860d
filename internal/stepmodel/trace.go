package stepmodel

import (
	"math/rand/v2"
	"slices"
)

// Review divides each step of a whole run, as a [Model] that followed it would, with
// the first steps judged in hindsight. If the steps overlapped, it first settles each
// with the next, and so changes their times.
func Review(steps []Step, overlapped bool) []Shares {
	var m Model
	shares := make([]Shares, len(steps))
	for i := range steps {
		if overlapped && i+1 < len(steps) && steps[i+1].Pause == 0 {
			launch := m.settle(steps[i], steps[i+1])
			steps[i].Took -= launch
			steps[i+1].Took += launch
		}
		ready := m.Ready()
		m.Observe(&steps[i], &shares[i])
		if !ready && m.Ready() {
			for first := range i {
				m.Judge(&steps[first], &shares[first])
			}
		}
	}
	return shares
}

// Bootstrap returns the best fit to some healthy steps, which are in order of time,
// and n that are about as good. A slow spell lasts for many steps, so it is a Bayesian
// block bootstrap. The same steps give the same fits.
func Bootstrap(steps []Step, n int) (best Fit, others []Fit) {
	sorted := make([]*Step, len(steps))
	for i := range steps {
		sorted[i] = &steps[i]
	}
	var e equations
	best = e.fitSteps(sorted)
	typical := typicalTime(sorted)

	blocks := make([]equations, 32)
	for i := range steps {
		s := &steps[i]
		if s.Tokens() <= best.tokens.largest && s.DecodeTokens <= best.decode.largest {
			blocks[i*len(blocks)/len(steps)].add(&best, s, max(best.time(&s.Load), typical/8))
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	others = slices.Repeat([]Fit{best}, n)
	for i := range others {
		e = equations{}
		for j := range blocks {
			e.addAll(&blocks[j], random.ExpFloat64())
		}
		e.solve(&others[i], typical)
	}
	return best, others
}
