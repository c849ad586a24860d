package steptime

import (
	"math"
	"slices"
)

// The terms of a step's time.
const (
	floor = iota
	decodeTokens
	context
	attention
	// prefillTokens is for devices on which no token is free, such as a CPU.
	prefillTokens
	// anyPrefill is for engines that take a slower path when a step has prefill.
	anyPrefill
	// pastKnee counts the tokens beyond the knee. Up to there, a GPU computes them
	// in the time that it needs anyway to read the weights.
	pastKnee
	terms
)

// leastSeconds keeps a fitted time from being zero.
const leastSeconds = 1e-6

type vector [terms]float64

// A curve gives a step's time without noise.
type curve struct {
	knee  float64
	price vector
}

func (c *curve) seconds(w Work) float64 {
	price := &c.price
	total := price[floor] + price[decodeTokens]*float64(w.Decode) + price[context]*float64(w.Context)
	if w.Prefill > 0 {
		total += price[anyPrefill] + price[prefillTokens]*float64(w.Prefill) + price[attention]*float64(w.Attention)
	}
	if past := float64(w.Tokens()) - c.knee; past > 0 {
		total += price[pastKnee] * past
	}
	return max(total, leastSeconds)
}

// knees are the places where a knee is sought: from 8 to 4,096 tokens, 4% apart.
var knees = func() (all [145]float64) {
	for i := range all {
		all[i] = 8 * math.Exp2(float64(i)/16)
	}
	return all
}()

// A row is one of the normal equations of least squares: a term's products with
// each term, and last with the time.
type row [terms + 1]float64

func (r *row) add(other *row, factor float64) {
	for i := range r {
		r[i] += factor * other[i]
	}
}

// sums hold all that least squares needs of some steps, for every knee.
type sums struct {
	fixed          [pastKnee]row
	byKnee         [len(knees)]row
	squares, count float64
	// pastKnee counts the steps beyond each knee, whatever their weight.
	pastKnee [len(knees)]int
}

func (s *sums) add(sample Sample, weight float64) {
	values := row{
		floor: 1, decodeTokens: float64(sample.Decode), context: float64(sample.Context), attention: float64(sample.Attention),
		prefillTokens: float64(sample.Prefill), anyPrefill: float64(min(sample.Prefill, 1)), terms: sample.Seconds,
	}
	for term := range s.fixed {
		s.fixed[term].add(&values, weight*values[term])
	}
	for i, knee := range &knees {
		if values[pastKnee] = float64(sample.Tokens()) - knee; values[pastKnee] <= 0 {
			break
		}
		s.byKnee[i].add(&values, weight*values[pastKnee])
		s.pastKnee[i]++
	}
	s.squares += weight * sample.Seconds * sample.Seconds
	s.count++
}

// blockSums hold the sums of each stretch of a run.
type blockSums []sums

func sumBlocks(samples []Sample, scale []float64, leftOut []bool) blockSums {
	blocks := make(blockSums, 32)
	for i, sample := range samples {
		if !leftOut[i] {
			blocks[i*len(blocks)/len(samples)].add(sample, 1/(scale[i]*scale[i]))
		}
	}
	return blocks
}

// sum adds the blocks up, each with the next weight.
func (b blockSums) sum(nextWeight func() float64) *sums {
	var total sums
	for i := range b {
		block, weight := &b[i], nextWeight()
		for term := range total.fixed {
			total.fixed[term].add(&block.fixed[term], weight)
		}
		for knee := range total.byKnee {
			total.byKnee[knee].add(&block.byKnee[knee], weight)
			total.pastKnee[knee] += block.pastKnee[knee]
		}
		total.squares += weight * block.squares
		total.count += weight * block.count
	}
	return &total
}

// best returns the curve that fits best. A term that not every device has must
// pay its way, by the Bayesian information criterion.
func (s *sums) best() (best curve) {
	lowest := math.Inf(1)
	try := func(knee int, optional ...int) {
		price, residue := s.solve(knee, append([]int{floor, decodeTokens, context, attention}, optional...))
		parameters := len(optional)
		if slices.Contains(optional, pastKnee) {
			parameters++
		}
		// The bound keeps rounding errors from deciding among exact fits.
		score := s.count*math.Log(max(residue/s.count, 1e-10)) + float64(parameters)*math.Log(s.count)
		if score < lowest {
			lowest, best = score, curve{knee: knees[knee], price: price}
		}
	}
	try(0, prefillTokens)
	try(0, prefillTokens, anyPrefill)
	for knee := range knees {
		// A knee just below the few largest steps would fit their noise.
		if s.pastKnee[knee] < 8 {
			break
		}
		try(knee, pastKnee)
		try(knee, pastKnee, prefillTokens)
		try(knee, pastKnee, anyPrefill)
		try(knee, pastKnee, prefillTokens, anyPrefill)
	}
	return best
}

// solve prices the terms in use, and returns the sum of the squared errors. More
// work never takes less time, so a term whose price is negative is dropped.
func (s *sums) solve(knee int, use []int) (price vector, residue float64) {
	var equations [terms]row
	copy(equations[:], s.fixed[:])
	equations[pastKnee] = s.byKnee[knee]
	for term := range pastKnee {
		equations[term][pastKnee] = equations[pastKnee][term]
	}
	for {
		price = eliminate(equations, use)
		size := func(term int) float64 { return price[term] * math.Sqrt(equations[term][term]) }
		worst := floor
		for _, term := range use {
			if size(term) < size(worst) {
				worst = term
			}
		}
		if price[worst] >= 0 {
			break
		}
		use = slices.DeleteFunc(use, func(term int) bool { return term == worst })
	}
	residue = s.squares
	for _, term := range use {
		residue -= price[term] * equations[term][terms]
	}
	return price, residue
}

// eliminate solves the equations for the terms in use, by Gauss and Jordan's
// method. A term that the earlier ones already determine gets no price.
func eliminate(original [terms]row, use []int) (price vector) {
	equations := original
	var solved [terms]bool
	for _, term := range use {
		pivot := equations[term][term]
		if solved[term] = pivot > 1e-9*original[term][term]; !solved[term] {
			continue
		}
		for _, other := range use {
			if other != term {
				equations[other].add(&equations[term], -equations[other][term]/pivot)
			}
		}
	}
	for _, term := range use {
		if solved[term] {
			price[term] = equations[term][terms] / equations[term][term]
		}
	}
	return price
}
