package stepmodel

import "math"

// The linear terms come first among the unknowns, and then each curve's.
const (
	// termTime is the right-hand side.
	termTime = iota
	termFloor
	termContext
	termAttention
	// termPrefill is what a token of prefill costs more than one of decoding.
	termPrefill
	// termAnyPrefill is for engines that take a slower path when a step has prefill.
	termAnyPrefill
	linearTerms

	maxUnknowns = linearTerms + 2*len(knots)
)

// The weights of what is assumed where the steps do not decide, as shares of one step's.
const (
	// smoothness makes a slope follow its neighbours.
	smoothness = 0.1
	// reluctance gives time to the floor, which blames nobody.
	reluctance = 0.01
)

// reluctances decide between terms that the steps cannot tell apart. Context is a
// likelier cause than the batch.
var reluctances = [linearTerms]float64{termContext: reluctance / 3, termAttention: reluctance, termPrefill: reluctance, termAnyPrefill: reluctance}

// equations are the normal equations of weighted least squares. A row has an unknown's
// products with each unknown.
type equations struct {
	rows  [maxUnknowns][maxUnknowns]float64
	steps float64
}

// add adds a step, whose error counts relative to scale. A knot's unknown is the
// curve's value there, so that a step touches only the two knots around it.
func (e *equations) add(f *Fit, s *Step, scale float64) {
	if s.prefills() {
		// These fit more loosely, and must not bend what the others show.
		scale *= 2
	}
	var at [linearTerms + 6]int
	var x [len(at)]float64
	n := 0
	put := func(unknown int, value float64) {
		if value != 0 {
			at[n], x[n] = unknown, value/scale
			n++
		}
	}
	putCurve := func(c *curve, size int) {
		if c.cliff > 0 && size > c.cliff {
			put(c.first, 1)
		}
		i := segmentOf(size)
		along := (float64(max(size, 1)) - knots[i]) / width(i)
		if i > 0 {
			put(c.first+i, 1-along)
		}
		put(c.first+i+1, along)
	}
	for term, value := range [...]int{
		termTime: int(s.Pause + s.Took), termFloor: 1, termContext: s.Context,
		termAttention: s.Prefill.Attention, termPrefill: s.Prefill.Tokens, termAnyPrefill: s.kind(),
	} {
		put(term, float64(value))
	}
	putCurve(&f.tokens, s.Tokens())
	putCurve(&f.decode, s.DecodeTokens)
	for a := range n {
		for b := range n {
			e.rows[at[a]][at[b]] += x[a] * x[b]
		}
	}
	e.steps++
}

// solve sets the costs and the curves of the fit that the steps were added for, and uses up
// the equations.
func (e *equations) solve(f *Fit) {
	for term, weight := range reluctances {
		e.rows[term][term] *= 1 + weight/max(e.steps, 1)
	}
	e.assume(f, &f.tokens)
	e.assume(f, &f.decode)
	solution := e.nonNegative(f.decode.end)
	copy(f.costs[:], solution[:])
	// The last segment may hold little but noise, so the curves go on as their upper halves
	// do. A batch is padded, though, and a rise in only one half is more likely a stair.
	_, f.tokens.slopeBeyond = f.tokens.set(solution[:])
	lower, upper := f.decode.set(solution[:])
	f.decode.slopeBeyond = min(lower, upper)
}

// assume changes a curve's unknowns from its values to its rises from knot to knot, which are
// what must not be negative. It penalises a cliff, each bend, and any slope at the sizes that
// decoding alone has.
func (e *equations) assume(f *Fit, c *curve) {
	// A rise lifts all the values after it.
	for knot := c.end - 2; knot > c.first; knot-- {
		for j := range f.decode.end {
			e.rows[knot][j] += e.rows[knot+1][j]
		}
		for i := range f.decode.end {
			e.rows[i][knot] += e.rows[i][knot+1]
		}
	}
	e.rows[c.first][c.first] *= 1 + 10*reluctance/max(e.steps, 1)
	weight, mostDecode := 1/(f.typical*f.typical), float64(f.decode.largest)
	for i := range c.end - c.first - 1 {
		rise := c.first + i + 1
		if knots[i] < mostDecode {
			e.rows[rise][rise] += reluctance * weight * mostDecode / width(i)
		}
		if i > 0 {
			wider := width(i) / width(i-1)
			e.rows[rise][rise] += smoothness * weight
			e.rows[rise-1][rise-1] += smoothness * weight * wider * wider
			e.rows[rise][rise-1] -= smoothness * weight * wider
			e.rows[rise-1][rise] -= smoothness * weight * wider
		}
	}
}

// nonNegative returns the best values of the first n unknowns, none of them negative.
// It is non-negative least squares by principal pivoting: each round frees the unknown
// that would help most, or pins a negative one at zero.
func (e *equations) nonNegative(n int) (solution [maxUnknowns]float64) {
	// The ridge keeps the equations positive definite when two terms cannot be told apart.
	const ridge, rounding = 1e-8, 1e-9
	var unit [maxUnknowns]float64
	for i := range n {
		unit[i] = math.Sqrt(e.rows[i][i])
		e.rows[i][i] *= 1 + ridge
	}
	// The column of the time has a free unknown's value, and a pinned one's gradient.
	var free [maxUnknowns]bool
	for range 8 * n {
		pivot, worst := termTime, rounding
		for i := termFloor; i < n; i++ {
			violation := e.rows[i][termTime] / unit[i]
			solution[i] = 0
			if free[i] {
				// A negative value goes before any gradient.
				violation, solution[i] = -e.rows[i][termTime]*unit[i]/rounding, max(e.rows[i][termTime], 0)
			}
			if violation > worst {
				pivot, worst = i, violation
			}
		}
		if pivot == termTime {
			break
		}
		e.sweep(pivot, n)
		free[pivot] = !free[pivot]
	}
	return solution
}

// sweep is the symmetric sweep operator, on the lower triangle alone. It solves for the
// pivot's unknown, and a second sweep takes that back.
func (e *equations) sweep(pivot, n int) {
	var column [maxUnknowns]float64
	for i := range n {
		column[i] = e.rows[max(i, pivot)][min(i, pivot)]
	}
	inverse := 1 / column[pivot]
	for i := range n {
		row, factor := e.rows[i][:i+1], column[i]*inverse
		for j, value := range column[:len(row)] {
			row[j] -= factor * value
		}
	}
	for i := range n {
		e.rows[max(i, pivot)][min(i, pivot)] = column[i] * math.Abs(inverse)
	}
	e.rows[pivot][pivot] = -inverse
}
