// Package steptime learns from an engine's recorded steps how long any step takes.
//
// The SDK fits a simpler model as it runs, to tell causes apart. A prediction
// needs more: the point at which tokens stop hiding under the floor, the noise,
// and an idea of how different an equally good fit could be.
package steptime

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

// Work is what a step computes.
type Work struct {
	// Decode and Prefill count tokens.
	Decode, Prefill int
	// Context sums the context lengths of the members that decode. Attention sums,
	// for the others, the tokens of the chunk times their mean context.
	Context, Attention int
}

// Tokens is the size of the step.
func (w Work) Tokens() int { return w.Decode + w.Prefill }

// A Sample is a recorded step.
type Sample struct {
	Work
	Start, Seconds float64
	// Pause is the time before Start in which the engine had work but ran no step.
	Pause float64
}

// A Stall is time that a step or a pause took beyond what the work and the noise explain.
type Stall struct {
	At, Seconds float64
}

// A Model is all that a run's steps say about the device.
type Model struct {
	// Stalls are in order of time. They have no part in the fits or the noise.
	Stalls []Stall

	// fits are equally good, each being the best for one resampling of the steps.
	fits []curve
	// noise holds the ratios of true to fitted time, in their recorded order, for
	// steps fitted below and above longStep. A hiccup is a larger part of a short step.
	noise    [2][]float64
	longStep float64
	// largest holds the most that any step had of each kind of work.
	largest struct{ tokens, decode, context float64 }
	// tokenDoubt is the relative error of a step's time, for each factor of e by which
	// it has more tokens than that.
	tokenDoubt float64
}

const (
	// MinSamples is the fewest steps from which a model is learned.
	MinSamples = 50
	// resamplings is the number of fits in a model.
	resamplings = 100
)

// ErrTooFew is returned for fewer than [MinSamples] steps.
var ErrTooFew = errors.New("too few steps")

// Learn fits a model to samples, which are in order of time. The same samples
// give the same model.
func Learn(samples []Sample) (*Model, error) {
	if len(samples) < MinSamples {
		return nil, ErrTooFew
	}
	m := &Model{}
	samples, m.Stalls = absorbPauses(samples)
	best, stalled, blocks := fitAroundStalls(samples)
	random := rand.New(rand.NewPCG(1, 1))
	for range resamplings {
		// A slow spell lasts for many steps, so steps are weighted anew in blocks.
		m.fits = append(m.fits, blocks.sum(random.ExpFloat64).best())
	}

	fitted := make([]float64, len(samples))
	for i, s := range samples {
		fitted[i] = best.seconds(s.Work)
	}
	m.longStep = 2 * quantile(fitted, 0.5)
	var ratios []float64
	for i, s := range samples {
		if stalled[i] {
			m.Stalls = append(m.Stalls, Stall{At: s.Start, Seconds: s.Seconds - fitted[i]})
			continue
		}
		class := m.class(fitted[i])
		m.noise[class] = append(m.noise[class], s.Seconds/fitted[i])
		ratios = append(ratios, s.Seconds/fitted[i])
		m.largest.tokens = max(m.largest.tokens, float64(s.Tokens()))
		m.largest.decode = max(m.largest.decode, float64(s.Decode), 1)
		m.largest.context = max(m.largest.context, float64(s.Context), 1)
	}
	slices.SortFunc(m.Stalls, func(a, b Stall) int { return cmp.Compare(a.At, b.At) })
	for class := range m.noise {
		if len(m.noise[class]) < MinSamples {
			m.noise[class] = ratios
		}
	}
	// If even the largest step is mostly floor, the run hardly shows what a token costs.
	m.tokenDoubt = leastDoubt + 0.25*best.price[floor]/slices.Max(fitted)
	return m, nil
}

func (m *Model) class(seconds float64) int {
	if seconds > m.longStep {
		return 1
	}
	return 0
}

// absorbPauses counts each ordinary pause as part of the step after it, and returns
// the others as stalls. The step after a long pause is often a run's largest, so a
// fit would put the pause down to its size.
func absorbPauses(samples []Sample) (absorbed []Sample, stalls []Stall) {
	periods := make([]float64, len(samples))
	for i, s := range samples {
		periods[i] = s.Pause + s.Seconds
	}
	limit := 2 * quantile(periods, 0.5)
	for _, s := range samples {
		if s.Pause > limit {
			stalls = append(stalls, Stall{At: s.Start - s.Pause, Seconds: s.Pause})
		} else {
			s.Start, s.Seconds = s.Start-s.Pause, s.Seconds+s.Pause
		}
		absorbed = append(absorbed, s)
	}
	return absorbed, stalls
}

// fitAroundStalls fits the steps, finds the stalls by that fit, and repeats
// without them. Noise grows with a step's time, so errors are taken as ratios.
func fitAroundStalls(samples []Sample) (best curve, stalled []bool, blocks blockSums) {
	scale, ratios := make([]float64, len(samples)), make([]float64, len(samples))
	for i, s := range samples {
		scale[i] = s.Seconds
	}
	// The first fit measures each step against its own time, which limits the
	// pull of a stall. This limits the pull of a step that took almost none.
	shortest := max(quantile(scale, 0.05), leastSeconds)
	for i := range scale {
		scale[i] = max(scale[i], shortest)
	}
	stalled = make([]bool, len(samples))
	for range 3 {
		blocks = sumBlocks(samples, scale, stalled)
		best = blocks.sum(func() float64 { return 1 }).best()
		for i, s := range samples {
			scale[i] = best.seconds(s.Work)
			ratios[i] = s.Seconds / scale[i]
		}
		// A stall takes twice the usual time, and lies eight standard deviations above it.
		usual := quantile(ratios, 0.5)
		limit := math.Max(2*usual, usual+8*(quantile(ratios, 0.84)-usual))
		for i, ratio := range ratios {
			stalled[i] = ratio > limit
		}
	}
	return best, stalled, blocks
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}
