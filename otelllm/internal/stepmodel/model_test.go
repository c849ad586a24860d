package stepmodel

import (
	"math/rand/v2"
	"testing"
	"time"
)

const ms = time.Millisecond

// took is a device on which a step takes 10 ms, 0.5 ms for a decoder and 0.1 ms for
// a token of prefill.
func took(load Load) time.Duration {
	return 10*ms + time.Duration(load.DecodeTokens)*ms/2 + time.Duration(load.Prefill.Tokens)*ms/10
}

// trained returns a model that has seen up to 16 decoders and 100 tokens of prefill,
// in steps whose times were multiplied by noise.
func trained(noise func() float64) *Model {
	m, random := new(Model), rand.New(rand.NewPCG(1, 2))
	for i := range 500 {
		load := Load{DecodeTokens: 1 + random.IntN(16)}
		if i%5 == 0 {
			load.Prefill.Tokens = 1 + random.IntN(100)
		}
		m.Observe(load, time.Duration(float64(took(load))*noise()))
	}
	return m
}

func noNoise() float64 { return 1 }

func near(got, want time.Duration) bool { return (got - want).Abs() <= ms/2 }

func TestSharesAreTheDevicesCosts(t *testing.T) {
	load := Load{DecodeTokens: 8, Prefill: Chunk{Tokens: 60}}
	got := trained(noNoise).Observe(load, took(load))
	if !near(got.Floor, 10*ms) || !near(got.Decode, 4*ms) || !near(got.Prefill, 6*ms) || got.Stall+got.Unexplained != 0 {
		t.Errorf("the shares are %+v", got)
	}
}

func TestSharesAddUpToAnyStep(t *testing.T) {
	m, random := new(Model), rand.New(rand.NewPCG(3, 4))
	size := func() int { return random.IntN(2) * random.IntN(1<<random.IntN(20)) }
	for range 20_000 {
		load := Load{DecodeTokens: size(), Context: size(), Prefill: Chunk{size(), size()}}
		step := time.Duration(size()) * time.Microsecond
		s := m.Observe(load, step)
		if s.Floor+s.Decode+s.Context+s.Prefill+s.Stall+s.Unexplained != step || min(s.Floor, s.Decode, s.Context, s.Prefill, s.Stall, s.Unexplained) < 0 {
			t.Fatalf("%v for %+v was divided into %+v", step, load, s)
		}
	}
}

func TestWhatIsAStall(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	veryNoisy := func() float64 { return 0.2 + 1.6*random.Float64() }
	for name, c := range map[string]struct {
		noise func() float64
		load  Load
		took  time.Duration
		want  bool
	}{
		"3.5 times as long":               {noNoise, Load{DecodeTokens: 8}, 49 * ms, true},
		"twice as long":                   {noNoise, Load{DecodeTokens: 8}, 28 * ms, false},
		"the same on a very noisy device": {veryNoisy, Load{DecodeTokens: 8}, 49 * ms, false},
		"four times, and far larger":      {noNoise, Load{DecodeTokens: 160}, 360 * ms, false},
	} {
		if got := trained(c.noise).Observe(c.load, c.took); (got.Stall > 0) != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestHiccupOfAFastDeviceIsNoStall(t *testing.T) {
	m := trained(func() float64 { return 0.1 })
	if got := m.Observe(Load{DecodeTokens: 8}, 15*ms); got.Stall > 0 {
		t.Errorf("the shares are %+v", got)
	}
}

func TestSlowLastChunkOfALongPromptIsPrefill(t *testing.T) {
	for _, continues := range []bool{true, false} {
		m, long := trained(noNoise), Load{DecodeTokens: 8, Prefill: Chunk{Tokens: 2000}}
		m.Observe(long, took(long))
		got := m.Observe(Load{DecodeTokens: 8, Prefill: Chunk{Tokens: 10}, Continues: continues}, 114*ms)
		if continues && !near(got.Prefill, 100*ms) || !continues && !near(got.Stall, 99*ms) {
			t.Errorf("continues=%v gives %+v", continues, got)
		}
	}
}

func TestSmallPromptIsNotBlamedForAHiccup(t *testing.T) {
	got := trained(noNoise).Observe(Load{DecodeTokens: 8, Prefill: Chunk{Tokens: 10}}, 35*ms)
	if got.Prefill > 6*ms {
		t.Errorf("1 ms of prefill was charged %v", got.Prefill)
	}
}

func TestWhatLastsIsNoLongerAStall(t *testing.T) {
	for name, observe := range map[string]func(*Model) Shares{
		"step":  func(m *Model) Shares { return m.Observe(Load{DecodeTokens: 8}, 100*ms) },
		"pause": func(m *Model) Shares { return m.ObservePause(100 * ms) },
	} {
		m, stalls := trained(noNoise), 0
		for range 100 {
			if observe(m).Stall > 0 {
				stalls++
			}
		}
		if stalls != stallsUntilNormal {
			t.Errorf("a slow %s was a stall %d times", name, stalls)
		}
	}
}

// The batch grows as an engine slows down, and must not get the blame.
func TestChangeOfSpeedKeepsTheCostsInProportion(t *testing.T) {
	for _, times := range []float64{0.5, 1.5, 2, 5} {
		m, random := trained(noNoise), rand.New(rand.NewPCG(7, 8))
		observe := func(decoders int) Shares {
			load := Load{DecodeTokens: decoders}
			return m.Observe(load, time.Duration(times*float64(took(load))))
		}
		for range 300 {
			observe(12 + random.IntN(5))
		}
		if got := observe(16); !near(got.Floor, time.Duration(times*float64(10*ms))) {
			t.Errorf("%v times as slow gives %+v", times, got)
		}
	}
}

func TestLongPromptAtTheVeryStartIsPrefill(t *testing.T) {
	var m Model
	for range 20 {
		load := Load{DecodeTokens: 1, Prefill: Chunk{Tokens: 2047}}
		if got := m.Observe(load, took(load)); got.Prefill < took(load)*8/10 {
			t.Fatalf("the shares are %+v", got)
		}
	}
}

func TestStepThatTheFitGivesNoTimeIsLearnt(t *testing.T) {
	var m Model
	for i := range 100 {
		m.Observe(Load{DecodeTokens: 2 + i%8}, time.Duration(1+i%8)*10*ms)
	}
	for range 100 {
		m.Observe(Load{}, 50*ms)
	}
	if got := m.Observe(Load{DecodeTokens: 4}, time.Minute); got.Stall < 50*time.Second || got.Stall > time.Minute {
		t.Errorf("the shares are %+v", got)
	}
}
