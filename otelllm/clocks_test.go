package otelllm_test

import (
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func TestAbortInTheQueueHasOnlyAQueueSpan(t *testing.T) {
	g := rig.New(t)
	g.Queue("r", 100, 90_000).Abort(g.At(90_002))
	if queue := g.Span("queue"); queue.EndTime.Sub(queue.StartTime) != 2*time.Second || len(g.Spans("")) != 2 {
		t.Errorf("the queue span lasts %v, among %d spans; want 2s, and the request's", queue.EndTime.Sub(queue.StartTime), len(g.Spans("")))
	}
	g.Want(noFinishSamples)
	g.Want(rig.Samples{"vllm:time_to_first_token_seconds_count": 0, "vllm:prompt_tokens_total": 0})
}

// setWallBack returns t as it would be read after the wall clock was set back.
// Package time offers no way to move one of a Time's two readings alone.
func setWallBack(t *testing.T, now time.Time, seconds uint64) time.Time {
	stepped := now
	*(*uint64)(unsafe.Pointer(&stepped)) -= seconds << 30
	if stepped.Sub(now) != 0 || now.Unix()-stepped.Unix() != int64(seconds) {
		t.Fatal("the layout of time.Time has changed")
	}
	return stepped
}

func TestWallClockSteppingBackChangesNoInterval(t *testing.T) {
	arrived := time.Now()
	var now atomic.Pointer[time.Time]
	now.Store(&arrived)
	advance := func(d time.Duration) {
		later := setWallBack(t, arrived.Add(d), 30)
		now.Store(&later)
	}
	g := rig.New(t, setup.WithEngineOptions(otelllm.WithClock(func() time.Time { return *now.Load() })))
	g.Engine.StartStep().End()
	_, r := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{PromptTokens: 5})
	advance(50 * time.Millisecond)
	r.Queued()
	stage := r.StartStage("tokenize")
	step := g.Engine.StartStep()
	step.StartPhase("forward")
	step.Schedule(r, 5)
	step.Output(r, 1)
	advance(200 * time.Millisecond)
	step.End()
	stage.End()
	r.Finish(otelllm.Stop)
	r.End()
	g.Want(rig.Samples{"vllm:time_to_first_token_seconds_sum": 0.2})
	g.CheckInvariant()
	checkTrees(t, g.Spans(""))
}

func TestTimesCountedFromBootGetTodaysDate(t *testing.T) {
	g := rig.New(t, setup.WithEngineOptions(otelllm.WithClock(time.Now)))
	boot := time.Now().Add(-rig.Seconds(500.4))
	_, r := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{}, otelllm.At(boot.Add(rig.Seconds(500))))
	r.Abort(otelllm.At(boot.Add(rig.Seconds(500.4))))
	if span := g.Span("llm_request"); span.EndTime.Sub(span.StartTime) != 400*time.Millisecond || time.Since(span.StartTime) > time.Hour {
		t.Errorf("the span runs from %v to %v, want 0.4s of today", span.StartTime, span.EndTime)
	}
}

func TestTimesFromThePastDoNotLookIdle(t *testing.T) {
	g := rig.New(t)
	g.Set(1e6)
	_, r := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{}, otelllm.At(rig.Time(0)))
	g.Engine.Tick()
	if outcome := r.Stats().Outcome; outcome != "" {
		t.Errorf("the request has ended as %q", outcome)
	}
}

func TestDurationsThatRunBackwardsAreDroppedAndCounted(t *testing.T) {
	g := rig.New(t)
	r := g.Start(otelllm.RequestInfo{}, 0)
	r.Output(1, g.At(5))
	r.Output(1, g.At(4))
	r.StartStage("encode", g.At(6)).End(g.At(5))
	r.Abort(g.At(7))
	g.Step(9, 8, func(otelllm.Step) {})
	g.Want(rig.Samples{
		"vllm:generation_tokens_total":                        2,
		"vllm:inter_token_latency_seconds_count":              0,
		"otelllm_stage_duration_seconds_count{stage=encode}":  rig.Absent,
		"otelllm_steps_total{result=ok}":                      1,
		"otelllm_step_duration_seconds_count":                 0,
		"otelllm_sdk_dropped_total{reason=negative_duration}": 3,
	})
	g.CheckInvariant()
}
