package otelllm_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

func missOf(r *spans.Request) (miss spans.Delay) {
	if i := slices.IndexFunc(r.Causes, func(d spans.Delay) bool { return d.Cause == spans.CauseCacheMiss }); i >= 0 {
		miss = r.Causes[i]
	}
	return miss
}

// The recordings are of vLLM's scheduler and prefix cache, on a simulated device. What was
// missed is what a second run found cached, with nothing in the cache's way.
func TestMissesAreFound(t *testing.T) {
	const folder = "../testdata/cache/"
	type answer struct {
		Reason   spans.Reason
		ByTenant string
		AtToken  int
		Missed   map[string]struct {
			Tokens  int
			Seconds float64
		}
	}
	for name, want := range readAnswers[answer](t, folder) {
		var all, found, wrong int
		var errors []float64
		for _, r := range replayed(t, folder+name).requests {
			truth, miss, tokens := want.Missed[r.ID], missOf(r), r.Cache.MissedTokens.Value
			all, wrong = all+truth.Tokens, wrong+max(tokens-truth.Tokens, 0)
			if miss.Reason == want.Reason && miss.ByTenant == want.ByTenant && math.Abs(float64(r.Cache.AtToken.Value-want.AtToken)) <= 32 {
				found += min(tokens, truth.Tokens)
			}
			if truth.Tokens >= 1024 {
				errors = append(errors, math.Abs(miss.Time.Seconds()/truth.Seconds-1))
			}
		}
		slices.Sort(errors)
		if median := errors[len(errors)/2]; found < all*9/10 || wrong > all/100 || median > 0.15 {
			t.Errorf("%s: of %d missed tokens %d were found, with %d wrong ones, and the median time is off by %.2f", name, all, found, wrong, median)
		}
	}
}

// A cacheBench runs each prompt in one step of a second.
type cacheBench struct {
	*rig.Rig
	now float64
}

func newCacheBench(t *testing.T) *cacheBench {
	return &cacheBench{Rig: rig.NewEngine(t, otelllm.EngineInfo{Model: "m", BlockSize: 16})}
}

func (b *cacheBench) run(engine *otelllm.Engine, info otelllm.RequestInfo, cached int, more ...func(otelllm.Step)) *spans.Request {
	if info.PromptTokens == 0 {
		for _, piece := range info.Fingerprint {
			info.PromptTokens += piece.Tokens
		}
	}
	_, r := engine.StartRequest(context.Background(), info, b.At(b.now))
	step := engine.StartStep()
	step.Schedule(r, info.PromptTokens-max(cached, 0))
	if cached >= 0 {
		step.Cached(r, cached)
	}
	for _, call := range more {
		call(step)
	}
	step.Output(r, 1)
	step.Finish(r, otelllm.Stop)
	b.now++
	step.End(b.At(b.now))
	r.End()
	return r.Stats()
}

// prompt has a piece of 160 tokens for each letter.
func prompt(id, letters string) otelllm.RequestInfo {
	info := otelllm.RequestInfo{ID: id, Tenant: id}
	for _, letter := range letters {
		info.Fingerprint = append(info.Fingerprint, otelllm.Piece{Hash: uint64(letter), Tokens: 160})
	}
	return info
}

func TestOutputOfAStepHidesNoMissOfAnotherMember(t *testing.T) {
	b := newCacheBench(t)
	b.run(b.Engine, prompt("earlier", "aXbcd"), 0)
	b.now++
	second := b.Start(prompt("second", "aZbcd"), b.now)
	second.Update(otelllm.Facts{PromptTokens: 800})
	first := b.run(b.Engine, prompt("first", "aYbcd"), 160, func(s otelllm.Step) { s.Schedule(second, 640); s.Cached(second, 160) })
	if got := second.Stats().Cache; got.Reason != spans.ReasonChanged || got.MissedTokens != first.Cache.MissedTokens {
		t.Errorf("the second member's miss is %+v, and the first's %+v", got, first.Cache)
	}
}

func TestReasonsOfAMiss(t *testing.T) {
	for name, c := range map[string]struct {
		earlier        []string
		prompt         string
		cached, missed int
		reason         spans.Reason
		at             int
	}{
		"new content":                    {[]string{"abc"}, "xyz", 0, 0, "", 0},
		"a whole hit":                    {[]string{"abc"}, "abcd", 480, 0, "", 0},
		"the last block of a repeat":     {[]string{"abc"}, "abc", 464, 0, "", 0},
		"evicted":                        {[]string{"abc"}, "abcd", 160, 320, spans.ReasonEvicted, 0},
		"a clock":                        {[]string{"a1bcd"}, "a2bcd", 176, 480, spans.ReasonChanged, 176},
		"a clock at the start":           {[]string{"1bcd"}, "2bcde", 0, 480, spans.ReasonChanged, 0},
		"a clock that another has shown": {[]string{"a1bcd", "a2bx"}, "a2bcde", 480, 320, spans.ReasonChanged, 160},
		"old turns dropped":              {[]string{"abcdef"}, "adefg", 160, 480, spans.ReasonChanged, 160},
		"a file that another has quoted": {[]string{"axfg", "ab"}, "abyfg", 320, 0, "", 0},
		"a file that is quoted twice":    {[]string{"afg"}, "afgyfg", 480, 0, "", 0},
		"a common ending":                {[]string{"abcdz"}, "awxyz", 160, 0, "", 0},
	} {
		b := newCacheBench(t)
		for _, letters := range c.earlier {
			b.run(b.Engine, prompt("earlier", letters), 0)
		}
		r := b.run(b.Engine, prompt("r", c.prompt), c.cached)
		if got := r.Cache; got.MissedTokens != spans.Known(c.missed) || got.Reason != c.reason || got.AtToken.Value != c.at || missOf(r).Reason != c.reason {
			t.Errorf("%s: got %+v and %+v, want %d tokens %s at %d", name, got, missOf(r), c.missed, c.reason, c.at)
		}
	}
}

func TestWhoseMissItIs(t *testing.T) {
	b := newCacheBench(t)
	b.run(b.Engine, otelllm.RequestInfo{ID: "before", Tenant: "early", Fingerprint: otelllm.Fingerprint{{Tokens: 90_000}}}, 0)
	b.run(b.Engine, prompt("first", "abc"), 0)
	b.run(b.Engine, otelllm.RequestInfo{ID: "largest", Tenant: "one", PromptTokens: 5000}, 0)
	b.run(b.Engine, otelllm.RequestInfo{ID: "small", Tenant: "flood", PromptTokens: 2000}, 0)
	b.run(b.Engine, otelllm.RequestInfo{ID: "large", Tenant: "flood", PromptTokens: 4000}, 0)
	r := b.run(b.Engine, prompt("second", "abcd"), 0)
	if miss := missOf(r); miss.By != "large" || miss.ByTenant != "flood" || r.Cache.SharedWith != "first" || r.Cache.SharedTokens != 480 {
		t.Errorf("got %+v and %+v", miss, r.Cache)
	}
	b.Want(rig.Samples{
		"otelllm_cache_missed_tokens_total{reason=evicted}": 480,
		"otelllm_cache_missed_tokens_total{reason=changed}": 0,
		"otelllm_tenant_missed_tokens_total{tenant=second}": 480,
		"otelllm_cache_index_reach_seconds":                 6,
	})

	other := b.Tel.Engine(otelllm.EngineInfo{Model: "m", Name: "1"})
	if got := b.run(other, prompt("moved", "abcde"), 0).Cache; got.Reason != spans.ReasonOtherReplica || got.Replica != "0" || got.MissedTokens.Value != 640 {
		t.Errorf("on another engine, got %+v", got)
	}
	adapted := prompt("adapted", "abcde")
	adapted.Adapter = "sql"
	for _, r := range []*spans.Request{b.run(b.Engine, adapted, 0), b.run(b.Tel.Engine(otelllm.EngineInfo{Model: "n"}), prompt("n", "abcde"), 0)} {
		if r.Cache != (spans.Cache{MissedTokens: spans.Known(0)}) {
			t.Errorf("%s shares nothing, and got %+v", r.ID, r.Cache)
		}
	}
	if miss := missOf(b.run(b.Engine, prompt("reset", "abcd"), 0, otelllm.Step.CacheReset)); miss.Reason != spans.ReasonEvicted || miss.By != "" {
		t.Errorf("after a reset, got %+v", miss)
	}
	if r := b.run(b.Engine, prompt("uncounted", "abcd"), -1); r.Cache.MissedTokens.Known || missOf(r).Time > 0 {
		t.Errorf("with no count of cached tokens, got %+v", r.Cache)
	}
}

func TestWhatWasNotYetComputedIsNoMiss(t *testing.T) {
	b := newCacheBench(t)
	info := prompt("r", "abcd")
	info.PromptTokens = 640
	aborted, first, second := b.Start(info, 0), b.Start(info, 0), b.Start(info, 0)
	b.Step(0, 1, func(s otelllm.Step) { s.Schedule(aborted, 100); s.Cached(aborted, 0) })
	aborted.Abort()
	b.Step(1, 2, func(s otelllm.Step) {
		for _, r := range []*otelllm.Request{first, second} {
			s.Schedule(r, 640)
			s.Cached(r, 0)
			s.Output(r, 1)
		}
	})
	if a, b := first.Stats().Cache, second.Stats().Cache; a.MissedTokens != spans.Known(0) || b.MissedTokens != spans.Known(0) {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestSharedPiecesMayBeLeftOut(t *testing.T) {
	short := func(id, shared, rest string) otelllm.RequestInfo {
		first := otelllm.Piece{Tokens: 160 * len(shared), Shared: true}
		for _, letter := range shared {
			first.Hash = first.Hash*0x9E3779B97F4A7C15 + uint64(letter) + 1
		}
		info := prompt(id, rest)
		info.Fingerprint = slices.Insert(info.Fingerprint, 0, first)
		return info
	}
	b := newCacheBench(t)
	// The first turn, with a and b, was lost.
	if got := b.run(b.Engine, short("second", "ab", "cd"), 0).Cache; got.MissedTokens.Known {
		t.Errorf("after a loss, got %+v", got)
	}
	if got := b.run(b.Engine, short("third", "abc", "de"), 0).Cache; got.MissedTokens.Value != 640 || got.SharedWith != "second" {
		t.Errorf("in the next turn, got %+v", got)
	}
	if got := b.run(b.Engine, prompt("whole", "abcdef"), 0).Cache; got.MissedTokens.Value != 800 || got.SharedWith != "third" {
		t.Errorf("given whole again, got %+v", got)
	}
}

func TestABadFingerprintCostsOnlyItself(t *testing.T) {
	b := newCacheBench(t)
	b.run(b.Engine, prompt("first", "abc"), 0)
	for _, f := range []otelllm.Fingerprint{
		{{Tokens: 0}}, {{Tokens: -5}}, {{Tokens: 101}}, {{Tokens: math.MaxInt}, {Tokens: math.MaxInt}}, {{Tokens: 1}, {Tokens: 1, Shared: true}},
	} {
		if r := b.run(b.Engine, otelllm.RequestInfo{PromptTokens: 100, Fingerprint: f}, 0); r.Outcome != spans.Stop || r.Cache != (spans.Cache{}) {
			t.Errorf("%v gave %s and %+v", f, r.Outcome, r.Cache)
		}
	}
	b.Want(rig.Samples{"otelllm_sdk_dropped_total{reason=bad_fingerprint}": 5})
	b.run(b.Engine, otelllm.RequestInfo{Fingerprint: slices.Repeat(otelllm.Fingerprint{{Hash: 1, Tokens: 1}}, 1_000_000)}, 0)
	if got := b.run(b.Engine, prompt("second", "abcd"), 0).Cache; got.MissedTokens.Value != 480 {
		t.Errorf("after a huge one, got %+v", got)
	}
}

func TestTheIndexKeepsToItsSize(t *testing.T) {
	const size = 2 << 20
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	b := newCacheBench(t)
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "m"}, otelllm.WithPromptIndex(size), otelllm.WithClock(b.Engine.Now))
	defer engine.Close()
	b.run(engine, prompt("once", "xyz"), 0)
	before, most := heap(), 0
	for i := range 400 {
		info := prompt("often", "abc")
		for j := range 100 {
			info.Fingerprint = append(info.Fingerprint, otelllm.Piece{Hash: uint64(1000 + 100*i + j), Tokens: 100})
		}
		if got := b.run(engine, info, 0).Cache; i > 0 && got.MissedTokens.Value != 480 {
			t.Fatalf("request %d got %+v", i, got)
		}
		if i%20 == 0 {
			most = max(most, heap()-before)
		}
	}
	if most > size*11/10 {
		t.Errorf("it took %d bytes, want about %d at most", most, size)
	}
	if got := b.run(engine, prompt("again", "xyz"), 0).Cache; got.SharedWith != "" {
		t.Errorf("the oldest prompt is still there: %+v", got)
	}
}

func TestEnginesShareAnIndexFromAnyGoroutine(t *testing.T) {
	shared := otelllm.WithPromptIndex(20_000)
	var wg sync.WaitGroup
	for seed := range uint64(3) {
		b, random := newCacheBench(t), rand.New(rand.NewPCG(seed, 0))
		engine := b.Tel.Engine(otelllm.EngineInfo{Model: "m", Name: fmt.Sprint("e", seed)}, shared)
		wg.Go(func() {
			for range 300 {
				letters := make([]byte, 1+random.IntN(8))
				for i := range letters {
					letters[i] = byte('a' + random.IntN(3))
				}
				cached := random.IntN(160 * len(letters))
				r := b.run(engine, prompt("r", string(letters)), cached)
				if missed := r.Cache.MissedTokens.Value; missed < 0 || cached+missed >= r.PromptTokens.Value || missOf(r).Time > r.Duration() {
					t.Errorf("%s with %d cached got %+v and %v", letters, cached, r.Cache, r.Causes)
				}
			}
		})
	}
	wg.Wait()
}

func TestFingerprintTokens(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	tokens := make([]int32, 128_000)
	for i := range tokens {
		tokens[i] = random.Int32N(50_000)
	}
	base := otelllm.FingerprintTokens(tokens, "")
	newPieces := func(f otelllm.Fingerprint) int {
		return len(slices.DeleteFunc(f, func(p otelllm.Piece) bool { return slices.Contains(base, p) }))
	}
	sum := 0
	for _, piece := range base {
		sum += piece.Tokens
	}
	if sum != len(tokens) || len(base) < 800 || len(base) > 1200 {
		t.Errorf("got %d tokens in %d pieces", sum, len(base))
	}
	if n := newPieces(otelllm.FingerprintTokens(slices.Insert(slices.Clone(tokens), 200, 7, 8, 9), "")); n < 1 || n > 8 {
		t.Errorf("an insertion changed %d pieces", n)
	}
	if n := newPieces(otelllm.FingerprintTokens(tokens, "salt")); n != len(base) {
		t.Errorf("a salt changed %d of %d pieces", n, len(base))
	}
	image := func(id string) otelllm.Fingerprint {
		return otelllm.FingerprintTokens(make([]int, 3000), "", otelllm.Media{Start: -1, Tokens: 4000, ID: id})
	}
	cat, dog := image("cat"), image("dog")
	if !slices.Equal(cat, image("cat")) || slices.ContainsFunc(cat, func(p otelllm.Piece) bool { return slices.Contains(dog, p) }) {
		t.Error("the pieces of an image do not go by its id")
	}
}

func TestAnotherProcessGetsOtherHashesAndCuts(t *testing.T) {
	tokens := make([]int, 3000)
	for i := range tokens {
		tokens[i] = i
	}
	var hashes, sizes []any
	for _, piece := range otelllm.FingerprintTokens(tokens, "") {
		hashes, sizes = append(hashes, piece.Hash), append(sizes, piece.Tokens)
	}
	if os.Getenv("PRINT_FINGERPRINT") != "" {
		fmt.Println("pieces", hashes, sizes)
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "PRINT_FINGERPRINT=1")
	out, err := cmd.Output()
	if other := string(out); err != nil || !strings.Contains(other, "pieces") || strings.Contains(other, fmt.Sprint(hashes[0])) || strings.Contains(other, fmt.Sprint(sizes)) {
		t.Errorf("here %v and %v; there %s, %v", hashes, sizes, other, err)
	}
}

func TestAMissWithoutStepsIsEstimated(t *testing.T) {
	b := newCacheBench(t)
	var rules strings.Builder
	for i := range 2000 {
		fmt.Fprint(&rules, "Rule ", i, ". ")
	}
	var last *spans.Request
	for i := range 2 {
		r, at := b.Start(otelllm.RequestInfo{}, float64(10*i)), float64(10*i)
		f := otelllm.Fingerprint(nil).AppendText("the tools", "", []byte("none")).AppendText("the system message", "", fmt.Append(nil, "It is ", i, rules.String()))
		r.Output(1, b.At(at+1))
		r.Update(otelllm.Facts{PromptTokens: 5000, CachedTokens: spans.Known(0), Fingerprint: f})
		r.Finish(otelllm.Stop)
		r.End()
		last = r.Stats()
	}
	if got := last.Summary(); last.Cache.MissedTokens.Value < 3500 || !strings.HasSuffix(got, "the prompt changed in the system message (estimated).") {
		t.Errorf("got %+v and %q", last.Cache, got)
	}
}

func TestSessions(t *testing.T) {
	b := newCacheBench(t)
	caller := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, Remote: true})
	called := trace.ContextWithSpanContext(t.Context(), caller)
	_, parent := b.Engine.StartParent(t.Context(), otelllm.RequestInfo{N: 2, Session: "parent's"})
	for want, start := range map[string]struct {
		ctx  context.Context
		info otelllm.RequestInfo
	}{
		"": {ctx: t.Context()}, caller.TraceID().String(): {ctx: called},
		"own": {called, otelllm.RequestInfo{Session: "own"}}, "parent's": {t.Context(), otelllm.RequestInfo{Parent: parent}},
	} {
		if _, r := b.Engine.StartRequest(start.ctx, start.info); r.Stats().SessionID() != want {
			t.Errorf("got the session %q, want %q", r.Stats().SessionID(), want)
		}
	}
}
