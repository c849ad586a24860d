// Package scheduler is the core of the example engine: continuous batching under
// a token budget, with chunked prefill, a paged KV cache, prefix caching,
// preemption and cancellation. The scheduling is real. The [Model] is simulated.
//
// The calls that report to otelllm are in step.go, but for those that queue,
// reject or abort a request.
package scheduler

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/otelllm"
)

// The reasons for which [Scheduler.Submit] refuses a sequence.
var (
	ErrTooLong = errors.New("the prompt and its completion do not fit in the KV cache")
	ErrBusy    = errors.New("too many requests are waiting")
)

// A Scheduler runs sequences in batches. Submit is safe from any goroutine.
type Scheduler struct {
	config Config
	engine *otelllm.Engine

	inbox   chan *Sequence
	backlog atomic.Int64 // len(waiting), as of the last step's start

	// Only the goroutine that runs the steps touches these.
	waiting, running []*Sequence
	cache            kvCache
	plan             plan
}

// New returns a scheduler that reports to engine, which may be nil.
func New(config Config, engine *otelllm.Engine) *Scheduler {
	return &Scheduler{
		config: config,
		engine: engine,
		inbox:  make(chan *Sequence, config.MaxWaiting),
		cache:  kvCache{blockTokens: config.BlockTokens, capacity: config.blocks(), published: map[uint64]*block{}},
	}
}

// Submit queues a sequence, or rejects it.
func (s *Scheduler) Submit(seq *Sequence) error {
	if seq.OutputTokens > s.config.maxLength()-seq.PromptTokens {
		seq.Request.Reject("too_long")
		return ErrTooLong
	}
	if int(s.backlog.Load())+len(s.inbox) >= s.config.MaxWaiting {
		seq.Request.Reject("busy")
		return ErrBusy
	}
	seq.Request.Queued()
	s.inbox <- seq
	return nil
}

// Run runs steps in real time until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if s.collect() {
			s.step(time.Sleep)
			continue
		}
		select {
		case seq := <-s.inbox:
			s.waiting = append(s.waiting, seq)
		case <-ctx.Done():
		}
	}
}

// collect takes in what was submitted or cancelled since the last step, and
// reports whether there is work.
func (s *Scheduler) collect() bool {
	for range len(s.inbox) {
		s.waiting = append(s.waiting, <-s.inbox)
	}
	s.retire()
	s.backlog.Store(int64(len(s.waiting)))
	return len(s.waiting)+len(s.running) > 0
}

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
