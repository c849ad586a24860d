package workload

import (
	"math"
	"math/rand/v2"
	"time"
)

// Builtin returns about ten seconds of chat traffic, the same for the same seed.
// It holds the things that most often make a request slow: one long prompt among
// short ones, a burst that overflows a KV cache of 16,384 tokens, and a client with
// the time of day in its system prompt.
func Builtin(seed uint64) []Request {
	random := rand.New(rand.NewPCG(seed, 0))
	var requests []Request
	var now time.Duration

	around := func(median int) int { return int(float64(median) * math.Exp(random.NormFloat64()/4)) }
	chat := func(n int, meanGap time.Duration, prompt, output int) {
		for range n {
			request := Request{Arrival: now, PromptTokens: around(prompt), OutputTokens: around(output)}
			if random.IntN(3) == 0 { // a third of them start with one of two system prompts
				request.Prefix, request.BlockTokens = []int64{random.Int64N(2)}, 512
				request.PromptTokens += request.BlockTokens
			}
			requests = append(requests, request)
			now += time.Duration(random.ExpFloat64() * float64(meanGap))
		}
	}

	chat(20, 120*time.Millisecond, 200, 60)
	requests = append(requests, Request{Arrival: now, PromptTokens: 7900, OutputTokens: 20})
	chat(20, 120*time.Millisecond, 200, 60)
	chat(36, 10*time.Millisecond, 400, 150)
	chat(24, 200*time.Millisecond, 200, 60)
	for i := range int64(12) {
		system := make([]int64, 40)
		for block := range system {
			system[block] = 100 + int64(block)
		}
		system[3] = 1000 + i // the time, at token 192
		requests = append(requests, Request{Arrival: now, PromptTokens: 40*64 + around(50), OutputTokens: around(10), Prefix: system, BlockTokens: 64})
		now += 150 * time.Millisecond
	}
	return requests
}
