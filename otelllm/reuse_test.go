package otelllm_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

// A signed request gives its id as every text, so a call that reached another's parts would show.
type signed struct {
	id     string
	ctx    context.Context
	handle *otelllm.Request
}

// A crowd is the requests of one engine, on which any goroutine makes any call.
type crowd struct {
	engine *otelllm.Engine
	parent atomic.Pointer[otelllm.Parent]
	// latest has requests that may have ended long ago.
	latest [12]atomic.Pointer[signed]

	mu  sync.Mutex
	all []*signed
}

func (c *crowd) pick(random *rand.Rand) *signed {
	if r := c.latest[random.IntN(len(c.latest))].Load(); r != nil {
		return r
	}
	return &signed{ctx: context.Background()}
}

func (c *crowd) start(random *rand.Rand) {
	r := &signed{id: fmt.Sprint("r", random.Uint64())}
	info := otelllm.RequestInfo{ID: r.id, Session: r.id, PromptTokens: 1 + random.IntN(99), Provisional: random.IntN(6) == 0}
	if random.IntN(4) == 0 {
		info.Parent, info.Adapter = c.parent.Load(), "a"
	}
	r.ctx, r.handle = c.engine.StartRequest(context.Background(), info)
	c.latest[random.IntN(len(c.latest))].Store(r)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = append(c.all, r)
}

func (c *crowd) call(t *testing.T, random *rand.Rand, step *otelllm.Step) {
	e, s, who, n := c.engine, *step, c.pick(random), random.IntN(4)
	r, id := who.handle, who.id
	calls := []func(){
		func() { c.start(random) }, func() { c.start(random) },
		func() {
			_, parent := e.StartParent(t.Context(), otelllm.RequestInfo{N: n})
			c.parent.Swap(parent).End()
		},
		func() {
			if !r.Reported() {
				// One that has lost the race to take the request over has started another.
				if _, again := e.StartRequest(who.ctx, otelllm.RequestInfo{ID: id, Session: id}); again != r {
					again.Abort()
				}
			}
		},
		func() { *step = e.StartStep(); s.End(); s.Output(r, 1) }, func() { s.End(); *step = e.StartStep() },
		func() { s.Schedule(r, n) }, func() { s.Schedule(r, 1); s.Output(r, 1) }, func() { s.DecodeRest() },
		func() { s.PassOver(r) }, func() { s.Preempt(r) }, func() { s.Cached(r, n) }, func() { s.Transferred(r, n) },
		func() { s.Finish(r, otelllm.Stop) },
		func() { r.Queued() }, func() { r.Scheduled() }, func() { r.Preempted() }, func() { r.Output(n) }, func() { r.Chunk() },
		func() { r.Waiting([]spans.Cause{"", "", spans.CauseSlots, spans.CauseClient}[n]) },
		func() { r.Alias(id + "'") }, func() { r.Update(otelllm.Facts{ResponseID: id, MissedTokens: n / 3}) },
		func() { stage := r.StartStage(id); runtime.Gosched(); stage.End() },
		func() { e.Evidence(otelllm.Evidence{Start: e.Now().Add(-time.Second), End: e.Now(), Request: r}) },
		func() { checkSigned(t, r.Stats(), id) },
		func() { r.Finish(otelllm.Length) }, func() { r.End() },
		[]func(){func() { r.Abort() }, func() { r.Fail("x") }, e.Tick, runtime.Gosched}[n],
	}
	calls[random.IntN(len(calls))]()
}

func checkSigned(t *testing.T, r *spans.Request, id string) {
	foreign := slices.ContainsFunc(r.Stages, func(stage spans.Interval) bool { return stage.Name != id }) ||
		slices.ContainsFunc(r.Aliases, func(alias string) bool { return alias != id+"'" })
	if r.ID != "" && (foreign || r.ID != id || r.Session != id || r.ResponseID != "" && r.ResponseID != id) {
		t.Errorf("%s has the record %+v", id, r)
	}
}

// A sharedCollector may serve several engines.
type sharedCollector struct {
	mu sync.Mutex
	collector
}

func (c *sharedCollector) Request(r *spans.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.collector.Request(r)
}

func (c *sharedCollector) Step(s *spans.Step) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.collector.Step(s)
}

// totals returns what the records say that the metrics must be.
func (c *collector) totals() rig.Samples {
	want := rig.Samples{"vllm:num_requests_running": 0, "vllm:num_requests_waiting": 0, "otelllm_sdk_misuse_total{reason=sink_panic}": rig.Absent}
	tally := func(t *spans.Tally, preemptions int) {
		want["vllm:prompt_tokens_total"] += float64(t.PromptTokens)
		want["vllm:generation_tokens_total"] += float64(t.OutputTokens)
		want["vllm:num_preemptions_total"] += float64(preemptions)
		for _, gaps := range t.Gaps {
			want["vllm:inter_token_latency_seconds_count"] += float64(gaps.Count)
		}
	}
	for _, s := range c.steps {
		tally(&s.Tally, s.PreemptedAborted)
	}
	for _, r := range c.requests {
		if r.Role == spans.Parent {
			continue
		}
		tally(&r.Tally, r.Preemptions)
		want["otelllm_requests_started_total"]++
		want["otelllm_requests_total{outcome="+string(r.Outcome)+"}"]++
		if _, known := r.TimeToFirstToken(); known {
			want["vllm:time_to_first_token_seconds_count"]++
		}
	}
	return want
}

// Two engines share the pools and the series. One is closed in the midst of its calls.
func FuzzAnyCallsFromAnyGoroutineBesideScrapes(f *testing.F) {
	for seed := range uint64(2) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		var records sharedCollector
		var elapsed atomic.Int64
		clock := func() time.Time { return rig.Time(0).Add(time.Duration(elapsed.Add(int64(time.Millisecond)))) }
		g := rig.New(t, setup.WithSinks(&records), setup.WithSampleRatio(0.1), setup.WithEngineOptions(otelllm.WithClock(clock)))
		crowds := [...]*crowd{{engine: g.Engine}, {engine: g.Tel.Engine(otelllm.EngineInfo{Model: "m", MaxModelLen: 1000})}}

		const callers, calls = 6, 1200
		var calling, reading sync.WaitGroup
		due := make(chan struct{})
		for i := range uint64(callers) {
			calling.Go(func() {
				var step otelllm.Step
				c, random := crowds[i%2], rand.New(rand.NewPCG(seed, i))
				for n := range calls {
					c.call(t, random, &step)
					if n%200 == 0 {
						due <- struct{}{}
					}
					if i == 0 && n == calls*3/4 {
						c.engine.Close()
					}
				}
				step.End()
			})
		}
		reading.Go(func() {
			for range due {
				if _, err := g.Tel.Produce(t.Context()); err != nil {
					t.Error(err)
				}
				for r := range crowds[1].engine.OpenRequests() {
					if r.Session != "" {
						checkSigned(t, r, r.ID)
					}
				}
			}
		})
		calling.Wait()
		crowds[1].engine.Close()
		close(due)
		reading.Wait()

		g.Want(records.totals())
		byRef := map[spans.Ref]*spans.Request{}
		for _, r := range records.requests {
			byRef[r.Span] = r
			checkSums(t, r)
		}
		for _, r := range slices.Concat(crowds[0].all, crowds[1].all) {
			if r.handle == nil {
				continue
			}
			stats := r.handle.Stats()
			checkSigned(t, stats, r.id)
			if atEnd, now := fmt.Sprint(byRef[stats.Span]), fmt.Sprint(stats); now != atEnd {
				t.Fatalf("%s ended as\n%s\nand is now\n%s", r.id, atEnd, now)
			}
		}
	})
}
