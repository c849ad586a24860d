package whatif

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	// minSteps is the fewest healthy steps from which a device is learned.
	minSteps = 50
	// fitsOfADevice is how many equally good fits the replays take turns with.
	fitsOfADevice = 100
	// A step is far from those seen if it has this many times their most tokens,
	// or their most decoding. Decoding gets more room, since it is a few tokens
	// on a curve that prefill has traced much further.
	farTokens, farDecode = 4, 8
	// leastDoubt makes a step four times the largest seen unsure by about 20%.
	leastDoubt = 0.07
	// leastWander is how much a real device's speed differs from one run to the next, as a
	// standard deviation.
	leastWander = 0.01
	// The misfit is judged by the means of spell steps in a row, and is never below leastMisfit.
	spell, leastMisfit = 16, 0.15
	// noiseRun is the mean number of recorded steps whose noise is replayed in a row.
	noiseRun = 64
)

// A device is all that an engine's recorded steps say of their times.
type device struct {
	best stepmodel.Fit
	fits []stepmodel.Fit
	// noise holds the ratios of true to fitted time, in their recorded order, for steps
	// without prefill and with. A hiccup is a larger part of a short step.
	noise [2][]float64
	// misfit, up to 1, says how far the fit's residuals are from pure noise. Those of real GPUs
	// come in spells, and give 1. It scales the margins for what no replay shows.
	misfit float64
	// wander is how much the speed differs between runs. tokenDoubt is the error of a
	// step's time, for each factor of e by which it has more tokens than any seen.
	wander, tokenDoubt float64
	// troubles are in order of time, and have no part in the fits or the noise.
	troubles []trouble
}

// A trouble is a recorded step that stalled for some seconds, or from which on the steps took
// other times as long as they should.
type trouble struct {
	from, until  float64
	times, stall float64
}

// learnDevice returns nil if too few of the parts' steps were healthy. If like is not nil
// the device has that one's curves, and its own steps give only its speed and its troubles.
func learnDevice(parts []*part, like *device) *device {
	steps, starts := timedSteps(parts)
	d, healthy, before := new(device), make([]stepmodel.Step, 0, len(steps)), 1.0
	for i, s := range stepmodel.Review(steps, overlaps(parts)) {
		if s.Excess() == 0 {
			healthy = append(healthy, steps[i])
		}
		times, stall := 1+s.Slowdown.Seconds()/max(s.Work(), 1).Seconds(), s.Stall+s.Unexplained
		if times != before || stall > 0 {
			d.troubles = append(d.troubles, trouble{starts[i], starts[i] + (s.Work() + s.Excess()).Seconds(), times, stall.Seconds()})
		}
		before = times
	}
	if len(healthy) < minSteps {
		return nil
	}

	if like != nil {
		d.best, d.fits = like.best, like.fits
	} else {
		d.best, d.fits = stepmodel.Bootstrap(healthy, fitsOfADevice)
	}
	ratios, longest := make(series, len(healthy)), time.Duration(1)
	for i, s := range healthy {
		fitted, kind := max(d.best.Time(s.Load), 1), min(s.Prefill.Tokens, 1)
		ratios[i], longest = float64(s.Pause+s.Took)/float64(fitted), max(longest, fitted)
		d.noise[kind] = append(d.noise[kind], ratios[i])
	}
	for kind := range d.noise {
		if len(d.noise[kind]) < minSteps/2 {
			d.noise[kind] = ratios
		}
	}
	// The variance ratio of pure noise is 1, to within its standard error. One of 1.5 is the full misfit.
	ratio := spell * ratios.variance(spell) / max(ratios.variance(1), 1e-12)
	d.misfit = min(max(2*(ratio-1)+math.Sqrt(2*spell/float64(len(ratios))), leastMisfit), 1)
	// A device whose speed drifts within a run will between runs too.
	d.wander = math.Hypot(d.misfit*leastWander, math.Sqrt(ratios.variance(len(ratios)/4)))
	// If even the largest step is mostly floor, the run hardly shows what a token costs.
	d.tokenDoubt = leastDoubt + 0.25*float64(d.best.Time(stepmodel.Load{}))/float64(longest)
	return d
}

// timedSteps returns one engine's steps as the step model takes them, and when the pause
// before each began.
func timedSteps(parts []*part) (steps []stepmodel.Step, starts []float64) {
	for _, p := range parts {
		// busyUntil is the latest last token of the requests that have come so far. A pause
		// before then is one with work at hand.
		var busyUntil, previousEnd time.Time
		coming := p.requests
		for _, s := range p.steps {
			for ; len(coming) > 0 && coming[0].ready(1) <= p.seconds(previousEnd); coming = coming[1:] {
				busyUntil = spans.Later(busyUntil, coming[0].record.LastToken)
			}
			start := spans.Later(s.Start, previousEnd)
			step := stepmodel.Step{Load: s.Load(), Took: s.End().Sub(start)}
			if busyUntil.After(start) {
				step.Pause = start.Sub(previousEnd)
			}
			if step.Took > 0 {
				steps, starts, previousEnd = append(steps, step), append(starts, p.seconds(start.Add(-step.Pause))), s.End()
			}
		}
	}
	return steps, starts
}

// A usage sums up the steps of a replay.
type usage struct {
	steps, tokens, seconds float64
	// These seconds went to steps with more decoding than any recorded, and to steps far
	// larger than any in some way.
	largerBatch, far float64
}

// A specimen is one way that a device could be in another run: one of its fits, a
// speed, and a stream of noise. It is for one goroutine.
type specimen struct {
	*device
	fit    *stepmodel.Fit
	random *rand.Rand
	// lean says how much slower than the fit it is beyond the steps that were seen, in
	// standard deviations, and pace is a factor on all its times.
	lean, pace float64
	next       [2]int
	// troubles are those that are yet to come, and times is that of the last.
	troubles []trouble
	times    float64
	usage    *usage
}

// specimen returns that of the nth replay, for one of its lanes.
func (d *device) specimen(n, lane int, into *usage) *specimen {
	s := &specimen{device: d, fit: &d.fits[n%len(d.fits)], random: rand.New(rand.NewPCG(uint64(lane), uint64(n))), troubles: d.troubles, times: 1, usage: into}
	// Van der Corput's sequence spreads even a few replays evenly around the middle.
	quantile := float64(bits.Reverse32(uint32(n+1))) / (1 << 32)
	s.pace = math.Exp(d.wander * math.Sqrt2 * math.Erfinv(2*quantile-1))
	s.lean = rand.New(rand.NewPCG(2, uint64(n))).NormFloat64()
	for kind, ratios := range d.noise {
		s.next[kind] = s.random.IntN(len(ratios))
	}
	return s
}

// run returns when a step ends. load is the factor on the arrival rate.
func (s *specimen) run(step stepmodel.Load, start, load float64) (end float64) {
	seconds := max(s.fit.Time(step), time.Microsecond).Seconds() * s.pace * s.nextNoise(min(step.Prefill.Tokens, 1))

	// Resampling cannot show how wrong the fit is beyond the largest recorded step,
	// so there the device leans away from it, the further out the more.
	tokens, decode := s.fit.Beyond(&step)
	if tokens > 1 || decode > 1 {
		seconds *= math.Exp(s.lean * max(s.tokenDoubt*math.Log(tokens), leastDoubt*math.Log(decode)))
	}
	u := s.usage
	u.steps, u.tokens, u.seconds = u.steps+1, u.tokens+float64(step.Tokens()), u.seconds+seconds
	if decode > 1 {
		u.largerBatch += seconds
	}
	if tokens > farTokens || decode > farDecode {
		u.far += seconds
	}

	// Troubles come at the same point of the traffic as they did, and a stall costs nothing if
	// the engine is idle then.
	var stall float64
	for ; len(s.troubles) > 0 && s.troubles[0].from/load < start+seconds*s.times+stall; s.troubles = s.troubles[1:] {
		s.times = s.troubles[0].times
		if s.troubles[0].until/load > start {
			stall += s.troubles[0].stall
		}
	}
	return start + seconds*s.times + stall
}

// nextNoise returns a ratio of true to fitted time. The recorded ones are taken in
// runs, since one slow step often follows another.
func (s *specimen) nextNoise(kind int) float64 {
	ratios, next := s.noise[kind], &s.next[kind]
	*next = (*next + 1) % len(ratios)
	if s.random.IntN(noiseRun) == 0 {
		*next = s.random.IntN(len(ratios))
	}
	return ratios[*next]
}
