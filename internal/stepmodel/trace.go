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
	for range 2 {
		best = e.fit(sorted, &best)
	}
	blocks := make([]equations, 32)
	for i := range steps {
		blocks[i*len(blocks)/len(steps)].add(&best, &steps[i], best.scale(&steps[i], best.typical))
	}
	random := rand.New(rand.NewPCG(1, 1))
	others = slices.Repeat([]Fit{best}, n)
	for i := range others {
		e = equations{}
		for j := range blocks {
			weight := random.ExpFloat64()
			e.steps += weight * blocks[j].steps
			for row := range best.decode.end {
				for column, product := range blocks[j].rows[row][:best.decode.end] {
					e.rows[row][column] += weight * product
				}
			}
		}
		e.solve(&others[i])
	}
	return best, others
}
