package stepmodel

import "math"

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
