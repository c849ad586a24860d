package stepmodel

import (
	"cmp"
	"math/bits"
	"slices"
	"time"
)

// A Fit gives the time of any load, without noise.
type Fit struct {
	// tokens is the curve in all of a step's tokens, and decode in its decoding ones.
	tokens, decode curve
	// costs are in nanoseconds, for each unit of the linear terms.
	costs [linearTerms]float64
	// These are the extremes of the steps that were fitted.
	mostContext, mostPairs int
	// octaves has the bit of each size of step among them.
	octaves uint
	// typical is the time of a small step.
	typical float64
}

// octave returns a bit that stands for the sizes up to the next power of 2.
func octave(tokens int) uint { return 1 << bits.Len(uint(tokens)) }

// Time returns how long a step takes, with its ordinary pause.
func (f *Fit) Time(l Load) time.Duration { return duration(f.time(&l)) }

func (f *Fit) time(l *Load) float64 {
	total := f.costs[termFloor] + f.tokens.at(l.Tokens()) + f.decode.at(l.DecodeTokens) + f.costs[termContext]*float64(l.Context)
	if l.prefills() {
		total += f.costs[termAnyPrefill] + f.costs[termPrefill]*float64(l.Prefill.Tokens) + f.costs[termAttention]*float64(l.Prefill.Attention)
	}
	return total
}

// shares fills in a load's work. Returning it would cost each step a slow copy.
func (f *Fit) shares(l *Load, s *Shares) *Shares {
	floor, decode := f.costs[termFloor], f.tokens.at(l.DecodeTokens)+f.decode.at(l.DecodeTokens)
	if l.Decoders > 0 && l.DecodeTokens > l.Decoders {
		// A decoder would have its drafts even if it were alone.
		one := l.DecodeTokens / l.Decoders
		drafts := f.tokens.at(one) + f.decode.at(one)
		floor, decode = floor+drafts, max(decode-drafts, 0)
	}
	s.Floor, s.Decode, s.Context = duration(floor), duration(decode), duration(f.costs[termContext]*float64(l.Context))
	if l.prefills() {
		s.Prefill = max(duration(f.time(l))-s.Work(), 0)
	}
	return s
}

// Beyond returns how many times larger a load is than any that was fitted: in its
// tokens, and in its decoding or their context. Each is at least 1.
func (f *Fit) Beyond(l *Load) (tokens, decode float64) {
	return timesOver(l.Tokens(), f.tokens.largest), max(timesOver(l.DecodeTokens, f.decode.largest), timesOver(l.Context, cmp.Or(f.mostContext, f.tokens.largest)))
}

func timesOver(size, most int) float64 {
	if size <= most {
		return 1
	}
	return float64(size) / float64(max(most, 1))
}

// Up to this context, the attention of a prefill costs less than its tokens do.
const cheapContext = 256

// most returns the longest that a load may rightly take, given its fitted time, and
// whether the load is familiar, in which case that is the fitted time. A cost may have
// hidden under the floor in all the smaller steps, so a larger one may take as many
// times longer as it is larger.
func (f *Fit) most(l *Load, fitted float64) (most float64, familiar bool) {
	tokens, decode := f.Beyond(l)
	beyond := max(tokens, decode, timesOver(l.pairs(), max(f.mostPairs, cheapContext*l.Prefill.Tokens)))
	if beyond == 1 {
		return fitted, true
	}
	near := Load{DecodeTokens: min(l.DecodeTokens, f.decode.largest), Context: min(l.Context, f.mostContext)}
	if l.prefills() {
		near.Prefill = Chunk{max(min(l.Tokens(), f.tokens.largest)-near.DecodeTokens, 1), min(l.Prefill.Attention, f.mostPairs)}
	}
	return max(fitted, beyond*f.time(&near)), false
}

// fit fits at least one step, and sorts them. It is one round of iteratively reweighted least
// squares, from an earlier fit or the zero one.
func (e *equations) fit(steps []*Step, earlier *Fit) (f Fit) {
	// Those without prefill come first, and show the cliff in the decoding.
	slices.SortFunc(steps, func(a, b *Step) int { return cmp.Or(a.kind()-b.kind(), a.Tokens()-b.Tokens()) })
	decoding, _ := slices.BinarySearchFunc(steps, 1, func(s *Step, kind int) int { return s.kind() - kind })
	f.decode.cliff, f.tokens.cliff = steepest(steps[:decoding]), steepest(steps[decoding:])
	small := steps[:cmp.Or(decoding, len(steps))]
	for _, s := range small {
		f.typical += s.time() / float64(len(small))
	}
	for _, s := range steps {
		f.tokens.largest, f.decode.largest = max(f.tokens.largest, s.Tokens()), max(f.decode.largest, s.DecodeTokens)
		// Contexts grow with each step, and one that is a twentieth longer is no new load.
		f.mostContext, f.mostPairs = max(f.mostContext, s.Context+s.Context/20), max(f.mostPairs, s.pairs()+s.pairs()/20)
		f.octaves |= octave(s.Tokens())
	}
	f.tokens.first, f.tokens.end = linearTerms, linearTerms+segmentOf(f.tokens.largest)+2
	f.decode.first, f.decode.end = f.tokens.end, f.tokens.end+segmentOf(f.decode.largest)+2

	*e = equations{}
	for _, s := range steps {
		e.add(&f, s, earlier.scale(s, f.typical))
	}
	e.solve(&f)
	return f
}

// scale returns what a step's error is relative to. Its own time would favour the faster steps,
// so that only bounds the pull of one that is far from the fit, as a stall is. The typical time
// keeps one that took next to none from outweighing all others.
func (f *Fit) scale(s *Step, typical float64) float64 {
	return min(max(f.time(&s.Load), s.time()/2, typical/8), max(s.time()*2, typical))
}

// witnesses is how many steps it takes, on each side, to show a cliff.
const witnesses = 3

// steepest returns the size after which the time of some sorted steps jumps furthest
// out of proportion, or 0 if it never does. A false cliff does no harm, since the fit
// gives it no height.
func steepest(steps []*Step) (cliff int) {
	byTime := func(a, b *Step) int { return cmp.Compare(a.time(), b.time()) }
	highest := 1.05
	for i := witnesses; i+witnesses <= len(steps); i++ {
		below, above := steps[i-1].Tokens(), steps[i].Tokens()
		if below == above {
			continue
		}
		before, after := slices.MaxFunc(steps[i-witnesses:i], byTime), slices.MinFunc(steps[i:i+witnesses], byTime)
		jump := after.time() / before.time() * float64(below) / float64(above)
		// A very long context that joins the batch makes a jump too.
		if jump > highest && (after.prefills() || after.Context/4 <= before.Context*above/below) {
			highest, cliff = jump, below
		}
	}
	return cliff
}
