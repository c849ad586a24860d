package steptime

import (
	"math"
	"math/rand/v2"
)

const (
	// A step is far from those seen if it has this many times their most tokens,
	// or their most decoding. Decoding gets more room, since it is a few tokens
	// on a curve that prefill has traced much further.
	farTokens, farDecode = 4, 8
	// leastDoubt makes a step four times the largest seen unsure by about 15%.
	leastDoubt = 0.05
	// noiseRun is the mean number of recorded steps whose noise is replayed in a row.
	noiseRun = 64
)

// A Device is one way that the recorded device could be: one of the equally good
// fits, and its own stream of noise. It is for one goroutine.
type Device struct {
	model  *Model
	fit    curve
	random *rand.Rand
	// lean says how much slower or faster than the fit this device is beyond the
	// steps that were seen, in standard deviations.
	lean       float64
	next       [2]int
	total, far float64
}

// Device returns the nth device. The same n gives the same one.
func (m *Model) Device(n int) *Device {
	d := &Device{model: m, fit: m.fits[n%len(m.fits)], random: rand.New(rand.NewPCG(2, uint64(n)))}
	d.lean = d.random.NormFloat64()
	for class, ratios := range m.noise {
		d.next[class] = d.random.IntN(len(ratios))
	}
	return d
}

// Run returns the seconds that a step takes.
func (d *Device) Run(w Work) float64 {
	m := d.model
	seconds := d.fit.seconds(w)
	seconds *= d.noise(m.class(seconds))

	// Resampling cannot show how wrong the curve is beyond the largest recorded step,
	// so there the device leans away from it, the further out the more.
	tokens := max(float64(w.Tokens())/m.largest.tokens, 1)
	decode := max(float64(w.Decode)/m.largest.decode, float64(w.Context)/m.largest.context, 1)
	if tokens > 1 || decode > 1 {
		seconds *= math.Exp(d.lean * max(m.tokenDoubt*math.Log(tokens), leastDoubt*math.Log(decode)))
	}
	d.total += seconds
	if tokens > farTokens || decode > farDecode {
		d.far += seconds
	}
	return seconds
}

// FarShare is the share of the time so far that went to steps far larger than
// any that was recorded.
func (d *Device) FarShare() float64 { return d.far / max(d.total, leastSeconds) }

// noise returns the next ratio of true to fitted time. The recorded ones are taken in
// runs, since one slow step often follows another.
func (d *Device) noise(class int) float64 {
	ratios, next := d.model.noise[class], &d.next[class]
	if d.random.IntN(noiseRun) == 0 {
		*next = d.random.IntN(len(ratios))
	} else if *next++; *next == len(ratios) {
		*next = 0
	}
	return ratios[*next]
}
