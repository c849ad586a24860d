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
	"sync"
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
	wake   chan struct{}

	mu      sync.Mutex
	inbox   []*Sequence
	backlog int // len(waiting), as of the last step's start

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
		wake:   make(chan struct{}, 1),
		cache:  kvCache{blockTokens: config.BlockTokens, capacity: config.blocks(), published: map[uint64]*block{}},
	}
}

// Submit queues a sequence, or rejects it.
func (s *Scheduler) Submit(seq *Sequence) error {
	if seq.OutputTokens > s.config.maxLength()-seq.PromptTokens {
		seq.Request.Reject("too_long")
		return ErrTooLong
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backlog+len(s.inbox) >= s.config.MaxWaiting {
		seq.Request.Reject("busy")
		return ErrBusy
	}
	seq.Request.Queued()
	s.inbox = append(s.inbox, seq)
	select {
	case s.wake <- struct{}{}:
	default:
	}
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
		case <-s.wake:
		case <-ctx.Done():
		}
	}
}

// collect takes in what was submitted or cancelled since the last step, and
// reports whether there is work.
func (s *Scheduler) collect() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = append(s.waiting, s.inbox...)
	s.inbox = nil
	s.retire()
	s.backlog = len(s.waiting)
	return len(s.waiting)+len(s.running) > 0
}
