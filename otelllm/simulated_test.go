package otelllm_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

// A simulation is a continuous-batching engine on a made-up device, with a cause
// planted at plantedAt or without. The device is not the step model's: its time is
// the larger of a floor and the work, plus attention.
type simulation struct {
	seed         uint64
	speed, noise float64
	// overlap starts each step before the last one has ended.
	overlap, speculate, aborts bool
	n                          int
	slots, stepTokens          int

	longPrompt      int
	slowStep, pause float64
	// slowdown multiplies every step's time from plantedAt on.
	slowdown float64
}

const plantedAt = 4.0

type simSequence struct {
	id                    string
	arrives, leaves       float64
	prompt, outputs       int
	computed, generated   int
	scheduled             int
	handle                *otelllm.Request
	opensParent, inParent bool
}

func (m simulation) traffic() (all []*simSequence) {
	random := rand.New(rand.NewPCG(m.seed, 0))
	for at := 0.0; at < 8; at += random.ExpFloat64() / 12 * float64(max(m.n, 1)) {
		s := simSequence{arrives: at / m.speed, prompt: 20 + random.IntN(400), outputs: 15 + random.IntN(40), leaves: math.Inf(1)}
		if random.IntN(8) == 0 && m.aborts {
			s.leaves = (at + random.Float64()/2) / m.speed
		}
		for i := range max(m.n, 1) {
			s.id, s.opensParent, s.inParent = fmt.Sprint("r", len(all)), m.n > 1 && i == 0, m.n > 1
			all = append(all, new(s))
		}
	}
	if m.longPrompt > 0 {
		all = append(all, &simSequence{id: "long", arrives: plantedAt / m.speed, prompt: m.longPrompt, outputs: 2, leaves: math.Inf(1)})
	}
	slices.SortStableFunc(all, func(a, b *simSequence) int { return cmp.Compare(a.arrives, b.arrives) })
	return all
}

func (m simulation) run(t *testing.T) *collector {
	t.Helper()
	got := new(collector)
	m.slots, m.stepTokens = cmp.Or(m.slots, 256), cmp.Or(m.stepTokens, 2048)
	info := otelllm.EngineInfo{Model: "m", MaxSequences: m.slots, MaxStepTokens: m.stepTokens}
	g := rig.NewEngine(t, info, setup.WithSinks(got), setup.WithSampleRatio(0))
	random, coming := rand.New(rand.NewPCG(m.seed, 1)), m.traffic()
	var open []*simSequence
	var parent *otelllm.Parent
	now, lastStart, planted := 0.0, 0.0, false
	for len(coming)+len(open) > 0 {
		if len(open) == 0 {
			now = max(now, coming[0].arrives)
			lastStart = now
		}
		// The step's members are chosen at its start, which with overlap is when the
		// device took up the step before.
		start := now
		if m.overlap {
			start = lastStart
		}
		due := !planted && now >= plantedAt/m.speed && len(open) > 0
		if due && m.pause > 0 {
			now += m.pause / m.speed
			start, planted = now, true
		}
		for ; len(coming) > 0 && coming[0].arrives <= now; coming = coming[1:] {
			s, info := coming[0], otelllm.RequestInfo{ID: coming[0].id, PromptTokens: coming[0].prompt}
			if s.opensParent {
				_, parent = g.Engine.StartParent(context.Background(), otelllm.RequestInfo{N: m.n}, g.At(s.arrives))
			}
			if s.inParent {
				info.Parent = parent
			}
			s.handle = g.Start(info, s.arrives)
			s.handle.Queued()
			open = append(open, s)
		}

		step := g.Engine.StartStep(g.At(start))
		left, running, attention := m.stepTokens, 0, 0
		for _, s := range open {
			s.scheduled = 0
			if running++; running > m.slots || left == 0 || s.arrives > start {
				continue
			}
			if s.scheduled = min(s.prompt-s.computed, left); s.scheduled == 0 {
				if s.scheduled = 1; m.speculate {
					s.scheduled = min(4, left)
				}
				attention += 50 * (s.prompt + s.generated)
			} else {
				attention += s.scheduled * (s.computed + s.scheduled/2)
			}
			left -= s.scheduled
			step.Schedule(s.handle, s.scheduled)
		}
		took := (max(0.012, 0.004+35e-6*float64(m.stepTokens-left)) + 2e-9*float64(attention)) * math.Exp(m.noise*random.NormFloat64())
		if due && m.slowStep > 0 {
			took, planted = took+m.slowStep, true
		}
		if m.slowdown > 0 && now >= plantedAt/m.speed {
			took *= m.slowdown
		}
		lastStart, now = now, now+took/m.speed

		var finished []*simSequence
		open = slices.DeleteFunc(open, func(s *simSequence) bool {
			if s.leaves < now {
				s.handle.Abort(otelllm.At(rig.Time(s.leaves)))
				return true
			}
			if s.computed = min(s.computed+s.scheduled, s.prompt); s.scheduled == 0 || s.computed < s.prompt {
				return false
			}
			tokens := 1
			if m.speculate && s.generated > 0 {
				tokens += (s.generated + s.prompt) % s.scheduled
			}
			step.Output(s.handle, tokens)
			if s.generated += tokens; s.generated < s.outputs {
				return false
			}
			step.Finish(s.handle, otelllm.Length)
			finished = append(finished, s)
			return true
		})
		step.End(g.At(now))
		for _, s := range finished {
			s.handle.End()
		}
		if !m.overlap {
			now += 0.0002 / m.speed
		}
	}
	got.requests = slices.DeleteFunc(got.requests, func(r *spans.Request) bool { return r.Role == spans.Parent })
	for _, r := range got.requests {
		checkSums(t, r)
	}
	return got
}

// victims returns the finished requests that are at least twice as slow as in a twin run,
// and slower by some seconds. Those that come at the very end of a stall lose more to
// the prefills that piled up during it than to the stall, and rightly say so.
func victims(with, without *collector, least float64) map[string]float64 {
	before, lost := map[string]float64{}, map[string]float64{}
	for _, r := range without.requests {
		before[r.ID] = r.Ended.Sub(r.Arrived).Seconds()
	}
	for _, r := range with.requests {
		if took := r.Ended.Sub(r.Arrived).Seconds(); r.ID != "long" && r.Outcome.Success() && took > max(2*before[r.ID], before[r.ID]+least) {
			lost[r.ID] = took - before[r.ID]
		}
	}
	return lost
}

func TestPlantedCausesOnOtherDevicesAndSchedulers(t *testing.T) {
	for name, quiet := range map[string]simulation{
		"plain":       {speed: 1, noise: 0.04},
		"noisy":       {speed: 1, noise: 0.2},
		"fast":        {speed: 4, noise: 0.12},
		"slow":        {speed: 0.1, noise: 0.04},
		"unchunked":   {speed: 1, noise: 0.04, stepTokens: 32768},
		"overlapping": {speed: 1, noise: 0.08, overlap: true},
		"speculating": {speed: 1, noise: 0.08, speculate: true},
		"aborts":      {speed: 1, noise: 0.08, aborts: true},
		"n of 2":      {speed: 1, noise: 0.08, n: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for quiet.seed = range 2 {
				twin := quiet.run(t)
				checkQuiet(t, twin.requests)
				if twin.checkEngineTime(t, 0.02); !quiet.aborts {
					twin.checkEngineTime(t, 1e-5)
				}
				long, slow, paused, full := quiet, quiet, quiet, quiet
				long.longPrompt, slow.slowStep, paused.pause, full.slots = 20_000, 1.2, 1.2, 1
				for planted, want := range map[simulation]answer{
					long: {Cause: spans.CausePrefill, By: "long"}, slow: {Cause: spans.CauseStall},
					paused: {Cause: spans.CauseStall}, full: {Cause: spans.CauseSlots},
				} {
					got := planted.run(t)
					want.Victims = victims(got, twin, 0.5/quiet.speed)
					if right, off := want.score(got.requests); !(right >= 0.95) || median(off) > 0.25 {
						t.Errorf("%+v: %.0f%% of %d victims are right, with errors %.2f", planted, 100*right, len(want.Victims), off)
					}
				}
			}
		})
	}
}

func TestEngineThatBecomesSlowerForGoodIsASlowdown(t *testing.T) {
	for _, slowdown := range []float64{1.5, 3, 4, 20} {
		got := simulation{speed: 1, noise: 0.08, slowdown: slowdown}.run(t)
		if last := got.steps[len(got.steps)-1]; last.Slowdown == 0 {
			t.Errorf("%v times slower for good, the last of %d steps is no slowdown", slowdown, len(got.steps))
		}
	}
}
