package stepmodel

import "math"

// nonNegative returns the best values of the unknowns in use, none of them negative.
// It is non-negative least squares by principal pivoting: each round frees the unknown
// that would help most, or pins a negative one at zero.
func (e *equations) nonNegative(used []int) (solution [unknowns]float64) {
	// The equations in use move to the top left, scaled to a diagonal of 1. The ridge
	// keeps them positive definite when two terms cannot be told apart.
	const ridge, rounding = 1e-8, 1e-9
	n := len(used)
	var scale [unknowns]float64
	for i, unknown := range used {
		scale[i] = 1 / math.Sqrt(e.rows[unknown][unknown])
	}
	for i, unknown := range used {
		for j, other := range used {
			e.rows[i][j] = e.rows[unknown][other] * scale[i] * scale[j]
		}
		e.rows[i][n] = e.rows[unknown][unknowns] * scale[i]
		e.rows[i][i] += ridge
	}

	// The last column has a free unknown's value, and a pinned one's gradient.
	var free [unknowns]bool
	for range 8 * n {
		pivot, worst := -1, rounding
		for i := range n {
			violation := e.rows[i][n]
			if free[i] {
				// A negative value goes before any gradient.
				violation *= -1 / rounding
			}
			if violation > worst {
				pivot, worst = i, violation
			}
		}
		if pivot < 0 {
			break
		}
		e.sweep(pivot, n)
		free[pivot] = !free[pivot]
	}
	for i, unknown := range used {
		if free[i] && e.rows[i][n] > 0 {
			solution[unknown] = e.rows[i][n] * scale[i]
		}
	}
	return solution
}

// sweep is Goodnight's sweep operator on the first n equations. It solves for the
// pivot's unknown, and a second sweep takes that back.
func (e *equations) sweep(pivot, n int) {
	row := e.rows[pivot][:n+1]
	inverse := 1 / row[pivot]
	row[pivot] = 1
	for j := range row {
		row[j] *= inverse
	}
	for i := range n {
		if i == pivot {
			continue
		}
		other := e.rows[i][:len(row)]
		factor := other[pivot]
		other[pivot] = 0
		for j, value := range row {
			other[j] -= factor * value
		}
	}
}
