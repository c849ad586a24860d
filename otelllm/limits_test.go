package otelllm_test

import (
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

func TestSlotOfAFinishedRequestIsTakenUntilItsStepEnds(t *testing.T) {
	g := rig.NewEngine(t, otelllm.EngineInfo{Model: "m", MaxSequences: 2})
	last, other, waiting := g.Queue("last", 10, 0), g.Queue("other", 10, 0), g.Queue("waiting", 10, 0)
	g.Decode(0, 1, last, other)
	g.Step(1, 2, func(s otelllm.Step) {
		s.Output(last, 1)
		s.Output(other, 1)
		s.Finish(last, otelllm.Length)
	})
	g.Decode(1.5, 3, other)
	if got := waiting.Stats().WaitingFor; got != spans.CauseSlots {
		t.Errorf("after a step that was chosen with both slots taken, it waits for %q", got)
	}
	g.Decode(2.5, 4, other)
	if got := waiting.Stats().WaitingFor; got != spans.CauseUnknown {
		t.Errorf("after a step that was chosen with a slot free, it waits for %q", got)
	}
}

func TestWaitForKVGoesByTheTrueCapacity(t *testing.T) {
	for capacity, want := range map[int]spans.Cause{0: spans.CauseUnknown, 3444: spans.CauseKV} {
		g := rig.NewEngine(t, otelllm.EngineInfo{Model: "m", KVBlocks: 1300, BlockSize: 16, KVTokens: capacity})
		running, waiting := g.Queue("running", 2000, 0), g.Queue("waiting", 2000, 0)
		g.Decode(0, 1, running)
		g.Step(1, 2, func(s otelllm.Step) { s.Output(running, 1); s.KVUsage(0.6) })
		if got := waiting.Stats().WaitingFor; got != want {
			t.Errorf("with KVTokens %d it waits for %q, want %q", capacity, got, want)
		}
	}
}

func TestStatedWaitIsTheCauseWithoutSteps(t *testing.T) {
	for _, reason := range []spans.Cause{spans.CauseBatch, spans.CausePrefill, spans.CauseKV, spans.CauseGrammar} {
		g := rig.New(t)
		r := g.Queue("r", 10, 1)
		r.Waiting(reason, g.At(1))
		r.Scheduled(g.At(3))
		r.Output(1, g.At(3.1))
		r.Finish(otelllm.Stop)
		if got, _ := r.Stats().MainCause(); got.Cause != reason || got.Time != rig.Seconds(2) {
			t.Errorf("2 s of waiting for %s gives %+v", reason, got)
		}
	}
}

func TestStatedLimitWinsOverTheGuess(t *testing.T) {
	g := rig.NewEngine(t, otelllm.EngineInfo{Model: "m", MaxSequences: 1})
	running, waiting := g.Queue("running", 10, 0), g.Queue("waiting", 10, 0)
	g.Step(0, 1, func(s otelllm.Step) { s.Output(running, 1); s.Limit(spans.CauseKV) })
	if got := waiting.Stats().WaitingFor; got != spans.CauseKV {
		t.Errorf("it waits for %q", got)
	}
	g.Step(1, 2, func(s otelllm.Step) { s.Output(running, 1); s.Limit(spans.CauseClient) })
	if got := waiting.Stats().WaitingFor; got != spans.CauseSlots {
		t.Errorf("after a step that states no limit of the scheduler, it waits for %q", got)
	}
}

func TestFirstTokenHeldByTheFrontendIsNotOwnWork(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 10, 0)
	g.Step(0, 0.01, func(s otelllm.Step) { s.Output(r, 1); r.Update(otelllm.Facts{FirstTokenSent: rig.Time(0.21)}) })
	for i := range 49 {
		g.Decode(float64(i+1)/100, float64(i+2)/100, r)
	}
	stats := finish(r)
	checkSums(t, stats)
	if got, _ := stats.MainCause(); got.Cause != spans.CauseFrontend || got.ToFirstToken != rig.Seconds(0.2) {
		t.Errorf("the causes are %v", stats.Causes)
	}
}
