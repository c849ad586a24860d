package scheduler

import (
	"sync/atomic"

	"github.com/otelllm/otelllm-go/otelllm"
)

// A Sequence is one request as the scheduler sees it. Set its fields before
// submitting it.
type Sequence struct {
	Request      *otelllm.Request
	PromptTokens int
	// BlockHashes has a hash for each leading full block of the prompt, of all
	// the tokens up to that block's end.
	BlockHashes []uint64

	// A simulated model must be told how much to say, and how that ends. Both
	// counts of tokens must be at least 1.
	OutputTokens int
	Ending       otelllm.Outcome

	// OnToken is called on the scheduler's goroutine with the number, from 1, of
	// each new token. It must not block.
	OnToken func(number int)

	cancelled atomic.Bool
	computed  int // tokens whose keys and values are in the cache
	generated int
	held      holding
}

// Cancel drops the sequence, and aborts its request, before the next step. It is safe from any goroutine.
func (seq *Sequence) Cancel() { seq.cancelled.Store(true) }

func (seq *Sequence) length() int    { return seq.PromptTokens + seq.generated }
func (seq *Sequence) finished() bool { return seq.generated >= seq.OutputTokens }
