package batching

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func reply(prompt, tokens int) Request {
	return Request{Prompt: prompt, Tokens: tokens, Outputs: tokens}
}

// steps runs requests that are all queued at once, and lists each step's decode and prefill tokens.
func steps(limits Limits, policy Policy, requests ...Request) string {
	policy.BlockTokens, policy.DecodeTokens = 4, max(policy.DecodeTokens, 1)
	engine := New(limits, policy)
	for _, r := range requests {
		s := Sequence{Request: r}
		engine.Submit(&s)
	}
	var all []string
	for engine.Busy() && len(all) < 100 {
		work := engine.Plan()
		all = append(all, fmt.Sprintf("%d+%d", work.DecodeTokens, work.Prefill.Tokens))
		engine.Complete(float64(len(all)), func(float64, int) {})
	}
	return strings.Join(all, " ")
}

func TestSteps(t *testing.T) {
	roomy, tight := Limits{StepTokens: 10, Sequences: 4}, Limits{StepTokens: 100, Sequences: 4, Blocks: 5}
	// Two prompts have their first 8 tokens in common.
	common, one := new(Node), Limits{StepTokens: 100, Sequences: 1, Blocks: 5}
	a, b := Request{Prompt: 12, Leaf: &Node{common, 2}, Tokens: 1, Outputs: 1}, Request{Prompt: 11, Leaf: &Node{common, 2}, Tokens: 1, Outputs: 1}
	for name, c := range map[string]struct{ got, want string }{
		"prefill gets what decoding leaves": {steps(roomy, Policy{}, reply(4, 4), reply(20, 1)), "0+10 1+9 1+5 1+0"},
		"prefill first":                     {steps(roomy, Policy{PrefillFirst: true, Admission: PromptHeld}, reply(4, 3), reply(20, 1)), "0+10 0+10 0+4 1+0 1+0"},
		"one slot":                          {steps(Limits{StepTokens: 10, Sequences: 1}, Policy{}, reply(2, 2), reply(3, 1)), "0+2 1+0 0+3"},
		"a slot is free a step later":       {steps(Limits{StepTokens: 10, Sequences: 1}, Policy{Overlaps: true}, reply(2, 2), reply(3, 1)), "0+2 1+0 0+0 0+3"},
		"a cache hit":                       {steps(roomy, Policy{}, Request{Prompt: 30, Cached: 24, Tokens: 1, Outputs: 1}), "0+6"},
		"drafts":                            {steps(roomy, Policy{DecodeTokens: 3}, Request{Prompt: 2, Tokens: 7, Outputs: 3}), "0+2 3+0 3+0"},
		"an evicted one computes again":     {steps(tight, Policy{}, reply(8, 3), reply(8, 2)), "0+16 1+0 1+0 0+9"},
		"or finds its blocks":               {steps(tight, Policy{Recovers: true}, reply(8, 3), reply(8, 2)), "0+16 1+0 1+0 0+1"},
		"but for those that were taken":     {steps(tight, Policy{Recovers: true}, reply(8, 6), reply(8, 2)), "0+16 1+0 1+0 1+0 1+0 1+0 0+5"},
		"room for the reply":                {steps(tight, Policy{Admission: ReplyHeld}, reply(8, 3), reply(8, 2)), "0+8 1+0 1+0 0+8 1+0"},
		"shared blocks take no room":        {steps(tight, Policy{}, reply(12, 1), Request{Prompt: 12, Cached: 8, Shared: 8, Tokens: 1, Outputs: 1}), "0+16"},
		"a common prefix is held once":      {steps(tight, Policy{Recovers: true}, a, b), "0+15"},
		"and found later":                   {steps(one, Policy{Recovers: true}, a, reply(12, 1), b), "0+12 0+12 0+3"},
		"but for its end, which goes first": {steps(one, Policy{Recovers: true}, a, reply(16, 1), b), "0+12 0+16 0+7"},
		"a chunk fits":                      {steps(Limits{StepTokens: 12, Sequences: 4, Blocks: 4}, Policy{}, reply(8, 1), reply(12, 1)), "0+12 0+8"},
		"its prompt does not":               {steps(Limits{StepTokens: 12, Sequences: 4, Blocks: 4}, Policy{Admission: PromptFits}, reply(8, 1), reply(12, 1)), "0+8 0+12"},
	} {
		if c.got != c.want {
			t.Errorf("%s: got the steps %s, want %s", name, c.got, c.want)
		}
	}
}

// Whatever the policy, and even in the smallest cache that holds each request,
// all finish within the limits, every gap is told, and no block is lost.
func TestEveryRequestFinishes(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		coin := func() bool { return random.IntN(2) == 0 }
		policy := Policy{
			Admission: Admission(random.IntN(4)), Recovers: coin(), Overlaps: coin(),
			DecodeTokens: 1 + random.IntN(3), BlockTokens: 1 + random.IntN(16), SpareBlocks: random.IntN(2),
		}
		policy.PrefillFirst = coin() && policy.Admission != ChunkFits
		limits := Limits{StepTokens: 1 + random.IntN(100), Sequences: 1 + random.IntN(8)}
		sequences, gaps := make([]Sequence, 20), 0
		root := new(Node)
		prefixes := []*Node{{root, 2}, {root, 2}}
		for i := range sequences {
			r := reply(1+random.IntN(100), 1+random.IntN(30))
			r.Tokens += random.IntN(2) * random.IntN(30)
			r.Cached = random.IntN(r.Prompt)
			r.Shared, r.MaxTokens = random.IntN(r.Cached+1), random.IntN(60)
			if coin() {
				r.Prompt += 5 * policy.BlockTokens
				r.Leaf = &Node{prefixes[random.IntN(2)], 5}
			}
			sequences[i] = Sequence{Request: r}
			limits.Blocks = max(limits.Blocks, policy.BlocksFor(&r))
			gaps += r.Outputs - 1
		}
		engine := New(limits, policy)
		for step := 0; step < len(sequences) || engine.Busy(); step++ {
			if step < len(sequences) {
				engine.Submit(&sequences[step])
			}
			work := engine.Plan()
			if step > 100_000 || work.Tokens() > limits.StepTokens || len(engine.running) > limits.Sequences || engine.cache.free < 0 {
				t.Fatalf("seed %d: step %d has %+v for %d sequences, under %+v and %+v", seed, step, work, len(engine.running), limits, policy)
			}
			engine.Complete(float64(step+1), func(_ float64, count int) { gaps -= count })
		}
		queued := 0
		for _, run := range engine.cache.queue {
			queued += run.blocks
		}
		if gaps != 0 || engine.BlocksInUse() != 0 || queued != engine.cache.size {
			t.Fatalf("seed %d: %d gaps untold, %d blocks in use, and %d of %d queued", seed, gaps, engine.BlocksInUse(), queued, engine.cache.size)
		}
	}
}
