package otelllm

import (
	"sync"

	"github.com/otelllm/otelllm-go/spans"
)

// A family sums up a request's sequences over all the engines that run them, each
// under a [Parent] of its own. Its lock is taken last, under any of theirs.
type family struct {
	mu             sync.Mutex
	n, open, ended int
	// longest is the most tokens that one sequence put out.
	longest                   spans.Optional[int]
	hasFirst, failed, claimed bool
}

func (f *family) start(n, index int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.n, f.open, f.claimed = max(f.n, n), f.open+1, false
	f.hasFirst = f.hasFirst || index <= 0
}

// end reports whether as many have ended as were asked for.
func (f *family) end(rec *spans.Request) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open--
	f.ended++
	f.failed = f.failed || !rec.Outcome.Success()
	if tokens, known := rec.OutputTokens.Get(); known {
		f.longest = spans.Known(max(tokens, f.longest.Value))
	}
	return f.ended >= f.n
}

// claim gives the longest sequence to the first parent that ends after them all, which
// so counts the request. One that has finished cannot speak for a failure elsewhere.
func (f *family) claim(outcome Outcome) (n int, longest spans.Optional[int]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open > 0 || f.claimed || !f.hasFirst || f.failed && outcome.Success() {
		return f.n, longest
	}
	f.claimed = true
	return f.n, f.longest
}
