package otelllm_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// wantCause checks one cause of a record, to a hundredth of a second.
func wantCause(t *testing.T, r *spans.Request, cause spans.Cause, seconds float64, by string) {
	t.Helper()
	var got spans.Delay
	if i := slices.IndexFunc(r.Causes, func(d spans.Delay) bool { return d.Cause == cause }); i >= 0 {
		got = r.Causes[i]
	}
	if math.Abs(got.Time.Seconds()-seconds) > 0.01 || got.By != by {
		t.Errorf("%s has causes %v; want %v s of %s, by %q", r.ID, r.Causes, seconds, cause, by)
	}
}

// A bench is an engine whose model has seen enough: a step takes 10 ms, and 0.1 ms
// for each token of prefill. One request, "steady", has decoded in every step.
type bench struct {
	*rig.Rig
	now    float64
	steady *otelllm.Request
}

func newBench(t *testing.T, info otelllm.EngineInfo) *bench {
	info.Model = "m"
	b := &bench{Rig: rig.NewEngine(t, info)}
	b.steady = b.arrive(otelllm.RequestInfo{ID: "steady", PromptTokens: 10, Tenant: "acme"})
	b.step(0.011, func(s otelllm.Step) { s.Schedule(b.steady, 9) })
	for i := range 40 {
		b.decode(1)
		if i%10 == 0 {
			b.prefill(b.arrive(otelllm.RequestInfo{PromptTokens: 10 + i}), 10+i).Abort()
		}
	}
	return b
}

func (b *bench) arrive(info otelllm.RequestInfo) *otelllm.Request {
	r := b.Start(info, b.now)
	r.Queued()
	return r
}

// step runs a step in which "steady" decodes.
func (b *bench) step(took float64, report func(otelllm.Step)) {
	b.Step(b.now, b.now+took, func(s otelllm.Step) {
		s.Schedule(b.steady, 1)
		s.Output(b.steady, 1)
		report(s)
	})
	b.now += took
}

func (b *bench) decode(steps int, others ...*otelllm.Request) {
	for range steps {
		b.Decode(b.now, b.now+0.01, append(others, b.steady)...)
		b.now += 0.01
	}
}

func (b *bench) prefill(r *otelllm.Request, tokens int) *otelllm.Request {
	b.step(0.01+float64(tokens)/1e4, func(s otelllm.Step) { s.Schedule(r, tokens); s.Output(r, 1) })
	return r
}

func finish(r *otelllm.Request) *spans.Request {
	r.Finish(otelllm.Stop)
	r.End()
	return r.Stats()
}

func TestFirstLongPromptIsBlamedWithItsTenantAndIsNoStall(t *testing.T) {
	b := newBench(t, otelllm.EngineInfo{})
	long := b.arrive(otelllm.RequestInfo{ID: "long", PromptTokens: 20_000, Tenant: "noisy"})
	late := b.Start(otelllm.RequestInfo{ID: "late", PromptTokens: 10}, b.now+1)
	// Attention makes it take twice what the short prompts suggest.
	b.step(4.01, func(s otelllm.Step) { s.Schedule(long, 20_000); s.Output(long, 1) })
	late.Queued()
	b.prefill(late, 10)

	steady := finish(b.steady)
	wantCause(t, steady, spans.CausePrefill, 4.01, "long")
	if want := "Took 4.48 s, of which 4.01 s (89%) went to other requests' prefill, the largest being long of tenant noisy."; steady.Summary() != want {
		t.Errorf("the summary is %q, want %q", steady.Summary(), want)
	}
	if culprit, _ := steady.WorstGap.Culprit(); culprit != (spans.Share{ID: "long", Tokens: 20_000}) {
		t.Errorf("the culprit is %v", culprit)
	}
	if view, _ := json.Marshal(steady.ForClient()); strings.Contains(string(view), "long") || strings.Contains(string(view), "noisy") {
		t.Errorf("the client sees %s", view)
	}
	wantCause(t, finish(long), spans.CauseOwn, 4.01, "")
	// The scheduler heard of this one only after the step. Its budget says frontend.
	stats := finish(late)
	wantCause(t, stats, spans.CausePrefill, 3, "long")
	wantCause(t, stats, spans.CauseFrontend, 0, "")

	got := rig.Read(t, b.Tel)
	for series, want := range map[string]float64{
		"otelllm_tenant_delay_caused_seconds_total{tenant=noisy}":  7.01,
		"otelllm_tenant_delay_suffered_seconds_total{tenant=acme}": 4.01,
		"otelllm_tenant_engine_seconds_total{tenant=noisy}":        4.005,
		"otelllm_tenant_prompt_tokens_total{tenant=noisy}":         20_000,
		"otelllm_request_cause_seconds_total{cause=prefill}":       7.01,
		"otelllm_first_token_cause_seconds_total{cause=prefill}":   3,
		"otelllm_request_cause_seconds_total{cause=stall}":         0,
	} {
		if value, served := got[series]; !served || math.Abs(value-want) > 0.02 {
			t.Errorf("%s is %v, want %v", series, value, want)
		}
	}
	b.CheckInvariant()
}

func TestStallDoesNotBlameABystanderOrTeachTheModel(t *testing.T) {
	b := newBench(t, otelllm.EngineInfo{})
	for range 2 {
		small := b.arrive(otelllm.RequestInfo{ID: "small", PromptTokens: 16})
		b.step(1.0116, func(s otelllm.Step) { s.Schedule(small, 16); s.Output(small, 1) })
		small.Abort()
		b.decode(1)
	}
	b.now += 0.5
	b.decode(1)
	steady := finish(b.steady)
	wantCause(t, steady, spans.CauseStall, 2.5, "")
	if culprit, found := steady.WorstGap.Culprit(); found || steady.WorstGap.Cause != spans.CauseStall {
		t.Errorf("the worst gap has cause %q and culprit %v", steady.WorstGap.Cause, culprit)
	}
}

func TestNoStallBeforeTheModelHasSeenEnoughOrWhileIdle(t *testing.T) {
	g := rig.New(t)
	r := g.Queue("r", 1, 0)
	for i := range 4 {
		g.Decode(float64(i)/100, float64(i+1)/100, r)
	}
	g.Decode(0.04, 1.05, r)
	g.Decode(2.05, 2.06, r)
	wantCause(t, finish(r), spans.CauseUnknown, 2, "")

	b := newBench(t, otelllm.EngineInfo{})
	finish(b.steady)
	b.now += 100
	wantCause(t, finish(b.prefill(b.arrive(otelllm.RequestInfo{PromptTokens: 10}), 10)), spans.CauseOwn, 0.011, "")
	b.Want(rig.Samples{"otelllm_request_cause_seconds_total{cause=stall}": 0})
}

func TestProfiledStepIsNoStall(t *testing.T) {
	b := newBench(t, otelllm.EngineInfo{})
	b.step(1.01, func(s otelllm.Step) { s.Operator("matmul", 3e6); s.Operator("matmul", 2e6) })
	b.now += 2
	b.decode(1)
	b.step(1.01, func(otelllm.Step) {})
	steady := finish(b.steady)
	wantCause(t, steady, spans.CauseUnknown, 3, "")
	wantCause(t, steady, spans.CauseStall, 1, "")
	b.Want(rig.Samples{"otelllm_operator_seconds_total{operator=matmul}": 0.005})
	b.CheckInvariant()
}

func TestWaitFollowsFromTheLimits(t *testing.T) {
	for _, c := range []struct {
		name    string
		info    otelllm.EngineInfo
		kvUsage float64
		want    spans.Cause
		by      string
	}{
		{"slots", otelllm.EngineInfo{MaxSequences: 3}, 0.99, spans.CauseSlots, "first"},
		{"a slot is free", otelllm.EngineInfo{MaxSequences: 4}, 0, spans.CauseUnknown, ""},
		{"the step's tokens", otelllm.EngineInfo{MaxStepTokens: 3}, 0, spans.CauseBatch, ""},
		{"the prompt does not fit", otelllm.EngineInfo{KVBlocks: 100, BlockSize: 16}, 0.6, spans.CauseKV, "second"},
		{"the prompt fits", otelllm.EngineInfo{KVBlocks: 1000, BlockSize: 16}, 0.6, spans.CauseUnknown, ""},
		{"a full cache of unknown size", otelllm.EngineInfo{}, 0.95, spans.CauseKV, "second"},
		{"adapters", otelllm.EngineInfo{MaxAdapters: 2}, 0, spans.CauseAdapter, ""},
		{"an adapter slot is free", otelllm.EngineInfo{MaxAdapters: 3}, 0, spans.CauseUnknown, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBench(t, c.info)
			first := b.prefill(b.arrive(otelllm.RequestInfo{ID: "first", PromptTokens: 10, Tenant: "big", Adapter: "a"}), 10)
			second := b.prefill(b.arrive(otelllm.RequestInfo{ID: "second", PromptTokens: 300, Tenant: "big", Adapter: "b"}), 300)
			b.Engine.KVUsage(c.kvUsage)
			r := b.arrive(otelllm.RequestInfo{ID: "r", PromptTokens: 800, Adapter: "c"})
			b.decode(100, first, second)
			if open := r.Stats(); open.WaitingFor != c.want || open.State != spans.StateWaiting {
				t.Errorf("the open request waits for %q, in state %d", open.WaitingFor, open.State)
			}
			first.Abort()
			wantCause(t, finish(b.prefill(r, 800)), c.want, 1, c.by)
		})
	}
}

func TestAdapterThatNoRequestUsesHoldsNoSlot(t *testing.T) {
	b := newBench(t, otelllm.EngineInfo{MaxAdapters: 1})
	finish(b.prefill(b.arrive(otelllm.RequestInfo{PromptTokens: 10, Adapter: "a"}), 10))
	r := b.arrive(otelllm.RequestInfo{ID: "r", PromptTokens: 10, Adapter: "b"})
	b.decode(100)
	wantCause(t, finish(b.prefill(r, 10)), spans.CauseAdapter, 0, "")
}

func TestFirstStepToReportAFullCacheMakesOthersWaitForIt(t *testing.T) {
	b := newBench(t, otelllm.EngineInfo{})
	r := b.arrive(otelllm.RequestInfo{ID: "r", PromptTokens: 10})
	b.step(0.01, func(s otelllm.Step) { s.KVUsage(1) })
	if got := r.Stats().WaitingFor; got != spans.CauseKV {
		t.Errorf("the request waits for %q", got)
	}
}

func TestWaitEndsAtTheAdmissionThoughThatStepIsStillOpen(t *testing.T) {
	for _, reason := range []spans.Cause{"", spans.CauseGrammar} {
		b := newBench(t, otelllm.EngineInfo{MaxSequences: 1})
		r := b.arrive(otelllm.RequestInfo{ID: "r", PromptTokens: 5000})
		r.Waiting(reason)
		b.decode(20)
		finish(b.steady)
		b.Engine.StartStep().Schedule(r, 5000)
		b.Set(b.now + 0.5)
		if waitingFor := r.Stats().WaitingFor; waitingFor != "" {
			t.Errorf("a running request waits for %q", waitingFor)
		}
		r.Abort()
		checkSums(t, r.Stats())
		wantCause(t, r.Stats(), spans.CauseUnknown, 0.5, "")
	}
}

func TestSittingOutAStepWhoseTokensWentToPrefillIsPrefill(t *testing.T) {
	b := newBench(t, otelllm.EngineInfo{MaxStepTokens: 101})
	r := b.prefill(b.arrive(otelllm.RequestInfo{ID: "r", PromptTokens: 10}), 10)
	long := b.arrive(otelllm.RequestInfo{ID: "long", PromptTokens: 9000})
	for range 50 {
		b.step(0.02, func(s otelllm.Step) { s.Schedule(long, 100) })
	}
	b.decode(1, r)
	wantCause(t, finish(r), spans.CausePrefill, 1, "long")
}

func TestEngineSaysWhyARequestWaits(t *testing.T) {
	b := newBench(t, otelllm.EngineInfo{MaxSequences: 1})
	r := b.arrive(otelllm.RequestInfo{ID: "r", PromptTokens: 10})
	r.Waiting(spans.CauseGrammar)
	b.decode(30)
	r.Waiting(spans.CauseRemoteKV)
	b.decode(50)
	r.Waiting("")
	b.decode(20)
	b.prefill(r, 10)
	r.Waiting(spans.CauseClient)
	b.decode(40)
	b.decode(1, r)
	b.decode(10)
	b.decode(1, r)
	r.Waiting(spans.CauseOwn)
	stats := finish(r)
	wantCause(t, stats, spans.CauseGrammar, 0.3, "")
	wantCause(t, stats, spans.CauseRemoteKV, 0.5, "")
	wantCause(t, stats, spans.CauseSlots, 0.2, "steady")
	wantCause(t, stats, spans.CauseClient, 0.4, "")
	wantCause(t, stats, spans.CauseBatch, 0.1, "")
	if stats.WorstGap.Cause != spans.CauseClient {
		t.Errorf("the worst gap's cause is %q", stats.WorstGap.Cause)
	}
	b.Want(rig.Samples{"otelllm_sdk_misuse_total{reason=unknown_cause}": 1})
}

func TestPausedEngineIsNotHungAndAHungOneSaysSo(t *testing.T) {
	b := newBench(t, otelllm.EngineInfo{})
	b.steady.Waiting(spans.CausePaused)
	b.now += 60
	b.Set(b.now)
	b.Engine.Tick()
	b.Want(rig.Samples{"otelllm_stalled_seconds": 0})
	b.decode(1)

	b.Engine.StartStep()
	queued := b.arrive(otelllm.RequestInfo{ID: "queued"})
	b.Set(b.now + 30)
	open := slices.Collect(b.Engine.OpenRequests())
	if len(open) != 2 {
		t.Fatalf("%d requests are open, want 2", len(open))
	}
	for _, r := range open {
		if wantCause(t, r, spans.CauseStall, 30, ""); r.WaitingFor != spans.CauseStall || !strings.HasPrefix(r.Summary(), "Open for ") {
			t.Errorf("%s waits for %q: %s", r.ID, r.WaitingFor, r.Summary())
		}
	}
	wantCause(t, b.steady.Stats(), spans.CausePaused, 60, "")
	queued.Abort()
	wantCause(t, queued.Stats(), spans.CauseStall, 30, "")
}

func TestOpenYieldsEveryRequestOutsideTheLock(t *testing.T) {
	g := rig.New(t)
	for i := range 100 {
		if r := g.Queue(fmt.Sprint(i), 1, 0); i%3 == 0 {
			defer r.Abort()
		} else if i%10 == 1 {
			r.Abort()
		}
	}
	seen := map[string]bool{}
	for r := range g.Engine.OpenRequests() {
		g.Engine.Tick()
		seen[r.ID] = true
	}
	if len(seen) != 93 {
		t.Errorf("%d requests are open, want 93", len(seen))
	}
}

func TestEvictionAndRecomputeAreKV(t *testing.T) {
	b := newBench(t, otelllm.EngineInfo{})
	r := b.prefill(b.arrive(otelllm.RequestInfo{ID: "r", PromptTokens: 40}), 40)
	b.step(0.01, func(s otelllm.Step) { s.Preempt(r) })
	b.decode(49)
	stats := finish(b.prefill(r, 900))
	wantCause(t, stats, spans.CauseKV, 0.6, "steady")
	if stats.WorstGap.Cause != spans.CauseKV {
		t.Errorf("the worst gap's cause is %q", stats.WorstGap.Cause)
	}
}

func TestLongContextPaysMoreOfTheStep(t *testing.T) {
	g, now := rig.New(t), 0.0
	long, short, other := g.Queue("long", 9000, 0), g.Queue("short", 100, 0), g.Queue("other", 100, 0)
	for i := range 400 {
		// A step takes 5 ms, and 2 µs for each token of context.
		members, took := []*otelllm.Request{long, short}, 0.005+2e-6*9100
		if i%100 < 10 {
			members, took = []*otelllm.Request{other, short}, 0.005+2e-6*200
		}
		g.Decode(now, now+took, members...)
		now += took
	}
	paid, rest := finish(long).EngineTime.Seconds(), (finish(short).EngineTime + finish(other).EngineTime).Seconds()
	if math.Abs(paid+rest-now) > 1e-5 || paid < 2*rest {
		t.Errorf("of %v s, the long context paid %v and the short ones %v", now, paid, rest)
	}
}

// stream gives a request without steps a chunk every 20 ms.
func stream(g *rig.Rig, r *otelllm.Request, from float64, chunks int) {
	for i := range chunks {
		r.Chunk(g.At(from + 0.02*float64(i)))
	}
}

func TestGapWithoutStepsIsBlamedOnThePrefillThatCoversIt(t *testing.T) {
	type other struct {
		id             string
		from, to       float64
		bytes          int
		prompt, cached int
		held, ends     bool
	}
	for _, c := range []struct {
		name   string
		gap    float64
		others []other
		cause  spans.Cause
		by     string
	}{
		{"most uncached tokens", 2, []other{
			{id: "cached", from: 1, to: 3, bytes: 90_000, prompt: 9000, cached: 8900, ends: true},
			{id: "fresh", from: 1, to: 3, bytes: 9000, prompt: 2000},
		}, spans.CausePrefill, "fresh"},
		{"largest body", 2, []other{{id: "small", from: 1, to: 3, bytes: 900, prompt: 200, ends: true}, {id: "large", from: 1, bytes: 9000}}, spans.CausePrefill, "large"},
		{"one that has ended", 2, []other{{id: "gone", from: 1, to: 3, prompt: 2000, ends: true}}, spans.CausePrefill, "gone"},
		{"covers under half", 2, []other{{id: "late", from: 2.1, to: 3, prompt: 2000}}, spans.CauseUnknown, ""},
		{"a tiny prompt", 2, []other{{id: "tiny", from: 1, to: 3, prompt: 8}}, spans.CauseUnknown, ""},
		{"one that waits for a slot", 2, []other{{id: "held", from: 1, bytes: 9000, held: true}}, spans.CauseUnknown, ""},
		{"a usual gap", 0.09, []other{{id: "near", from: 1, to: 1.09, prompt: 2000}}, spans.CauseOwn, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := rig.New(t)
			victim := g.Start(otelllm.RequestInfo{ID: "victim", Provisional: true}, 0)
			stream(g, victim, 0.1, 46)
			for _, o := range c.others {
				r := g.Start(otelllm.RequestInfo{ID: o.id, BodyBytes: o.bytes, Provisional: true}, o.from)
				if o.held {
					r.Waiting(spans.CauseSlots)
					g.Want(rig.Samples{"vllm:num_requests_waiting": 1, "vllm:num_requests_running": 1})
				}
				if o.to > 0 {
					r.Chunk(g.At(o.to))
					r.Update(otelllm.Facts{PromptTokens: o.prompt, CachedTokens: spans.Known(o.cached)})
				}
				if o.ends {
					finish(r)
				}
			}
			stream(g, victim, 1+c.gap, 10)
			stats := finish(victim)
			checkSums(t, stats)
			if c.cause == spans.CauseOwn {
				wantCause(t, stats, c.cause, 1.27, "")
			} else {
				wantCause(t, stats, c.cause, 1.98, c.by)
			}
			if culprit, _ := stats.WorstGap.Culprit(); culprit.ID != c.by || stats.WorstGap.Cause != c.cause || !strings.HasSuffix(stats.Summary(), "(estimated).") {
				t.Errorf("the worst gap is %+v, and the summary %q", stats.WorstGap, stats.Summary())
			}
		})
	}
}

func TestWaitsWithoutSteps(t *testing.T) {
	g := rig.NewEngine(t, otelllm.EngineInfo{Model: "m", MaxSequences: 1})
	cold := g.Start(otelllm.RequestInfo{ID: "cold", Provisional: true}, 0)
	crowded := g.Start(otelllm.RequestInfo{ID: "crowded", Provisional: true}, 0)
	held := g.Start(otelllm.RequestInfo{ID: "held", Provisional: true}, 0)
	queued := g.Queue("queued", 10, 0)
	held.Waiting(spans.CauseSlots)
	held.Waiting("", g.At(3))
	queued.Scheduled(g.At(4))
	for _, r := range []*otelllm.Request{cold, crowded, held, queued} {
		stream(g, r, 5, 6)
	}
	cold.Update(otelllm.Facts{ModelLoad: 4e9, Queued: rig.Time(4), Scheduled: rig.Time(4.5)})
	if held.Reported() {
		t.Error("a reason for waiting counts as the handler's report")
	}
	for r, want := range map[*otelllm.Request]map[spans.Cause]float64{
		cold:    {spans.CauseModelLoad: 4, spans.CauseUnknown: 0.5, spans.CauseOwn: 0.6},
		crowded: {spans.CauseUnknown: 5, spans.CauseOwn: 0.1},
		held:    {spans.CauseSlots: 3, spans.CauseOwn: 2.1},
		queued:  {spans.CauseSlots: 4, spans.CauseOwn: 1.1},
	} {
		stats := finish(r)
		checkSums(t, stats)
		for cause, seconds := range want {
			wantCause(t, stats, cause, seconds, "")
		}
	}
	g.CheckInvariant()
}
