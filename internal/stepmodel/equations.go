package stepmodel

// The unknowns are the linear terms' costs, and then one for each knot of each curve.
const (
	firstTokenKnot  = linearTerms
	firstDecodeKnot = firstTokenKnot + len(knots)
	unknowns        = firstDecodeKnot + len(knots)
)

// The weights of what is assumed where the steps do not decide, as shares of one step's.
const (
	// smoothness makes a slope follow its neighbours.
	smoothness = 0.1
	// reluctance gives time to the floor, which blames nobody.
	reluctance = 0.01
)

// reluctances decide between terms that the steps cannot tell apart. Context is a
// likelier cause than the batch, and a cliff a less likely one.
var reluctances = [linearTerms]float64{
	termContext: reluctance / 3, termAttention: reluctance, termPrefill: reluctance, termAnyPrefill: reluctance,
	termTokenCliff: 10 * reluctance, termDecodeCliff: 10 * reluctance,
}

// equations are the normal equations of weighted least squares. A row has an unknown's
// products with each unknown, and last with the time.
type equations struct {
	rows  [unknowns][unknowns + 1]float64
	steps float64
}

// add adds a step, whose error counts relative to scale. A knot's unknown is the
// curve's value there, so that a step touches only the two knots around it.
func (e *equations) add(f *Fit, s *Step, scale float64) {
	if s.prefills() {
		// These fit more loosely, and must not bend what the others show.
		scale *= 2
	}
	var at [linearTerms + 4]int
	var x [len(at)]float64
	n := 0
	put := func(unknown int, value float64) {
		if value != 0 {
			at[n], x[n] = unknown, value/scale
			n++
		}
	}
	for term, value := range f.linear(&s.Load) {
		put(term, value)
	}
	i, along := locate(s.Tokens())
	put(firstTokenKnot+i, 1-along)
	put(firstTokenKnot+i+1, along)
	i, along = locate(s.DecodeTokens)
	put(firstDecodeKnot+i, 1-along)
	put(firstDecodeKnot+i+1, along)

	y := s.time() / scale
	for a := range n {
		row := &e.rows[at[a]]
		for b := range n {
			row[at[b]] += x[a] * x[b]
		}
		row[unknowns] += x[a] * y
	}
	e.steps++
}

func (e *equations) addAll(other *equations, weight float64) {
	for i := range e.rows {
		for j, product := range &other.rows[i] {
			e.rows[i][j] += weight * product
		}
	}
	e.steps += weight * other.steps
}

// solve sets the costs and the curves of a fit that has tried the steps, and uses up
// the equations. typical is the time of a small step.
func (e *equations) solve(f *Fit, typical float64) {
	var buffer [unknowns]int
	used := buffer[:0]
	for term := range linearTerms {
		if e.rows[term][term] > 0 {
			used = append(used, term)
		}
		e.rows[term][term] *= 1 + reluctances[term]/max(e.steps, 1)
	}
	e.toRises(firstTokenKnot)
	e.toRises(firstDecodeKnot)
	used = e.assume(used, firstTokenKnot, f.tokens.largest, f.decode.largest, typical)
	used = e.assume(used, firstDecodeKnot, f.decode.largest, f.decode.largest, typical)

	solution := e.nonNegative(used)
	copy(f.costs[:], solution[:])
	f.tokens.jump, f.decode.jump = solution[termTokenCliff], solution[termDecodeCliff]
	// The last segment may hold little but noise, so the curves go on as their upper halves
	// do. A batch is padded, though, and a rise in only one half is more likely a stair.
	_, f.tokens.slopeBeyond = f.tokens.setRises(solution[firstTokenKnot+1 : firstDecodeKnot])
	lower, upper := f.decode.setRises(solution[firstDecodeKnot+1:])
	f.decode.slopeBeyond = min(lower, upper)
}

// toRises changes a curve's unknowns from its values to its rises from knot to knot,
// which are what must not be negative. A rise lifts all the values after it.
func (e *equations) toRises(first int) {
	for knot := first + len(knots) - 2; knot > first; knot-- {
		if e.rows[knot+1][knot+1] == 0 {
			continue
		}
		for j, product := range &e.rows[knot+1] {
			e.rows[knot][j] += product
		}
		for i := range e.rows {
			e.rows[i][knot] += e.rows[i][knot+1]
		}
	}
}

// assume adds a curve's rises, up to its largest size, to the unknowns in use. It
// penalises each bend, and any slope at the sizes that decoding alone has.
func (e *equations) assume(used []int, first, largest, mostDecode int, typical float64) []int {
	weight := 1 / (typical * typical)
	for i := 0; i < segments && knots[i] < float64(largest); i++ {
		rise := first + i + 1
		used = append(used, rise)
		if knots[i] < float64(mostDecode) {
			e.rows[rise][rise] += reluctance * weight * float64(mostDecode) / width(i)
		}
		if i > 0 {
			wider := width(i) / width(i-1)
			e.rows[rise][rise] += smoothness * weight
			e.rows[rise-1][rise-1] += smoothness * weight * wider * wider
			e.rows[rise][rise-1] -= smoothness * weight * wider
			e.rows[rise-1][rise] -= smoothness * weight * wider
		}
	}
	return used
}
