package whatif

import (
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/playback"
	"github.com/otelllm/otelllm-go/spans"
)

// runOf replays a recording in the repository's testdata.
func runOf(t *testing.T, name string) *analysis.Run {
	t.Helper()
	traces := filepath.Join(t.TempDir(), "traces.jsonl")
	replay := playback.Command{Events: "../../../../../testdata/" + name + ".events.jsonl.gz", TracesOut: traces, Stderr: io.Discard}
	if err := replay.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	runs, err := analysis.Read(t.Context(), sources.Files{traces}, analysis.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return runs[0]
}

func study(t *testing.T, run *analysis.Run) *Predictor {
	t.Helper()
	p, err := New(t.Context(), []*analysis.Run{run}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func predict(t *testing.T, p *Predictor, changes Changes) Prediction {
	t.Helper()
	prediction, err := p.Predict(t.Context(), changes.Apply(p.Recorded))
	if err != nil {
		t.Fatal(err)
	}
	return prediction
}

// wantClose checks the replay with nothing changed against the real run.
func wantClose(t *testing.T, p *Predictor) {
	t.Helper()
	if p.Declined != "" {
		t.Fatal(p.Declined)
	}
	for figure, e := range p.Unchanged.Figures[:NumTimes] {
		tolerance := 0.05
		if slices.Contains([]Figure{FirstTokenP99, GapP99, EndToEndP99}, Figure(figure)) {
			tolerance = 0.2
		}
		if measured := p.Measured[figure]; !(math.Abs(e.Value/measured-1) <= tolerance) {
			t.Errorf("figure %d is replayed as %v, and was %v", figure, e.Value, measured)
		}
	}
}

// All but the last three recordings are of vLLM's real scheduler.
func TestFindsThePolicyAndMakesTheSameSteps(t *testing.T) {
	for name, want := range map[string]batching.Policy{
		"causes/kv_evict-vllm-a":                  {Recovers: true},
		"causes/slots-vllm-a":                     {Recovers: true},
		"causes/long_prompt-vllm-2048-a":          {Recovers: true},
		"causes/long_prompt-overlap-8192-a":       {Recovers: true, Overlaps: true},
		"causes/long_prompt-prefill_first-4096-a": {Recovers: true, PrefillFirst: true},
		"causes/pause-prefill_first-a":            {Recovers: true, PrefillFirst: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := study(t, runOf(t, name))
			wantClose(t, p)
			m := p.matches[0]
			if got := (batching.Policy{Recovers: m.policy.Recovers, Overlaps: m.policy.Overlaps, PrefillFirst: m.policy.PrefillFirst}); got != want {
				t.Errorf("got the policy %+v, want %+v", m.policy, want)
			}
			if m.prefill.off+m.decode.off != 0 || m.misplaced != 0 {
				t.Errorf("the steps differ from the recorded ones: %+v", m)
			}
		})
	}
}

// A short prompt overtakes a long one that is still being tokenized. Here each overtakes all others.
func TestTheOrderOfArrivalDoesNotChangeTheSteps(t *testing.T) {
	for _, name := range []string{"causes/kv_evict-vllm-a", "cache/flushed"} {
		run := runOf(t, name)
		want := study(t, run).matches[0]
		slices.Reverse(run.Requests)
		for i, r := range run.Requests {
			r.Arrived = run.Start.Add(time.Duration(i-len(run.Requests)) * time.Millisecond)
		}
		got := study(t, run).matches[0]
		if got.misplaced > 0 || got.distance() > want.distance()+0.01 {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

// These recordings of vLLM have what the model only approximates.
func TestReplaysHarderTraffic(t *testing.T) {
	for name, holds := range map[string]func(*Predictor) bool{
		"aborts":         func(p *Predictor) bool { return p.Requests < len(p.Runs[0].Requests) },
		"preemption":     func(p *Predictor) bool { return p.Unchanged.Outcomes[0][RanShort] > 0 },
		"prefix_caching": func(p *Predictor) bool { return p.requests[0].shared > 0.1 },
		"spec_decode":    func(p *Predictor) bool { return p.matches[0].policy.DecodeTokens > 1 },
	} {
		p := study(t, runOf(t, "recordings/"+name))
		for _, figure := range []Figure{FirstTokenMean, GapMean, EndToEndMean} {
			if got, want := p.Unchanged.Figures[figure].Value, p.Measured[figure]; math.Abs(got/want-1) > 0.08 {
				t.Fatalf("%s: figure %d is replayed as %v, and was %v. %s", name, figure, got, want, p.Declined)
			}
		}
		if !holds(p) {
			t.Errorf("%s: the replay does not show it: %+v, sharing %v", name, p.matches[0], p.requests[0].shared)
		}
	}
}

func TestDeclinesAnotherWayToSchedule(t *testing.T) {
	for name, want := range map[string]string{
		"causes/long_prompt-round_robin-1024-a": "schedules in another way",
		"causes/adapter-vllm-a":                 "6 adapters",
	} {
		p := study(t, runOf(t, name))
		if p.Unchanged.Outcomes == nil {
			t.Errorf("%s: there is no replay to show how far off it is", name)
		}
		for _, e := range predict(t, p, Changes{Load: 2}).Figures {
			if !strings.Contains(e.Declined, want) {
				t.Errorf("%s: got %+v, want it declined with %q", name, e, want)
			}
		}
	}
}

// The cases change copies of one run.
func TestPartsOfARun(t *testing.T) {
	whole := runOf(t, "causes/slots-vllm-a")
	changed := func(change func(*analysis.Run)) *analysis.Run {
		run, engine := *whole, *whole.Engine
		run.Engine, run.Steps, run.Requests = &engine, slices.Clone(run.Steps), slices.Clone(run.Requests)
		change(&run)
		return &run
	}
	from, until := whole.Requests[20].FirstToken.Add(50*time.Millisecond), whole.Start.Add(11*time.Second)
	for name, leftOut := range map[string]func(*spans.Request) bool{
		"overlap the window": func(r *spans.Request) bool { return r.Ended.Before(from) || r.Arrived.After(until) },
		"ended in it":        func(r *spans.Request) bool { return r.Ended.Before(from) || r.Ended.After(until) },
	} {
		t.Run("requests that "+name, func(t *testing.T) {
			p := study(t, changed(func(run *analysis.Run) {
				run.Steps = slices.DeleteFunc(run.Steps, func(s *analysis.Step) bool { return s.End().Before(from) || s.Start.After(until) })
				run.Requests = slices.DeleteFunc(run.Requests, leftOut)
			}))
			if wantClose(t, p); p.Requests >= len(whole.Requests) {
				t.Errorf("%d requests count, of %d in the whole run", p.Requests, len(whole.Requests))
			}
			// The requests under way at the start go on from where they were.
			if off := p.matches[0].prefill.share() + p.matches[0].decode.share(); off > 0.01 {
				t.Errorf("the steps are off by %v", off)
			}
		})
	}
	withHole := func(from, until time.Duration) *Predictor {
		lost := func(end time.Time) bool { return end.Sub(whole.Start) > from && end.Sub(whole.Start) < until }
		return study(t, changed(func(run *analysis.Run) {
			run.Steps = slices.DeleteFunc(run.Steps, func(s *analysis.Step) bool { return lost(s.End()) })
			run.Requests = slices.DeleteFunc(run.Requests, func(r *spans.Request) bool { return lost(r.Ended) })
		}))
	}
	t.Run("both sides of a hole", func(t *testing.T) {
		p := withHole(6*time.Second, 6300*time.Millisecond)
		if wantClose(t, p); p.Holes != 1 || len(p.parts) != 2 || 10*p.Requests < 6*len(whole.Requests) {
			t.Errorf("%d of %d requests count, in %d parts", p.Requests, len(whole.Requests), len(p.parts))
		}
	})
	t.Run("holes that cut most requests", func(t *testing.T) {
		p := study(t, changed(func(run *analysis.Run) {
			run.Steps = slices.DeleteFunc(run.Steps, func(s *analysis.Step) bool { return s.Number%70 == 0 })
		}))
		if !strings.Contains(p.Declined, "holes") {
			t.Errorf("with %d of %d requests it says %q", p.Requests, p.Served, p.Declined)
		}
	})
	for want, change := range map[string]func(*analysis.Run){
		"no scheduler steps":               func(run *analysis.Run) { run.Steps = nil },
		"does not give the engine's limit": func(run *analysis.Run) { run.Engine.MaxSequences = 0 },
		"record for longer":                func(run *analysis.Run) { run.Steps = run.Steps[:30] },
		"many holes": func(run *analysis.Run) {
			run.Steps = slices.DeleteFunc(run.Steps, func(s *analysis.Step) bool { return s.Number%20 == 0 })
		},
		"lacks many of the requests": func(run *analysis.Run) {
			run.Requests = slices.DeleteFunc(run.Requests, func(r *spans.Request) bool { return r.PromptTokens.Value%2 == 0 })
		},
	} {
		if _, err := New(t.Context(), []*analysis.Run{changed(change)}, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q in it", err, want)
		}
	}
}

func TestManyStepsGetFewerReplays(t *testing.T) {
	p := study(t, runOf(t, "causes/quiet-vllm-a"))
	if usual, tiny := p.replays(p.Recorded, 24, 100), p.replays(p.Recorded.With(StepTokens, 1), 24, 100); usual != 100 || tiny > 30 {
		t.Errorf("got %d replays, and %d with one token a step; want 100 and at most 30", usual, tiny)
	}
}

func TestDeclinesWhatTheRunCannotTell(t *testing.T) {
	p := study(t, runOf(t, "causes/quiet-vllm-a"))
	for _, e := range predict(t, p, Changes{Load: 100, StepTokens: 16384, Sequences: 1024}).Figures {
		if !strings.Contains(e.Declined, "far larger") {
			t.Errorf("got %+v, want it declined for its steps", e)
		}
	}

	// A replay that is off widens the interval, and one that is far off gives none.
	p.Measured[GapP99] = 1.2 * p.Unchanged.Figures[GapP99].High
	p.Measured[FirstTokenP99] *= 3
	got := predict(t, p, nil).Figures
	if e := got[GapP99]; e.Declined != "" || e.High < p.Measured[GapP99] {
		t.Errorf("got %+v, want it to hold %v", e, p.Measured[GapP99])
	}
	if e := got[FirstTokenP99]; !strings.Contains(e.Declined, "is off by") {
		t.Errorf("got %+v, want it declined", e)
	}

	p.Unchanged.Figures[EndToEndMean].High *= 3
	if e := predict(t, p, nil).Figures[EndToEndMean]; !strings.Contains(e.Declined, "threefold") {
		t.Errorf("got %+v, want it declined", e)
	}

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := p.Predict(cancelled, p.Recorded.With(Load, 2)); !errors.Is(err, context.Canceled) {
		t.Errorf("got the error %v after a cancellation", err)
	}
}

func TestIntervalsGrowWithTheMisfitAndTheDistance(t *testing.T) {
	run := runOf(t, "causes/quiet-vllm-a")
	width := func(load float64) float64 {
		e := predict(t, study(t, run), Changes{Load: load}).Figures[GapMean]
		return e.High/e.Low - 1
	}
	if calm := width(1); calm > 0.04 {
		t.Errorf("the width is %v on a device whose residuals are pure noise", calm)
	}
	// As on a real GPU, spells of steps take a little longer than others.
	for i, s := range run.Steps {
		s.Duration += s.Duration * time.Duration(i/40%2) / 25
		if i > 0 {
			s.Start = spans.Later(s.Start, run.Steps[i-1].End())
		}
	}
	if same, far := width(1), width(0.1); same < 0.05 || far < same+0.05 {
		t.Errorf("the width is %v at the recorded load, and %v at a tenth of it", same, far)
	}
}

func TestSlowdownIsReplayedWhereItWas(t *testing.T) {
	run := runOf(t, "causes/quiet-vllm-a")
	// From half-way on, the clock runs twice as fast.
	middle := run.Steps[len(run.Steps)/2].Start
	stretch := func(times ...*time.Time) {
		for _, at := range times {
			*at = at.Add(max(at.Sub(middle), 0))
		}
	}
	for _, s := range run.Steps {
		end := s.End()
		stretch(&s.Start, &end)
		s.Duration = end.Sub(s.Start)
	}
	for _, r := range run.Requests {
		stretch(&r.Arrived, &r.Queued, &r.FirstToken, &r.LastToken, &r.Finished, &r.Ended)
	}
	p := study(t, run)
	if got, want := p.Unchanged.Figures[EndToEndP99].Value, p.Measured[EndToEndP99]; len(p.devices[0].troubles) < 400 || math.Abs(got/want-1) > 0.05 {
		t.Errorf("the slowest are replayed as %v and were %v, with %d troubles", got, want, len(p.devices[0].troubles))
	}
}

// As explain and the metrics do, it counts what the frontend took after the engine.
func TestFiguresIncludeTheFrontend(t *testing.T) {
	run := runOf(t, "causes/quiet-vllm-a")
	before := study(t, run).Unchanged.Figures
	for _, r := range run.Requests {
		r.Handover, r.Finished = r.Handover+time.Second, r.Finished.Add(2*time.Second)
	}
	p, err := New(t.Context(), []*analysis.Run{run}, Options{SLO: spans.SLO{TTFT: time.Second}})
	if err != nil {
		t.Fatal(err)
	}
	wantClose(t, p)
	added := func(f Figure) float64 { return math.Round(1000 * (p.Unchanged.Figures[f].Value - before[f].Value)) }
	if added(FirstTokenMean) != 1000 || added(EndToEndMean) != 2000 || p.Measured[Met] > 0 || p.Unchanged.Outcomes[0][Met] > 0 {
		t.Errorf("it adds %v ms and %v ms, and %v meet the SLO", added(FirstTokenMean), added(EndToEndMean), p.Measured[Met])
	}
}
