package scheduler

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/examples/internal/workload"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// records is a sink that keeps everything.
type records struct {
	requests map[string]*spans.Request
	steps    []*spans.Step
}

func (r *records) Request(request *spans.Request) { r.requests[request.ID] = request.Clone() }
func (r *records) Step(step *spans.Step)          { r.steps = append(r.steps, step.Clone()) }

func play(t *testing.T, config Config, requests []workload.Request, onArrival func(int, *Sequence)) *records {
	t.Helper()
	clock := &Clock{Origin: time.Unix(1e9, 0)}
	got := &records{requests: map[string]*spans.Request{}}
	engine := otelllm.NewEngine(config.EngineInfo(), otelllm.WithClock(clock.Now), otelllm.WithSinks(got))
	s := New(config, engine)
	s.Play(t.Context(), clock, slices.All(requests), onArrival)
	engine.Close()

	if s.cache.used != 0 || s.cache.idle.Len() != len(s.cache.published) || s.cache.idle.Len() > s.cache.capacity {
		t.Errorf("at the end, %d blocks are used, %d idle and %d published", s.cache.used, s.cache.idle.Len(), len(s.cache.published))
	}
	if len(got.requests) != len(requests) {
		t.Fatalf("got %d records for %d requests", len(got.requests), len(requests))
	}
	return got
}

func TestLongPromptIsTheCulpritOfItsNeighboursWorstGaps(t *testing.T) {
	var requests []workload.Request
	for i := range 20 {
		requests = append(requests, workload.Request{Arrival: time.Duration(i) * 30 * time.Millisecond, PromptTokens: 50, OutputTokens: 200})
	}
	requests = append(requests, workload.Request{Arrival: time.Second, PromptTokens: 7900, OutputTokens: 5})
	const planted = "r20"

	for id, request := range play(t, DefaultConfig(), requests, nil).requests {
		culprit, ok := request.WorstGap.Culprit()
		if id == planted {
			if ok {
				t.Errorf("the long prompt blames %+v, but nobody prefilled beside its decoding", culprit)
			}
		} else if !ok || culprit.ID != planted || culprit.Tokens != 4096-20 {
			t.Errorf("%s: the culprit is %+v; want %s, with all the budget that 20 decodes leave", id, culprit, planted)
		}
	}
}

func TestLongPromptIsPrefilledInChunks(t *testing.T) {
	config := DefaultConfig()
	config.MaxBatchTokens = 400
	var got []int
	for _, step := range play(t, config, []workload.Request{{PromptTokens: 900, OutputTokens: 2}}, nil).steps {
		got = append(got, step.PrefillTokens)
	}
	if want := []int{400, 400, 100, 0}; !slices.Equal(got, want) {
		t.Errorf("prefill tokens by step = %v, want %v", got, want)
	}
}

func TestPrefixCache(t *testing.T) {
	ask := func(prompt int, prefix ...int64) workload.Request {
		return workload.Request{PromptTokens: prompt, OutputTokens: 1, Prefix: prefix, BlockTokens: 512}
	}
	for _, tc := range []struct {
		name       string
		later      []workload.Request
		wantCached int // for the last
	}{
		{"shared start", []workload.Request{ask(1024, 1, 3)}, 512},
		{"same block after another start", []workload.Request{ask(1024, 3, 2)}, 0},
		{"same prompt computes its last block", []workload.Request{ask(1024, 1, 2)}, 1024 - 16},
		{"the end is evicted first", []workload.Request{ask(2048 - 256), ask(1024, 1, 2)}, 256},
	} {
		t.Run(tc.name, func(t *testing.T) {
			config := DefaultConfig()
			config.CacheTokens = 2048
			requests := append([]workload.Request{ask(1024, 1, 2)}, tc.later...)
			for i := range requests {
				requests[i].Arrival = time.Duration(i) * time.Second
			}
			var last *Sequence
			play(t, config, requests, func(_ int, seq *Sequence) { last = seq })
			if got := last.Request.Stats().CachedTokens.Value; got != tc.wantCached {
				t.Errorf("cached tokens = %d, want %d", got, tc.wantCached)
			}
		})
	}
}

func TestFullCachePreemptsTheYoungest(t *testing.T) {
	config := DefaultConfig()
	config.CacheTokens = 256
	got := play(t, config, slices.Repeat([]workload.Request{{PromptTokens: 100, OutputTokens: 100}}, 2), nil)
	old, young := got.requests["r0"], got.requests["r1"]
	if old.Preemptions != 0 || young.Preemptions != 1 || young.Budget[spans.PartRecompute] == 0 || young.OutputTokens.Value != 100 {
		t.Errorf("want only the younger preempted, once, and then recomputed and finished; got\n%+v\n%+v", old, young)
	}
}

func TestRefusals(t *testing.T) {
	config := DefaultConfig()
	config.MaxWaiting = 1
	small := workload.Request{PromptTokens: 1, OutputTokens: 1}
	got := play(t, config, []workload.Request{{PromptTokens: config.CacheTokens, OutputTokens: 1}, small, small}, nil)
	for id, want := range map[string]string{"r0": "too_long", "r1": "", "r2": "busy"} {
		if r := got.requests[id]; r.ErrorType != want || (r.Outcome == spans.Rejected) != (want != "") {
			t.Errorf("%s ended as %s with error type %q, want error type %q", id, r.Outcome, r.ErrorType, want)
		}
	}
}

func TestBuiltinWorkloadShowsPreemptionAndPrefixHits(t *testing.T) {
	preemptions, cached, changed := 0, 0, 0
	for _, request := range play(t, DefaultConfig(), workload.Builtin(1), nil).requests {
		preemptions += request.Preemptions
		cached += request.CachedTokens.Value
		if request.Cache.AtToken.Value == 192 {
			changed++
		}
	}
	if preemptions == 0 || cached == 0 || changed == 0 {
		t.Errorf("got %d preemptions, %d cached tokens and %d changed prompts, want some of each", preemptions, cached, changed)
	}
}

func TestRandomWorkloadsKeepTheLimitsAndLoseNoToken(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		config := Config{
			Model: Small, MaxSequences: 1 + random.IntN(12), MaxBatchTokens: 8 + random.IntN(600),
			MaxWaiting: 100, CacheTokens: 1024, BlockTokens: 1 << random.IntN(7),
		}
		requests := make([]workload.Request, 20)
		for i := range requests {
			requests[i] = workload.Request{
				Arrival:      time.Duration(i) * 20 * time.Millisecond,
				PromptTokens: 1 + random.IntN(700), OutputTokens: 1 + random.IntN(120), Prefix: []int64{random.Int64N(3)}, BlockTokens: 512,
			}
		}
		wantTokens := map[string]int{}
		got := play(t, config, requests, func(_ int, seq *Sequence) {
			id := seq.Request.Stats().ID
			wantTokens[id] = seq.OutputTokens
			if random.IntN(5) == 0 {
				wantTokens[id] = 1 + random.IntN(seq.OutputTokens)
				leaveAfter(seq, wantTokens[id])
			}
		})

		for id, r := range got.requests {
			if r.OutputTokens.Value != wantTokens[id] || r.Budget.Total() != r.Ended.Sub(r.Arrived) {
				t.Errorf("seed %d: %s: want %d tokens and a budget that adds up; got %+v", seed, id, wantTokens[id], r)
			}
		}
		for _, step := range got.steps {
			if step.BatchSize < 1 || step.BatchSize > config.MaxSequences ||
				step.PrefillTokens+step.DecodeTokens > config.MaxBatchTokens || step.KVUsage.Value > 1 {
				t.Fatalf("seed %d: a step breaks the limits of %+v: %+v", seed, config, step)
			}
		}
	}
}

// leaveAfter makes a sequence's client leave after so many tokens.
func leaveAfter(seq *Sequence, tokens int) {
	seq.OnToken = func(number int) {
		if number == tokens {
			seq.Cancel()
		}
	}
}
