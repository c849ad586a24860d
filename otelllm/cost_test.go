package otelllm_test

import (
	"context"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

func TestNoAllocationForATokenOrAnUnsampledStep(t *testing.T) {
	g := rig.New(t, setup.WithSampleRatio(0))
	var batch []*otelllm.Request
	for range 256 {
		batch = append(batch, g.Queue("", 10, 0))
	}
	g.Decode(0, 0, batch...)
	alone := g.Queue("alone", 10, 0)
	now := 0.0
	for name, run := range map[string]func(){
		"a step": func() {
			step := g.Engine.StartStep(g.At(now))
			step.StartPhase("forward").End()
			for _, r := range batch {
				step.Schedule(r, 3)
				step.Output(r, 2)
				step.Draft(r, 2, 1)
			}
			step.KVUsage(0.5)
			now += 0.01
			step.End(g.At(now))
		},
		"a step with DecodeRest": func() {
			step := g.Engine.StartStep(g.At(now))
			step.DecodeRest()
			now += 0.01
			step.End(g.At(now))
		},
		"an output without a step": func() {
			now += 0.01
			alone.Output(1, g.At(now))
		},
		"a request that is turned off": func() {
			var off *otelllm.Engine
			_, r := off.StartRequest(context.Background(), otelllm.RequestInfo{ID: "r"})
			r.Queued()
			r.End()
		},
	} {
		// The first steps are kept for hindsight.
		for range 64 {
			run()
		}
		if allocs := testing.AllocsPerRun(100, run); allocs != 0 {
			t.Errorf("%s makes %v allocations, want 0", name, allocs)
		}
	}
}

func TestMemoryLevelsOffWithNobodyReading(t *testing.T) {
	tel, err := setup.New(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	engine := tel.Engine(otelllm.EngineInfo{Model: "m"})
	defer engine.Close()
	heapAfter := func(steps int) int64 {
		for range steps / 100 {
			_, r := engine.StartRequest(context.Background(), otelllm.RequestInfo{PromptTokens: 10})
			for range 100 {
				step := engine.StartStep()
				step.Schedule(r, 1)
				step.Output(r, 1)
				step.End()
			}
			r.Abort()
		}
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	early := heapAfter(100_000)
	if grown := heapAfter(900_000) - early; grown > 256<<10 {
		t.Errorf("the heap grew by %d bytes between step 100,000 and step 1,000,000", grown)
	}
	rig.Read(t, tel).Want(t, rig.Samples{"otelllm_steps_total{result=ok}": 1e6})
}

func TestRequestsOfABurstAreFreedWhileStepsGoOn(t *testing.T) {
	g := rig.New(t, setup.WithSampleRatio(0))
	stayer, now := g.Queue("stayer", 10, 0), 0.0
	decode := func(steps int, batch ...*otelllm.Request) {
		for range steps {
			g.Decode(now, now+0.01, batch...)
			now += 0.01
		}
	}
	decode(100, stayer)
	// A request holds its context, and so whatever its handler put there.
	type key struct{}
	var bodies []weak.Pointer[[64]byte]
	func() {
		batch := []*otelllm.Request{stayer}
		for range 50 {
			body := new([64]byte)
			_, r := g.Engine.StartRequest(context.WithValue(t.Context(), key{}, body), otelllm.RequestInfo{}, g.At(now))
			batch, bodies = append(batch, r), append(bodies, weak.Make(body))
		}
		decode(2, batch...)
		for _, r := range batch[1:] {
			r.Abort(g.At(now))
		}
	}()
	decode(3, stayer)
	runtime.GC()
	// One may still be remembered as the longest of its batch.
	if held := slices.DeleteFunc(bodies, func(p weak.Pointer[[64]byte]) bool { return p.Value() == nil }); len(held) > 1 {
		t.Errorf("the engine still holds %d requests", len(held))
	}
}

func TestUnsampledRequestMakesFewAllocations(t *testing.T) {
	g := rig.New(t, setup.WithSampleRatio(0))
	request := func() {
		_, r := g.Engine.StartRequest(context.Background(), otelllm.RequestInfo{ID: "r", PromptTokens: 10})
		r.Queued()
		g.Decode(0, 0, r)
		r.Finish(otelllm.Stop)
		r.End()
	}
	// The first steps are kept for hindsight.
	for range 2000 {
		request()
	}
	const runs = 2000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	allocs := testing.AllocsPerRun(runs, request)
	runtime.ReadMemStats(&after)
	// The race detector makes pools drop a quarter of what they are given.
	if bytes := (after.TotalAlloc - before.TotalAlloc) / runs; !raceDetector && (allocs > 2 || bytes > 860) {
		t.Errorf("a request makes %v allocations of %d bytes in all, want its handle and its packed record", allocs, bytes)
	}
}

// A caller counts the calls that a watcher gets, but for steps.
type caller struct{ calls int }

func (c *caller) Request(*spans.Request)                  { c.calls++ }
func (c *caller) Progress(*spans.Engine, *spans.Progress) { c.calls++ }
func (c *caller) Status(*spans.Engine, spans.Status)      { c.calls++ }
func (c *caller) Fault(spans.Fault)                       { c.calls++ }
func (*caller) Step(*spans.Step)                          {}

func TestRequestReachesAWatcherOnceAndAScrapeIsUpToDate(t *testing.T) {
	var watcher caller
	serve := func(engine *otelllm.Engine) *otelllm.Request {
		_, r := engine.StartRequest(t.Context(), otelllm.RequestInfo{PromptTokens: 10})
		r.Queued()
		step := engine.StartStep()
		step.Schedule(r, 10)
		step.Output(r, 1)
		step.Finish(r, otelllm.Stop)
		step.End()
		return r
	}
	// In the bubble no second passes, so no status falls due.
	synctest.Test(t, func(t *testing.T) {
		engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "m"}, otelllm.WithSinks(&watcher))
		defer engine.Close()
		watcher.calls = 0
		serve(engine).End()
		if watcher.calls != 1 {
			t.Errorf("a request made %d calls", watcher.calls)
		}
	})

	g := rig.New(t, setup.WithSampleRatio(0))
	for n := 1.0; n <= 3; n++ {
		r := serve(g.Engine)
		want := rig.Samples{"otelllm_requests_started_total": n, "vllm:time_to_first_token_seconds_count": n, "otelllm_requests_total{outcome=stop}": n}
		g.Want(want)
		g.Want(want)
		r.End()
		g.Want(want)
	}
}

var raceDetector = func() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()
