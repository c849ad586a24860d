package stepmodel

import (
	"cmp"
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
	mostContext, mostPairs, fewestTokens int
}

// The linear terms.
const (
	termFloor = iota
	termContext
	termAttention
	// termPrefill is what a token of prefill costs more than one of decoding.
	termPrefill
	// termAnyPrefill is for engines that take a slower path when a step has prefill.
	termAnyPrefill
	termTokenCliff
	termDecodeCliff
	linearTerms
)

func (f *Fit) linear(l *Load) [linearTerms]float64 {
	past := func(size, cliff int) float64 {
		if cliff > 0 && size > cliff {
			return 1
		}
		return 0
	}
	return [...]float64{
		termFloor:       1,
		termContext:     float64(l.Context),
		termAttention:   float64(l.Prefill.Attention),
		termPrefill:     float64(l.Prefill.Tokens),
		termAnyPrefill:  float64(min(l.Prefill.Tokens, 1)),
		termTokenCliff:  past(l.Tokens(), f.tokens.cliff),
		termDecodeCliff: past(l.DecodeTokens, f.decode.cliff),
	}
}

// Time returns how long a step takes, with its ordinary pause.
func (f *Fit) Time(l Load) time.Duration { return duration(f.time(&l)) }

func (f *Fit) time(l *Load) float64 {
	total := f.costs[termFloor] + f.tokens.at(l.Tokens()) + f.decode.at(l.DecodeTokens) + f.costs[termContext]*float64(l.Context)
	if l.prefills() {
		total += f.costs[termAnyPrefill] + f.costs[termPrefill]*float64(l.Prefill.Tokens) + f.costs[termAttention]*float64(l.Prefill.Attention)
	}
	return total
}

func (f *Fit) parts(l *Load) parts {
	p := parts{floor: f.costs[termFloor], context: f.costs[termContext] * float64(l.Context)}
	p.decode = f.tokens.at(l.DecodeTokens) + f.decode.at(l.DecodeTokens)
	if l.Decoders > 0 && l.DecodeTokens > l.Decoders {
		// A decoder would have its drafts even if it were alone.
		one := l.DecodeTokens / l.Decoders
		drafts := f.tokens.at(one) + f.decode.at(one)
		p.floor, p.decode = p.floor+drafts, max(p.decode-drafts, 0)
	}
	if l.prefills() {
		p.prefill = max(f.time(l)-p.base(), 0)
	}
	return p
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
	upTokens, upDecode := f.tokens.roundUp(l.Tokens()), f.decode.roundUp(l.DecodeTokens)
	if beyond == 1 && upTokens == l.Tokens() && upDecode == l.DecodeTokens {
		return fitted, true
	}
	near := Load{DecodeTokens: upDecode, Context: min(l.Context, f.mostContext)}
	if l.prefills() {
		near.Prefill = Chunk{max(upTokens-upDecode, 1), min(l.Prefill.Attention, f.mostPairs)}
	}
	most = beyond * f.time(&near)
	below := f.tokens.roundDown(l.Tokens())
	if l.prefills() && below > 0 {
		// The next larger step may be far larger, and the next smaller is a bound too.
		most = min(most, fitted*max(beyond, timesOver(l.Tokens(), below)))
	}
	return max(fitted, most), false
}

// try notes a load that is fitted.
func (f *Fit) try(l *Load) {
	f.tokens.try(l.Tokens())
	f.decode.try(l.DecodeTokens)
	f.mostContext, f.mostPairs = max(f.mostContext, l.Context), max(f.mostPairs, l.pairs())
	f.fewestTokens = min(cmp.Or(f.fewestTokens, l.Tokens()), l.Tokens())
}

// witnesses is how many steps it takes, on each side, to show a cliff.
const witnesses = 3

// findCliffs places each curve's cliff. It sorts the steps.
func (f *Fit) findCliffs(steps []*Step) {
	// Those without prefill come first, and show the cliff in the decoding.
	kind := func(s *Step) int { return min(s.Prefill.Tokens, 1) }
	slices.SortFunc(steps, func(a, b *Step) int { return cmp.Or(kind(a)-kind(b), a.Tokens()-b.Tokens()) })
	first, _ := slices.BinarySearchFunc(steps, 1, func(s *Step, k int) int { return kind(s) - k })
	f.decode.cliff, f.tokens.cliff = steepest(steps[:first]), steepest(steps[first:])
}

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
