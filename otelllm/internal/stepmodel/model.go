// Package stepmodel learns, as an engine runs, how long its steps take for what
// they contain, and divides each step's time by that.
//
// A step costs a floor, and so much for each token decoded, each token of the
// decoders' context, each token prefilled, and each pair of tokens that the
// prefill's attention relates. The costs are a least-squares fit of relative errors.
package stepmodel

import (
	"math"
	"time"
)

const (
	// enoughSteps must have been seen before anything is called a stall, and
	// enoughPrefills before a step with prefill is.
	enoughSteps, enoughPrefills = 16, 3
	// A stall is at least stallFactor times as long as expected, and longer by at
	// least stallFloor, below which the operating system's own hiccups lie.
	stallFactor = 3
	stallFloor  = float64(20 * time.Millisecond)
	// After this many more stalls than ordinary steps, the engine has become slower.
	stallsUntilNormal = 8
	// A step counts for less after about this many more of its kind.
	memory = 1000
	// The fit is solved again after at most this many steps of a kind.
	refitInterval = 64
	// paceRate is how quickly the pace follows the latest steps.
	paceRate = 1.0 / 16
	// Until the engine's firstChunks steps are over, or one has had no prefill, the
	// floor is taken to cost no more than floorTokens of prefill, as on a large GPU.
	firstChunks, floorTokens = 64, 256
)

// A Chunk is some prefill: its tokens, and those times the mean context that they
// attend to.
type Chunk struct {
	Tokens, Attention int
}

// A Load is what a step contains.
type Load struct {
	DecodeTokens, Context int
	Prefill               Chunk
	// Continues is true if the largest chunk is not the first of its prompt.
	Continues bool
}

// Shares divide a step's time, and add up to it.
type Shares struct {
	Floor, Decode, Context, Prefill time.Duration
	// Stall is the excess of a step that took far longer than its load explains.
	// Unexplained is such an excess where the model may not call it a stall.
	Stall, Unexplained time.Duration
}

// A Model is one engine's. The zero Model has seen nothing.
type Model struct {
	costs vector
	// largest has the most of each term that any one step had.
	largest vector
	// Steps with prefill are rare in some traffic and the rule in other. Each kind
	// fades by its own count, so that neither makes the model forget the other.
	decodeOnly, withPrefill kind
	// noise is the mean relative error of late.
	noise float64
	// lastPrefill is the time of the last step with prefill that was no stall.
	lastPrefill float64
	pause       pauses
	shift       shift
}

// A kind is what the model knows of the steps with prefill, or of those without.
type kind struct {
	sums
	seen, sinceFit int
	// drift is by what share the latest steps took longer than the fit says. It
	// follows a change in the engine's speed long before the fit does.
	drift float64
	// stalls goes up at a stall, and down at an ordinary step.
	stalls int
}

// pace is how many times as long as the fit says the latest steps took.
func (k *kind) pace() float64 { return 1 + k.drift }

// Ready reports whether the model has seen enough to call anything a stall.
func (m *Model) Ready() bool { return m.seen() >= enoughSteps }

func (m *Model) seen() int { return m.decodeOnly.seen + m.withPrefill.seen }

// Observe divides the time that a step took, and learns from it unless it stalled.
func (m *Model) Observe(load Load, took time.Duration) Shares {
	x, k, used := load.terms(), &m.decodeOnly, termPrefill
	trusted := m.Ready()
	pace := m.decodeOnly.pace()
	if load.Prefill.Tokens > 0 {
		k, used = &m.withPrefill, terms
		trusted, pace = trusted && k.seen >= enoughPrefills, max(pace, k.pace())
	}
	y, fitted, novelty := float64(took), m.fitted(&x), m.novelty(&x, used)
	expected := fitted * pace
	trusted = trusted && fitted > 0
	slow := y > expected*max(stallFactor, 1+8*m.noise)*novelty && y > expected+stallFloor

	if slow && load.Continues && y < stallFactor*m.lastPrefill {
		// Some engines use a slower kernel for a long prompt's small last chunk.
		slow, trusted = false, false
	}
	if slow && trusted {
		shares := m.divide(&x, time.Duration(expected), true)
		shares.Stall = took - time.Duration(expected)
		if k.stalls++; k.stalls >= stallsUntilNormal {
			k.stalls, k.drift = 0, y/fitted-1
		}
		m.watchSpeed(k, y/fitted)
		return shares
	}
	k.stalls = max(k.stalls-1, 0)
	familiar := trusted && novelty < 1.25
	if familiar {
		k.drift += paceRate * (y/fitted - k.pace())
		m.noise += paceRate / 4 * (min(math.Abs(y/expected-1), 1) - m.noise)
		m.watchSpeed(k, y/fitted)
	}
	if m.learn(k, &x, used, y, !familiar); k == &m.withPrefill {
		m.lastPrefill = y
	}
	if slow && used == termPrefill && m.seen() > 2 {
		return m.unexplained(&x, took, time.Duration(expected))
	}
	return m.divide(&x, took, familiar)
}

// Divide is Observe for a step that a profiler slowed down. It teaches nothing,
// and its excess is no stall.
func (m *Model) Divide(load Load, took time.Duration) Shares {
	x := load.terms()
	return m.unexplained(&x, took, min(time.Duration(m.fitted(&x)*m.decodeOnly.pace()), took))
}

func (m *Model) unexplained(x *vector, took, expected time.Duration) Shares {
	shares := m.divide(x, expected, false)
	shares.Unexplained = took - expected
	return shares
}

// PrefillShare returns one chunk's share, from 0 to 1, of all the prefill in a step.
func (m *Model) PrefillShare(chunk, all Chunk) float64 {
	cost := func(c Chunk) float64 {
		return m.costs[termPrefill]*float64(c.Tokens) + m.costs[termAttention]*float64(c.Attention)
	}
	if whole := cost(all); whole > 0 {
		return cost(chunk) / whole
	}
	return float64(chunk.Tokens) / float64(max(all.Tokens, 1))
}

// Longest returns a time that no healthy step exceeds, if it prefills at most the
// given number of tokens.
func (m *Model) Longest(prefillTokens int) time.Duration {
	x := m.largest
	x[termPrefill] = max(x[termPrefill], float64(prefillTokens))
	x[termAttention] = max(x[termAttention], x[termPrefill]*x[termPrefill]/2)
	longest := stallFactor * m.fitted(&x) * max(m.decodeOnly.pace(), m.withPrefill.pace())
	return time.Duration(min(longest, float64(time.Hour)))
}

func (l Load) terms() vector {
	return vector{1, float64(l.DecodeTokens), float64(l.Context), float64(l.Prefill.Tokens), float64(l.Prefill.Attention)}
}

func (m *Model) fitted(x *vector) float64 {
	return m.fittedWithoutPrefill(x) + m.costs[termPrefill]*x[termPrefill] + m.costs[termAttention]*x[termAttention]
}

func (m *Model) fittedWithoutPrefill(x *vector) float64 {
	return m.costs[termFloor] + m.costs[termDecode]*x[termDecode] + m.costs[termContext]*x[termContext]
}

// novelty is how many times larger than any before it the step is in some term,
// and at least 1. A cost may have hidden under the floor in all the smaller steps,
// so such a step may rightly take that many times longer than the fit says.
func (m *Model) novelty(x *vector, used int) float64 {
	novelty := 1.0
	for i := termDecode; i < used; i++ {
		if x[i] > m.largest[i] {
			novelty = max(novelty, x[i]/max(m.largest[i], 1))
		}
	}
	return novelty
}

func (m *Model) learn(k *kind, x *vector, used int, y float64, urgent bool) {
	// Errors count relative to the step's time, but a step that returned at once
	// must not outweigh all the others.
	scale := max(y, m.fittedWithoutPrefill(x)/2, float64(time.Microsecond))
	k.add(x, used, y, 1/(scale*scale))
	for i := range used {
		if x[i] > m.largest[i] {
			m.largest[i] = x[i]
		}
	}
	k.seen++
	if k.sinceFit++; !urgent && k.sinceFit < min(k.seen/8, refitInterval) {
		return
	}
	k.fade(1 - float64(k.sinceFit)/memory)
	k.sinceFit = 0
	// In doubt, time goes to the floor, which blames nobody. In the first few steps
	// it goes to prefill before it goes to decoding, which is seldom the cause.
	const doubt = 1e-4
	n := float64(m.seen())
	early := doubt + 10/(n*n)
	m.costs = solve(&m.decodeOnly.sums, &m.withPrefill.sums, &vector{0, early, early, doubt, doubt})
}

// divide splits a time among the terms. Prefill gets what decoding does not
// explain, which stays right where the fit is not, as for a first long prompt.
// For a familiar step that share is capped, or a small prompt would be blamed for
// every hiccup that it happened to be near.
func (m *Model) divide(x *vector, took time.Duration, familiar bool) Shares {
	var shares Shares
	base := m.fittedWithoutPrefill(x)
	if x[termPrefill] > 0 {
		pace := m.decodeOnly.pace()
		prefill := float64(took) - base*pace
		if familiar {
			prefill = min(prefill, 2*(m.fitted(x)-base)*max(pace, m.withPrefill.pace())+base*pace/4)
		}
		if m.decodeOnly.seen == 0 && m.withPrefill.seen < firstChunks {
			// If the engine starts on a long prompt, the fit takes its even chunks for the floor.
			prefill = max(prefill, float64(took)*(1-(floorTokens+x[termDecode])/x[termPrefill]))
		}
		shares.Prefill = min(time.Duration(max(prefill, 0)), took)
	}
	rest := took - shares.Prefill
	if base > 0 {
		scale := float64(rest) / base
		shares.Decode = min(time.Duration(m.costs[termDecode]*x[termDecode]*scale), rest)
		shares.Context = min(time.Duration(m.costs[termContext]*x[termContext]*scale), rest-shares.Decode)
	}
	shares.Floor = rest - shares.Decode - shares.Context
	return shares
}
