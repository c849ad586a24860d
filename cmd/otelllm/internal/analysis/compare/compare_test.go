package compare

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/tracefile"
	"github.com/otelllm/otelllm-go/spans"
)

// A queue simulates an engine with a few slots. Its requests come in bursts and
// wait behind each other, so that neighbours are far from independent.
type queue struct {
	seed     uint64
	requests int
	// load is the share of the time for which the slots are taken.
	load float64
	// slowness scales the engine's times, and prompts the prompts' lengths.
	slowness, prompts float64
}

func (q queue) Read(_ context.Context, _ sources.Filter, _ tracefile.Observer, each func(tracefile.Entry)) error {
	const slots, meanService = 8, 1.3
	random := rand.New(rand.NewPCG(q.seed, 0))
	around := func(median, spread float64) float64 { return median * math.Exp(spread*random.NormFloat64()) }
	seconds := func(s float64) time.Duration { return time.Duration(s * 1e9) }
	engine, now := &spans.Engine{Run: "run"}, time.Unix(1.7e9, 0)
	free := slices.Repeat([]time.Time{now}, slots)
	for range q.requests {
		if random.IntN(3) == 0 {
			now = now.Add(seconds(3 * random.ExpFloat64() * meanService / slots / q.load))
		}
		r := &spans.Request{Engine: engine, Outcome: spans.Stop, Arrived: now, Queued: now}
		prompt, output, gap := int(around(400*q.prompts, 0.8)), 2+int(around(50, 0.6)), seconds(around(0.02*q.slowness, 0.15))
		slices.SortFunc(free, time.Time.Compare)
		r.Scheduled = slices.MaxFunc([]time.Time{now, free[0]}, time.Time.Compare)
		r.FirstToken = r.Scheduled.Add(seconds(1e-4 * q.slowness * float64(prompt)))
		r.LastToken = r.FirstToken.Add(time.Duration(output-1) * gap)
		r.Finished, r.Ended, free[0] = r.LastToken, r.LastToken, r.LastToken
		r.Weight, r.Outputs, r.PromptTokens, r.OutputTokens = 1, output, spans.Known(prompt), spans.Known(output)
		r.Tally.Gaps = []spans.Gaps{{Count: output - 1, Total: time.Duration(output-1) * gap}}
		r.WorstGap = spans.WorstGap{Token: 2, Duration: gap + seconds(around(0.03*q.slowness, 0.8))}
		r.Causes = []spans.Delay{{Cause: spans.CauseOwn, Time: r.Ended.Sub(r.Scheduled)}, {Cause: spans.CauseSlots, Time: r.Scheduled.Sub(now)}}
		each(tracefile.Entry{Record: r})
	}
	return nil
}

func (q queue) runs(t *testing.T) []*analysis.Run {
	t.Helper()
	runs, err := analysis.Read(t.Context(), q, analysis.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return runs
}

func fails(c *Comparison) bool {
	return slices.ContainsFunc(slices.Concat(c.Figures, c.Causes), func(f Figure) bool { return f.Fails(0.1) })
}

func TestFalseAlarmsAndPower(t *testing.T) {
	for name, q := range map[string]queue{
		"quiet": {requests: 100, load: 0.4}, "busy": {requests: 300, load: 0.85}, "at capacity": {requests: 300, load: 1}, "overloaded": {requests: 200, load: 1.3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			with := func(seed uint64, slowness float64) []*analysis.Run {
				return queue{seed, q.requests, q.load, slowness, 1}.runs(t)
			}
			alarms := 0
			for seed := range uint64(100) {
				if fails(Runs(with(1000+2*seed, 1), with(1000+2*seed+1, 1), Matters)) {
					alarms++
				}
				if seed < 20 && !fails(Runs(with(1000+2*seed, 1), with(1000+2*seed+1, 1.3), Matters)) {
					t.Errorf("seed %d: a run that is 30%% slower passed", seed)
				}
			}
			if t.Logf("%d false alarms in 100 pairs", alarms); alarms > 5 {
				t.Error("want at most 5")
			}
		})
	}
}

func named(figures []Figure, name string) Figure {
	return figures[slices.IndexFunc(figures, func(f Figure) bool { return f.Name == name })]
}

func TestVerdicts(t *testing.T) {
	base := queue{1, 200, 0.5, 1, 1}
	for want, after := range map[Verdict]queue{
		WithinNoise: base, Worse: {1, 200, 0.5, 1.15, 1}, Better: {1, 200, 0.5, 0.85, 1}, Unknown: {1, Blocks - 1, 0.5, 2, 1},
	} {
		c := Runs(base.runs(t), after.runs(t), Matters)
		for _, f := range []Figure{named(c.Figures, "itl_p50_s"), named(c.Figures, "worst_gap_p99_s"), named(c.Causes, "cause_own_s")} {
			if f.Verdict != want || f.Fails(0.1) != (want == Worse) || f.Fails(0.2) {
				t.Errorf("got %+v, want %s", f, want)
			}
		}
	}
	if f := named(Runs(base.runs(t), queue{1, 200, 0.5, 4, 1}.runs(t), Matters).Figures, "output_tokens_per_s"); f.Verdict != Worse || f.Change > 0 {
		t.Errorf("an overloaded engine has %+v, want less and worse", f)
	}
}

func TestALargeChangeIsNeverWithinNoise(t *testing.T) {
	for seed := range uint64(20) {
		behind, keepingUp := queue{seed, 300, 0.7, 2.5, 1}.runs(t), queue{seed + 50, 300, 0.7, 0.7, 1}.runs(t)
		better, worse := named(Runs(behind, keepingUp, Matters).Figures, "ttft_p50_s"), named(Runs(keepingUp, behind, Matters).Figures, "ttft_p50_s")
		if better.Verdict != Better || worse.Verdict != Worse {
			t.Errorf("seed %d: got %+v and %+v", seed, better, worse)
		}
		for _, f := range Runs(queue{seed, 300, 0.85, 1, 1}.runs(t), queue{seed + 50, 300, 0.85, 1, 1}.runs(t), Matters).Figures {
			if f.Verdict == WithinNoise && math.Abs(f.Change) > Matters {
				t.Errorf("seed %d: %+v passes for no change", seed, f)
			}
		}
	}
}

func TestALossIsNotLowerThroughput(t *testing.T) {
	before, after := queue{1, 400, 0.5, 1, 1}.runs(t), queue{1, 400, 0.1, 1, 1}.runs(t)
	after[0].Losses = []spans.Loss{{Reason: spans.LossQueueFull, Count: 1600}}
	c := Runs(before, after, Matters)
	if rate := named(c.Figures, "output_tokens_per_s"); rate.Verdict != CannotTell || !c.Holed || len(c.Traffic) > 0 {
		t.Errorf("got %+v, and the traffic %+v", rate, c.Traffic)
	}
}

func TestOtherTrafficIsNoticed(t *testing.T) {
	for want, after := range map[string]queue{
		"": {2, 600, 0.5, 1.3, 1}, "mean_prompt_tokens": {2, 600, 0.5, 1, 1.5}, "arrivals_per_s": {2, 600, 0.8, 1, 1},
	} {
		got := ""
		for _, f := range Runs(queue{1, 600, 0.5, 1, 1}.runs(t), after.runs(t), Matters).Traffic {
			got += f.Name
		}
		if got != want {
			t.Errorf("%+v differs in %q, want %q", after, got, want)
		}
	}
}

func TestAStepThatComputedNothingDoesNotChangeTheSpeed(t *testing.T) {
	steps := func(batches int, empty bool) []*analysis.Run {
		runs := queue{seed: 1, requests: 50, load: 0.5, slowness: 1, prompts: 1}.runs(t)
		for i := range 400 {
			batch := batches - i%4
			step := &analysis.Step{DecodeTokens: int32(batch), Busy: time.Duration(5000+100*batch) * time.Microsecond, Unusual: analysis.Usual}
			if empty && i%3 > 0 {
				step.DecodeTokens, step.Busy = 0, 60*time.Microsecond
			}
			runs[0].Steps = append(runs[0].Steps, step)
		}
		return runs
	}
	if got := Runs(steps(8, true), steps(14, false), Matters).Speed; !(math.Abs(got-1) < 0.03) {
		t.Errorf("the speed is %v", got)
	}
}
