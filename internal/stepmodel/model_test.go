package stepmodel

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// seeds is how many runs each device gets.
const seeds = 3

// eachDevice runs a test on every device, with little noise and with much.
func eachDevice(t *testing.T, test func(t *testing.T, d device, noise float64, seed uint64)) {
	t.Helper()
	for name, d := range devices {
		for _, noise := range []float64{0.02, 0.1} {
			for seed := range uint64(seeds) {
				t.Run(fmt.Sprint(name, ",noise=", noise, ",seed=", seed), func(t *testing.T) { test(t, d, noise, seed) })
			}
		}
	}
}

func TestLearnsAHealthyDeviceWithoutAlarm(t *testing.T) {
	eachDevice(t, func(t *testing.T, d device, noise float64, seed uint64) {
		m, e := new(Model), newEngine(d, noise, seed)
		var sum Shares
		for _, e.want = range []int{2, 12, 50, 6} {
			sum.add(e.drive(m, 1200, 1))
		}
		if ratio(sum.Excess(), sum.Work()) > 0.015 {
			t.Errorf("the shares are %+v", sum)
		}
		for _, l := range []Load{{DecodeTokens: 1, Context: 600}, {DecodeTokens: 12, Context: 7000}, {DecodeTokens: 33, Context: 20_000},
			{DecodeTokens: 8, Context: 5000, Prefill: Chunk{1400, 980_000}}} {
			if got := m.Predict(l); !near(got.Work(), d.time(l), 0.05+noise) {
				t.Errorf("%+v takes %v, want %v", l, got.Work(), d.time(l))
			}
		}
	})
}

func TestSlowdownTeachesNothingAndEnds(t *testing.T) {
	eachDevice(t, func(t *testing.T, d device, noise float64, seed uint64) {
		for _, times := range []float64{1.6, 2, 12} {
			m, e := trained(d, noise, seed)
			// The batch grows as an engine slows down, and must not get the blame.
			e.want = 18
			sum := e.drive(m, 400, times)
			whole := sum.Work() + sum.Excess()
			if !near(sum.Excess(), whole-time.Duration(float64(whole)/times), 0.2) || sum.Stall > sum.Slowdown/4 {
				t.Errorf("%v times as slow gives %+v", times, sum)
			}
			if speed := m.Speed(); !m.Slowed() || speed*times < 0.75 || speed*times > 1.25 {
				t.Errorf("%v times as slow gives a speed of %v", times, speed)
			}
			e.drive(m, 150, 1)
			if speed := m.Speed(); m.Slowed() || speed < 0.85 || speed > 1.15 {
				t.Errorf("after being %v times as slow, the speed is %v", times, speed)
			}
		}
	})
}

func TestCliffThatALongPrefillHidAtFirstIsLearned(t *testing.T) {
	m, e := new(Model), newEngine(withCliff(24), 0.02, 1)
	e.drive(m, 1500, 1)
	for decoders := 12; decoders <= 25; decoders++ {
		m.observe(e.run(Load{DecodeTokens: decoders, Context: 9000, Prefill: Chunk{Tokens: 200 * decoders}}))
	}
	m.refit()
	for range 50 {
		m.observe(e.run(Load{DecodeTokens: 25, Context: 9000}))
	}
	if got := m.observe(e.run(Load{DecodeTokens: 25, Context: 9000})); got.Excess() > 0 || got.Decode < 30*ms {
		t.Errorf("the shares are %+v", got)
	}
}

func TestNoisyEngineWhoseStepsAllPrefillIsNotSlowed(t *testing.T) {
	slowed := 0
	for seed := range uint64(40) {
		m, random := new(Model), rand.New(rand.NewPCG(seed, 0))
		var sum Shares
		for i := range 2000 {
			// The context creeps up at first, so that each load is a little new.
			l := Load{DecodeTokens: 255, Context: 130_000 + 150*min(i, 200) + random.IntN(50), Prefill: Chunk{512, 131_072}}
			sum.add(m.observe(Step{Load: l, Took: 15*ms + time.Duration(random.Int64N(int64(15*ms)))}))
		}
		if ratio(sum.Excess(), sum.Work()) > 0.01 {
			slowed++
		}
	}
	if slowed > 0 {
		t.Errorf("%d runs had an excess", slowed)
	}
}

func TestSizeBetweenTheKnownOnesIsLearned(t *testing.T) {
	m, e := new(Model), newEngine(experts, 0.03, 1)
	var sum Shares
	for _, decoders := range []int{1, 64, 8} {
		for range 200 {
			sum.add(m.observe(e.run(Load{DecodeTokens: decoders, Context: 500 * decoders})))
		}
	}
	if l := (Load{DecodeTokens: 8, Context: 4000}); ratio(sum.Excess(), sum.Work()) > 0.01 || !near(m.fit.Time(l), e.time(l), 0.05) {
		t.Errorf("the shares are %+v, and a batch of 8 takes %v", sum, m.fit.Time(l))
	}
}

func TestLongDelayInEachStepOfAGrowingBatchIsNoCliff(t *testing.T) {
	m, e := trained(gpu, 0.05, 1)
	for i := range 40 {
		step := e.run(Load{DecodeTokens: 30 + 2*i, Context: 9000, Prefill: Chunk{Tokens: 1200 + 20*i}})
		step.Took += 300 * ms
		if got := m.observe(step); got.Excess() < 280*ms {
			t.Fatalf("step %d has %+v", i, got)
		}
	}
}

func TestSlowdownThatCreepsUp(t *testing.T) {
	m, e := trained(gpu, 0.03, 1)
	for i := range 50 {
		e.drive(m, 50, 1+float64(i)/50)
	}
	if speed := m.Speed(); !m.Slowed() || speed > 0.6 {
		t.Errorf("the speed is %v, want about a half", speed)
	}
}

func TestSlowdownBecomesTheNewNormal(t *testing.T) {
	m, e := trained(cpu, 0.03, 1)
	var lasted time.Duration
	for e.drive(m, 20, 2); m.Slowed() && lasted < 2*NewNormalAfter; {
		sum := e.drive(m, 1, 2)
		lasted += sum.Work() + sum.Excess()
	}
	if sum := e.drive(m, 500, 2); !near(lasted, NewNormalAfter, 0.01) || sum.Excess() > 0 {
		t.Errorf("it lasted for %v, and then the shares are %+v", lasted, sum)
	}
}

func TestEngineThatBeganSlowLearnsItsSpeed(t *testing.T) {
	m, e := new(Model), newEngine(gpu, 0.03, 1)
	e.drive(m, 1000, 3)
	e.drive(m, 1000, 1)
	l := Load{DecodeTokens: 12, Context: 7000}
	if got := m.Predict(l); !near(got.Work(), e.time(l), 0.1) {
		t.Errorf("a step takes %v, want %v", got.Work(), e.time(l))
	}
}

func TestWhatIsAStall(t *testing.T) {
	small, large := Load{DecodeTokens: 8, Context: 5000}, Load{Prefill: Chunk{8000, 4_000_000}}
	chunk := Load{DecodeTokens: 8, Context: 5000, Prefill: Chunk{1800, 1_620_000}}
	fast := func(l Load) float64 { return gpu(l) / 10 }
	for name, c := range map[string]struct {
		device
		noise       float64
		step        Step
		least, most time.Duration
	}{
		"four times as long":              {gpu, 0, Step{Load: small, Took: 50 * ms}, 36 * ms, 39 * ms},
		"twice as long":                   {gpu, 0, Step{Load: small, Took: 25 * ms}, 0, 0},
		"the same on a very noisy device": {gpu, 0.45, Step{Load: small, Took: 45 * ms}, 0, 0},
		"a hiccup of a fast device":       {fast, 0, Step{Load: small, Took: 15 * ms}, 0, 0},
		"100 ms beside a long prefill":    {gpu, 0, Step{Load: chunk, Took: 172 * ms}, 95 * ms, 105 * ms},
		"larger than any, in proportion":  {gpu, 0, Step{Load: large, Took: 340 * ms}, 0, 0},
		"larger than any, and far longer": {gpu, 0, Step{Load: large, Took: 2000 * ms}, 1650 * ms, 1750 * ms},
		"a very long context":             {gpu, 0, Step{Load: Load{DecodeTokens: 8, Context: 900_000}, Took: 62 * ms}, 0, 0},
		"a pause":                         {gpu, 0, Step{Load: small, Pause: 200 * ms, Took: 12 * ms}, 195 * ms, 205 * ms},
		"a pause before a new load":       {gpu, 0, Step{Load: large, Pause: 200 * ms, Took: 320 * ms}, 195 * ms, 205 * ms},
		"a step that computes nothing":    {gpu, 0, Step{Took: 200 * ms}, 185 * ms, 190 * ms},
	} {
		m, _ := trained(c.device, c.noise, 1)
		if got := m.observe(c.step); got.Stall < c.least || got.Stall > c.most {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestFirstStepsAreJudgedInHindsight(t *testing.T) {
	eachDevice(t, func(t *testing.T, d device, noise float64, seed uint64) {
		e := newEngine(d, noise, seed)
		e.decoders = 12
		steps := make([]Step, 100)
		for i := range steps {
			steps[i] = e.step()
		}
		steps[0] = e.run(Load{Prefill: Chunk{30, 450}})
		for i := range 4 {
			steps[i].Prefill.Tokens = min(steps[i].Prefill.Tokens, 30)
			steps[i].Prefill.Attention = min(steps[i].Prefill.Attention, 450)
			steps[i].Took = e.time(steps[i].Load) + 2*time.Second
		}
		for i, s := range Review(steps, false)[:4] {
			if !near(s.Stall, 2*time.Second, 0.05) {
				t.Errorf("step %d has %+v", i, s)
			}
		}
	})
}

func TestLargestStepYetIsNoExcuseJustAfterAStall(t *testing.T) {
	for _, before := range []time.Duration{0, 2 * time.Second} {
		m, e := trained(gpu, 0.02, 1)
		first, pileUp := e.run(Load{DecodeTokens: 8, Context: 5000}), e.run(Load{Prefill: Chunk{8000, 32_000_000}})
		first.Took, pileUp.Took = first.Took+before, pileUp.Took+600*ms
		m.observe(first)
		if got := m.observe(pileUp); (got.Stall > 500*ms) != (before > 0) {
			t.Errorf("after a stall of %v, the shares are %+v", before, got)
		}
	}
}

func TestNothingIsAStallUntilTheModelIsReady(t *testing.T) {
	m, e := new(Model), newEngine(gpu, 0, 1)
	e.drive(m, 10, 1)
	if got := m.observe(Step{Load: Load{DecodeTokens: 1, Context: 500}, Took: time.Second}); m.Ready() || got.Stall > 0 || got.Unexplained < 900*ms {
		t.Errorf("the shares are %+v", got)
	}
}

func TestSharesAreTheDevicesCosts(t *testing.T) {
	m, e := trained(cpu, 0, 1)
	got := m.observe(e.run(Load{DecodeTokens: 8, Context: 5000, Prefill: Chunk{60, 1800}}))
	if !near(got.Floor, 24*ms, 0.05) || !near(got.Decode, 28*ms, 0.1) || !near(got.Context, 5*ms, 0.2) || !near(got.Prefill, 120*ms, 0.03) {
		t.Errorf("the shares are %+v", got)
	}
	if got := m.Predict(Load{Decoders: 2, DecodeTokens: 8}); !near(got.Floor, 36*ms, 0.05) || !near(got.Decode, 16*ms, 0.1) {
		t.Errorf("two decoders with three drafts each have %+v", got)
	}
	// Both have 500 tokens, but one is far into its prompt.
	early, late := Chunk{500, 125_000}, Chunk{500, 1_875_000}
	if got := m.PrefillShare(late, Chunk{1000, early.Attention + late.Attention}); got < 0.56 || got > 0.59 {
		t.Errorf("the later chunk's share is %v, want 1375 of 2400", got)
	}
}

func TestSharesAddUpToAnyStep(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	size := func() int { return random.IntN(2) * random.IntN(1<<random.IntN(40)) }
	check := func(s Shares, want time.Duration) bool {
		return s.Work()+s.Excess() == want && min(s.Floor, s.Decode, s.Context, s.Prefill, s.Stall, s.Slowdown, s.Unexplained) >= 0
	}
	for range 10 {
		var m Model
		for range 300 {
			step := Step{Load{size(), size(), size(), Chunk{size(), size()}, size() > 0}, time.Duration(size()), time.Duration(size()), size() > 0, 0}
			s := m.observe(step)
			before, during := Shares{}, s
			during.Cut(step.Pause, &before)
			share := m.PrefillShare(Chunk{step.Prefill.Tokens / 2, step.Prefill.Attention / 3}, step.Prefill)
			if !check(s, step.Pause+step.Took) || !check(before, step.Pause) || !check(during, step.Took) || !(share >= 0 && share <= 1) {
				t.Fatalf("%+v was divided into %+v, with a share of %v", step, s, share)
			}
		}
	}
}

func TestSlowLastChunkOfALongPromptIsPrefill(t *testing.T) {
	for _, continues := range []bool{true, false} {
		m, e := trained(cpu, 0, 1)
		m.observe(e.run(Load{DecodeTokens: 8, Context: 5000, Prefill: Chunk{1000, 500_000}}))
		got := m.observe(Step{Load: Load{DecodeTokens: 8, Context: 5000, Prefill: Chunk{20, 20_000}, Continues: continues}, Took: time.Second})
		if continues && got.Prefill < 900*ms || !continues && got.Stall < 850*ms {
			t.Errorf("continues=%v gives %+v", continues, got)
		}
	}
}

func TestSmallPromptIsNotBlamedForAHiccup(t *testing.T) {
	m, _ := trained(gpu, 0, 1)
	if got := m.observe(Step{Load: Load{DecodeTokens: 8, Context: 5000, Prefill: Chunk{20, 200}}, Took: 30 * ms}); got.Prefill > 2*ms {
		t.Errorf("a free prefill was charged %v", got.Prefill)
	}
}

func TestLongPromptAtTheVeryStartIsPrefill(t *testing.T) {
	m, e := new(Model), newEngine(gpu, 0.02, 1)
	for i := range 40 {
		step := e.run(Load{DecodeTokens: 1, Context: 100, Prefill: Chunk{2047, 2047 * (1024 + 2047*i)}})
		if got := m.observe(step); got.Prefill < step.Took*8/10 {
			t.Fatalf("chunk %d has %+v", i, got)
		}
	}
}

func TestBatchThatNeverVariesBlamesNobody(t *testing.T) {
	m, e := new(Model), newEngine(experts, 0.05, 1)
	var sum Shares
	for i := range 500 {
		sum.add(m.observe(e.run(Load{DecodeTokens: 32, Context: 30_000 + i%50})))
	}
	if ratio(sum.Floor, sum.Work()) < 0.95 || m.Knows(Load{DecodeTokens: 1}) || !m.Knows(Load{DecodeTokens: 24}) {
		t.Errorf("the shares are %+v, and it knows a step of one: %v", sum, m.Knows(Load{DecodeTokens: 1}))
	}
}

func TestSlowLaunchIsSettledWithTheNextStep(t *testing.T) {
	e := newEngine(gpu, 0.03, 1)
	steps := make([]Step, 2000)
	var want, got Shares
	for i := range steps {
		steps[i] = e.step()
		want.Prefill += e.time(steps[i].Load) - e.time(Load{DecodeTokens: steps[i].DecodeTokens, Context: steps[i].Context})
		if launch := steps[i].Took*8/10 - 12*ms; i > 0 && launch > 0 {
			steps[i-1].Took, steps[i].Took = steps[i-1].Took+launch, steps[i].Took-launch
		}
	}
	steps[1500].Took += time.Second
	for _, s := range Review(steps, true) {
		got.add(s)
	}
	if !near(got.Excess(), time.Second, 0.3) || !near(got.Prefill, want.Prefill, 0.15) {
		t.Errorf("the shares are %+v, want %v of prefill and a stall of 1 s", got, want.Prefill)
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	m, e := trained(gpu, 0.03, 1)
	steps := make([]Step, 2*refitInterval)
	for i := range steps {
		steps[i] = e.step()
	}
	run := func() {
		for _, s := range steps {
			m.observe(s)
		}
	}
	run()
	if allocs := testing.AllocsPerRun(1, run); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestBootstrapFitsHoldTheTruthBetweenThem(t *testing.T) {
	e := newEngine(withCliff(14), 0.1, 1)
	steps := make([]Step, 3000)
	for i := range steps {
		steps[i] = e.step()
	}
	best, others := Bootstrap(steps, 30)
	for _, l := range []Load{{DecodeTokens: 14, Context: 8000}, {DecodeTokens: 15, Context: 8000}, {DecodeTokens: 8, Context: 5000, Prefill: Chunk{1000, 500_000}}} {
		least, most, want := time.Hour, time.Duration(0), e.time(l)
		for _, fit := range others {
			least, most = min(least, fit.Time(l)), max(most, fit.Time(l))
		}
		if !near(best.Time(l), want, 0.06) || least == most || least > want*102/100 || most < want*98/100 {
			t.Errorf("%+v takes %v, from %v to %v, want %v", l, best.Time(l), least, most, want)
		}
	}
}

func BenchmarkObserve(b *testing.B) {
	m, e := trained(gpu, 0.03, 1)
	steps := make([]Step, 1<<12)
	for i := range steps {
		steps[i] = e.step()
	}
	for i := 0; b.Loop(); i++ {
		m.observe(steps[i%len(steps)])
	}
}

func BenchmarkRefit(b *testing.B) {
	m, _ := trained(gpu, 0.03, 1)
	for b.Loop() {
		m.refit()
	}
}

func TestAFarTooQuickStepDoesNotBendTheFit(t *testing.T) {
	m, e := trained(gpu, 0.02, 1)
	var sum Shares
	for range 20 {
		s := e.step()
		s.Took, s.Pause = 100*time.Microsecond, 0
		m.observe(s)
		sum.add(e.drive(m, 100, 1))
	}
	if ratio(sum.Excess(), sum.Work()) > 0.015 {
		t.Errorf("the shares are %+v", sum)
	}
}
