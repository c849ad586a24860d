package otelllm_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

func TestStatsDuringARequestKeepUnknownApartFromZero(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 0, 0)
	early := r.Stats()
	r.StartStage("encode")
	g.Step(0, 1, func(s otelllm.Step) { s.Schedule(r, 5); s.Output(r, 1) })
	later := r.Stats()
	g.Decode(1, 2, r)

	if _, known := early.QueueTime(); known || early.PromptTokens.Known || len(early.Steps) > 0 {
		t.Errorf("before its first step, the request has stats %+v", early)
	}
	if queue, known := later.QueueTime(); !known || queue != 0 {
		t.Errorf("the queue time is %v, %v; want a known 0", queue, known)
	}
	_, perTokenKnown := later.TimePerToken()
	_, endKnown := later.EndToEnd()
	if perTokenKnown || endKnown || later.StepTimes.Forward.Known || len(later.Stages) > 0 || later.Steps[0] != (spans.StepRange{First: 1, Last: 1}) {
		t.Errorf("after one token, the request has stats %+v", later)
	}
}

func TestClientLearnsNothingOfOthers(t *testing.T) {
	g := rig.New(t)
	earlier := g.Queue("earlier", 9000, 0)
	g.Step(0, 1, func(s otelllm.Step) { s.Schedule(earlier, 9000); s.Output(earlier, 1); s.KVUsage(0.9) })
	long, short := g.Queue("secret-long", 4000, 1), g.Queue("secret-short", 100, 1)
	r := g.Queue("r", 50, 1)
	g.Step(1, 2, func(s otelllm.Step) { s.Schedule(long, 2000) })
	g.Step(2, 3, func(s otelllm.Step) { s.Schedule(long, 2000); s.Output(long, 1) })
	g.Step(3, 4, func(s otelllm.Step) { s.Schedule(short, 60) })
	g.Step(4, 5, func(s otelllm.Step) { s.Schedule(short, 40); s.Schedule(r, 43); s.Cached(r, 7); s.Output(r, 1) })

	stats := r.Stats()
	if got := stats.FirstStep; got.Duration != time.Second || got.Heaviest != (spans.Share{ID: "secret-short", Tokens: 40}) {
		t.Errorf("the first step is %+v, want the other member as its heaviest", got)
	}

	view, err := json.Marshal(stats.ForClient())
	if text := string(view); err != nil || strings.Contains(text, "secret") || strings.ContainsAny(text, "7") || !strings.Contains(text, `"queue_s":3,`) {
		t.Errorf("the client sees %s, %v; want its own times, and no other id or cache hit", view, err)
	}
}

func TestStatsOfAnUnexportedRequestKeepTheClocksZone(t *testing.T) {
	for _, now := range []time.Time{time.Now(), time.Now().In(time.FixedZone("east", 7200))} {
		var records collector
		engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "m"}, otelllm.WithSinks(&records), otelllm.WithClock(func() time.Time { return now }))
		_, r := engine.StartRequest(t.Context(), otelllm.RequestInfo{}, otelllm.At(now.Add(-time.Second)))
		r.StartStage("tokenize").End()
		r.Queued()
		r.Scheduled()
		r.Output(1)
		r.Preempted()
		r.Output(1)
		r.Abort()
		engine.Close()
		same := cmp.Comparer(func(a, b time.Time) bool { return a.String() == b.String() })
		if diff := cmp.Diff(records.requests[0], r.Stats(), same, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("-at its end +afterwards:\n%s", diff)
		}
	}
}
