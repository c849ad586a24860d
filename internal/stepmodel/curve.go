package stepmodel

import "math/bits"

// knots are the sizes at which a curve may bend: 1, 2, 3, 4, 6, 8, 12 and so on.
var knots = func() (all [32]float64) {
	all[0], all[1], all[2] = 1, 2, 3
	for i := 3; i < len(all); i++ {
		all[i] = 2 * all[i-2]
	}
	return all
}()

const segments = len(knots) - 1

// segmentOf returns the last knot below a size, or the first knot.
func segmentOf(size int) int {
	if size <= 2 {
		return 0
	}
	length := bits.Len(uint(size - 1))
	return min(2*length-3+(size-1)>>(length-2)&1, segments-1)
}

func width(segment int) float64 { return knots[segment+1] - knots[segment] }

// locate returns a size's segment, and how far along that it lies.
func locate(size int) (segment int, along float64) {
	segment = segmentOf(size)
	return segment, (float64(max(size, 1)) - knots[segment]) / width(segment)
}

// A curve gives a time for a size. It never falls.
type curve struct {
	values [len(knots)]float64
	// A size above cliff takes jump longer. A curve without one has a cliff of 0.
	cliff int
	jump  float64
	// Beyond the largest size that was fitted, the curve goes on at slopeBeyond.
	largest     int
	slopeBeyond float64
	// tried has the largest size that was fitted in each segment, or 0.
	tried [segments]int
}

func (c *curve) at(size int) float64 {
	value := c.between(min(size, c.largest))
	if size > c.largest {
		value += c.slopeBeyond * float64(size-max(c.largest, 1))
	}
	if size > c.cliff {
		value += c.jump
	}
	return value
}

func (c *curve) between(size int) float64 {
	i, along := locate(size)
	return c.values[i] + along*(c.values[i+1]-c.values[i])
}

// try notes a size that is fitted.
func (c *curve) try(size int) {
	i := segmentOf(size)
	c.tried[i], c.largest = max(c.tried[i], size), max(c.largest, size)
}

// roundUp returns the size if its segment was tried that far, and otherwise the next
// larger size that was tried, or the largest. Whatever the true curve does between
// those, it cannot be higher than at the larger.
func (c *curve) roundUp(size int) int {
	if size >= c.largest {
		return c.largest
	}
	i := segmentOf(size)
	if size <= c.tried[i] {
		return size
	}
	for c.tried[i] < size {
		i++
	}
	return c.tried[i]
}

// roundDown returns the largest size, up to this one, as far as which a segment was tried, or 0.
func (c *curve) roundDown(size int) int {
	for i := segmentOf(size); i >= 0; i-- {
		if c.tried[i] > 0 {
			return min(c.tried[i], size)
		}
	}
	return 0
}

// triedNear reports whether a size from about half to about twice this one was fitted.
func (c *curve) triedNear(size int) bool {
	for i := segmentOf(size / 2); i <= segmentOf(2*size); i++ {
		if c.tried[i] > 0 {
			return true
		}
	}
	return false
}

// setRises shapes the curve, and returns the mean slopes of its two halves.
func (c *curve) setRises(rises []float64) (lower, upper float64) {
	for i, rise := range rises {
		c.values[i+1] = c.values[i] + rise
	}
	half := c.largest / 2
	if half == 0 {
		return 0, 0
	}
	upper = (c.between(c.largest) - c.between(half)) / float64(c.largest-half)
	if half == 1 {
		return upper, upper
	}
	return c.between(half) / float64(half-1), upper
}
