package stepmodel

import (
	"math"
	"math/rand/v2"
	"time"
)

const ms = time.Millisecond

// A device gives a load's true time, in milliseconds.
type device func(Load) float64

func gpu(l Load) float64 {
	return 3 + max(9, 0.036*float64(l.Tokens())) + 0.02*float64(l.DecodeTokens) + 55e-6*float64(l.Context) + 2e-6*float64(l.Prefill.Attention)
}

func cpu(l Load) float64 {
	return 20 + 4*float64(l.DecodeTokens) + 2*float64(l.Prefill.Tokens) + 1e-3*float64(l.Context) + 2e-4*float64(l.Prefill.Attention)
}

// experts reads more of its weights the more tokens it has, until it reads them all.
func experts(l Load) float64 {
	return 2 + 30*(1-math.Pow(0.9, float64(l.Tokens()))) + 0.015*float64(l.Tokens()) + 30e-6*float64(l.Context)
}

// withCliff takes 35 ms longer for a batch of more than some decoders.
func withCliff(decoders int) device {
	return func(l Load) float64 {
		if l.DecodeTokens > decoders {
			return gpu(l) + 35
		}
		return gpu(l)
	}
}

// launchBound is a small model, whose steps are slow only beyond its CUDA graphs.
func launchBound(l Load) float64 {
	if l.Tokens() > 512 {
		return 40 + 0.002*float64(l.Tokens())
	}
	return 3 + 0.004*float64(l.Tokens())
}

var devices = map[string]device{
	"GPU": gpu, "CPU": cpu, "experts": experts, "cliff at 16": withCliff(16), "cliff at 27": withCliff(27), "launch bound": launchBound,
}

func (d device) time(l Load) time.Duration { return time.Duration(d(l) * float64(ms)) }

// An engine makes steps. Its batch wanders towards a size, and some steps admit a prompt.
type engine struct {
	device
	// noise is the standard deviation of a time's logarithm.
	noise          float64
	decoders, want int
	random         *rand.Rand
}

func newEngine(d device, noise float64, seed uint64) *engine {
	return &engine{device: d, noise: noise, decoders: 1, want: 12, random: rand.New(rand.NewPCG(seed, 1))}
}

func (e *engine) step() Step {
	l := Load{DecodeTokens: e.decoders, Context: e.decoders * (400 + e.random.IntN(400))}
	if e.random.IntN(8) == 0 {
		tokens := int(math.Exp2(4 + 7*e.random.Float64()))
		l.Prefill = Chunk{tokens, tokens * tokens / 2}
		e.decoders++
	}
	if e.random.IntN(8*e.want) < e.decoders {
		e.decoders = max(e.decoders-1, 1)
	}
	return e.run(l)
}

func (e *engine) run(l Load) Step {
	return Step{Load: l, Took: time.Duration(float64(e.time(l)) * math.Exp(e.noise*e.random.NormFloat64()))}
}

// drive has a model observe n steps, each some times as long as it should be, and
// returns the sum of their shares.
func (e *engine) drive(m *Model, n int, times float64) (sum Shares) {
	for range n {
		s := e.step()
		s.Took = time.Duration(times * float64(s.Took))
		sum.add(m.observe(s))
	}
	return sum
}

func (s *Shares) add(o Shares) {
	*s = Shares{s.Floor + o.Floor, s.Decode + o.Decode, s.Context + o.Context, s.Prefill + o.Prefill,
		s.Stall + o.Stall, s.Slowdown + o.Slowdown, s.Unexplained + o.Unexplained}
}

func trained(d device, noise float64, seed uint64) (*Model, *engine) {
	m, e := new(Model), newEngine(d, noise, seed)
	e.drive(m, 1500, 1)
	return m, e
}

func near(got, want time.Duration, share float64) bool {
	return math.Abs(float64(got-want)) <= share*float64(want)
}

func ratio(part, whole time.Duration) float64 { return float64(part) / float64(whole) }

func (m *Model) observe(s Step) (shares Shares) {
	m.Observe(&s, &shares)
	return shares
}
