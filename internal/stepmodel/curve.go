package stepmodel

import "math/bits"

// knots are the sizes at which a curve may bend.
var knots = [...]float64{
	1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024,
	1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152, 65536,
}

// segmentOf returns the last knot below a size, or the first knot.
func segmentOf(size int) int {
	if size <= 2 {
		return 0
	}
	length := bits.Len(uint(size - 1))
	return min(2*length-3+(size-1)>>(length-2)&1, len(knots)-2)
}

func width(segment int) float64 { return knots[segment+1] - knots[segment] }

// A curve gives a time for a size. It starts at 0, and never falls.
type curve struct {
	values, slopes [len(knots)]float64
	// A size above cliff takes jump longer. A curve without one has a cliff of 0.
	cliff int
	jump  float64
	// Beyond the largest size that was fitted, the curve goes on at slopeBeyond.
	largest     int
	slopeBeyond float64
	// In the equations its jump is the unknown first, and those up to end are for its knots.
	first, end int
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
	i := segmentOf(size)
	return c.values[i] + c.slopes[i]*(float64(max(size, 1))-knots[i])
}

// set shapes the curve by a solution, and returns the mean slopes of its two halves.
func (c *curve) set(solution []float64) (lower, upper float64) {
	c.jump = solution[c.first]
	for i, rise := range solution[c.first+1 : c.end] {
		c.values[i+1], c.slopes[i] = c.values[i]+rise, rise/width(i)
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
