package otelllm_test

import (
	"context"
	"runtime"
	"testing"
	"weak"

	"go.opentelemetry.io/otel/codes"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

const abandoned = "otelllm_requests_total{outcome=abandoned}"

// serveOthers keeps the engine at work, on a new request each five minutes.
func serveOthers(g *rig.Rig, from, to float64) {
	for at := from; at < to; at += 300 {
		r := g.Queue("", 10, at)
		g.Decode(at, at+1, r)
		r.Abort()
	}
}

func overtake(g *rig.Rig, at float64) {
	r := g.Queue("", 10, at)
	g.Decode(at, at+1, r)
	r.Finish(otelllm.Stop, g.At(at+1))
	r.End()
}

func standStill(g *rig.Rig, from, to float64) {
	for at := from; at <= to; at += 300 {
		g.Set(at)
		g.Engine.Tick()
	}
}

func TestForgottenRequestIsAbandonedAndFreed(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 10, 0)
	g.Decode(0, 1, r)
	handle := weak.Make(r)

	for at := range 40 {
		g.Decode(float64(at+1), float64(at+2), r)
	}
	serveOthers(g, 100, 3000)
	g.Want(rig.Samples{abandoned: 0})
	serveOthers(g, 3000, 4000)
	g.Set(5000)
	g.Engine.Tick()
	g.Want(rig.Samples{abandoned: 1, "vllm:num_requests_running": 0})
	for _, span := range g.Spans("llm_request") {
		if span.StartTime.Equal(rig.Time(0)) && (span.Status.Code != codes.Error || !span.EndTime.Equal(rig.Time(41))) {
			t.Errorf("the span has status %v and ends at %v; want an error, at its last output", span.Status, span.EndTime)
		}
	}
	if runtime.GC(); handle.Value() != nil {
		t.Error("the engine still holds the request")
	}
}

func TestOnlyAForgottenRequestIsAbandoned(t *testing.T) {
	arrived := func(g *rig.Rig) *otelllm.Request { return g.Start(otelllm.RequestInfo{ID: "r"}, 0) }
	queued := func(g *rig.Rig) *otelllm.Request { return g.Queue("r", 10, 0) }
	running := func(g *rig.Rig) *otelllm.Request {
		r := queued(g)
		g.Decode(0, 1, r)
		return r
	}
	preempted := func(g *rig.Rig) *otelllm.Request {
		r := running(g)
		g.Step(1, 2, func(s otelllm.Step) { s.Preempt(r) })
		return r
	}
	paused := func(g *rig.Rig) *otelllm.Request {
		r := running(g)
		r.Waiting(spans.CausePaused, g.At(1))
		return r
	}
	unseen := func(g *rig.Rig) *otelllm.Request {
		g.Queue("hung", 10, 0)
		return arrived(g)
	}
	deserted := func(g *rig.Rig) *otelllm.Request {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		_, r := g.Engine.StartRequest(ctx, otelllm.RequestInfo{}, g.At(0))
		r.Queued()
		return r
	}
	overtakeThenIdle := func(g *rig.Rig, from, to float64) {
		overtake(g, from)
		standStill(g, from+100, to)
	}
	overtakeThenHang := func(g *rig.Rig, from, to float64) {
		overtake(g, from)
		g.Queue("hung", 10, from+50)
		standStill(g, from+100, to)
	}
	for _, c := range []struct {
		name      string
		request   func(*rig.Rig) *otelllm.Request
		meanwhile func(g *rig.Rig, from, to float64)
		want      spans.Outcome
	}{
		{"queued in a hang", queued, standStill, ""},
		{"running in a hang", running, standStill, ""},
		{"not yet seen by a hung scheduler", unseen, standStill, ""},
		{"paused with the engine", paused, standStill, ""},
		{"paused alone", paused, serveOthers, ""},
		{"starved", queued, serveOthers, ""},
		{"preempted for long", preempted, serveOthers, ""},
		{"starved, and then in a hang", queued, overtakeThenHang, ""},
		{"paused alone in an idle engine", paused, overtakeThenIdle, ""},
		{"leaked from the queue", queued, overtakeThenIdle, spans.Abandoned},
		{"leaked while running", running, overtakeThenIdle, spans.Abandoned},
		{"leaked while preempted", preempted, overtakeThenIdle, spans.Abandoned},
		{"leaked after its client left", deserted, standStill, spans.Abandoned},
		{"never queued by an idle engine", arrived, standStill, spans.Abandoned},
		{"never queued by a working engine", arrived, serveOthers, spans.Abandoned},
		{"queued after its client left", deserted, serveOthers, spans.Abandoned},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := rig.New(t)
			r := c.request(g)
			c.meanwhile(g, 100, 9000)
			// The first steps after a hang need not hold the request.
			serveOthers(g, 9100, 9500)
			if got := r.Stats().Outcome; got != c.want {
				t.Errorf("the outcome is %q, want %q", got, c.want)
			}
		})
	}
}

func TestStarvedRequestsMakeRoomAtTheLimit(t *testing.T) {
	g := rig.New(t, setup.WithEngineOptions(otelllm.WithMaxOpenRequests(2)))
	g.Queue("starved", 10, 0)
	busy := g.Queue("busy", 10, 0)
	for at := 0.0; at < 4000; at += 100 {
		g.Decode(at, at+100, busy)
	}
	g.Want(rig.Samples{abandoned: 1, "vllm:num_requests_running": 1})
}

func TestHungStepStaysAStallWhenItsClientsLeave(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 10, 0)
	step := g.Engine.StartStep(g.At(0))
	step.Schedule(r, 10)
	r.Abort(g.At(30))
	standStill(g, 300, 4200)
	g.Want(rig.Samples{"otelllm_stalled_seconds": 4200})
	step.End()
	g.Engine.Tick()
	g.Want(rig.Samples{"otelllm_stalled_seconds": 0, "otelllm_steps_total{result=ok}": 1})
}

func TestLeakedRequestIsNoStall(t *testing.T) {
	const stalled, waiting = "otelllm_stalled_seconds", "vllm:num_requests_waiting"
	g := rig.New(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, deserted := g.Engine.StartRequest(ctx, otelllm.RequestInfo{}, g.At(0))
	deserted.Queued()
	standStill(g, 60, 60)
	g.Want(rig.Samples{stalled: 60})
	cancel()
	standStill(g, 100, 100)
	g.Want(rig.Samples{stalled: 0, waiting: 1})

	leaked := g.Queue("leaked", 10, 100)
	for at := range 50 {
		overtake(g, float64(101+at))
	}
	standStill(g, 300, 600)
	g.Want(rig.Samples{stalled: 0, waiting: 2})
	if stats := leaked.Stats(); stats.WaitingFor == spans.CauseStall {
		t.Errorf("the leaked request is said to be in a stall: %v", stats.Causes)
	}

	// It was only starved after all, and the step that takes it hangs.
	g.Engine.StartStep(g.At(600)).Schedule(leaked, 10)
	standStill(g, 900, 900)
	g.Want(rig.Samples{stalled: 300})
}

func TestLeakedRequestDoesNotDecodeForEver(t *testing.T) {
	g := rig.New(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, leaked := g.Engine.StartRequest(ctx, otelllm.RequestInfo{MaxTokens: 20}, g.At(0))
	_, awaited := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{MaxTokens: 20}, g.At(0))
	g.Decode(0, 1, leaked, awaited)
	cancel()
	for at := 1.0; at < 100; at++ {
		g.Step(at, at+1, otelllm.Step.DecodeRest)
	}
	if got := leaked.Stats(); got.Outcome != spans.Abandoned || got.Outputs < 20 || awaited.Stats().Outcome != "" {
		t.Errorf("the leaked request is %q after %d outputs, and the other %q", got.Outcome, got.Outputs, awaited.Stats().Outcome)
	}
}
