package main

import (
	"context"
	"log"
	"runtime"
	"slices"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/semconv"
)

const maxWaiting = 256

// A sequence is a request as the scheduler sees it.
type sequence struct {
	ctx    context.Context // done when the client has left
	req    *otelllm.Request
	tokens []llama.Token // the prompt, and then the reply so far
	limit  int           // the most that tokens may grow to

	// out has room for the whole reply, so that a slow client cannot hold up a
	// step. Once it is closed, outcome is Stop or Length, or else empty.
	out     chan llama.Token
	outcome otelllm.Outcome

	slot             int
	computed         int   // how many of the tokens are in the KV cache
	row              int32 // where its last token is in the batch
	decoding, failed bool
}

func (seq *sequence) prefilling() bool { return seq.computed < len(seq.tokens) }

func (seq *sequence) over() bool { return seq.outcome != "" || seq.failed || seq.ctx.Err() != nil }

// A server runs sequences first come, first served, each in a slot of its own.
// Handlers send to waiting, and running belongs to the goroutine that calls run.
type server struct {
	config config
	model  *model
	engine *otelllm.Engine

	waiting chan *sequence
	running []*sequence // oldest first
}

func newServer(c config, m *model, engine *otelllm.Engine) *server {
	return &server{config: c, model: m, engine: engine, waiting: make(chan *sequence, maxWaiting)}
}

func (s *server) run(ctx context.Context) {
	runtime.LockOSThread() // OpenMP keeps a pool of workers for each thread that calls it
	defer runtime.UnlockOSThread()
	for ctx.Err() == nil {
		if len(s.running) > 0 {
			s.step()
			s.release()
			continue
		}
		select {
		case seq := <-s.waiting:
			s.admit(seq)
		case <-ctx.Done():
		}
	}
}

// step computes one batch: a token for each sequence that is decoding, and as
// much of the prompts as still fits.
func (s *server) step() {
	step := s.engine.StartStep() // otelllm
	defer step.End()             // otelllm

	for len(s.running) < s.config.slots && len(s.waiting) > 0 {
		s.admit(<-s.waiting)
	}
	// Prompts are computed in order, so those that decode come before the others.
	var batch []*sequence
	room := s.config.batchTokens
	for _, seq := range s.running {
		chunk := seq.tokens[seq.computed:min(len(seq.tokens), seq.computed+room)]
		if len(chunk) == 0 {
			step.PassOver(seq.req) // otelllm
			continue
		}
		if !seq.decoding {
			step.Schedule(seq.req, len(chunk)) // otelllm
		}
		position := seq.computed
		seq.computed += len(chunk)
		seq.row = s.model.add(seq.slot, position, chunk, !seq.prefilling())
		batch = append(batch, seq)
		room -= len(chunk)
	}

	forward := step.StartPhase(semconv.PhaseForward) // otelllm
	err := s.model.forward()
	forward.End() // otelllm
	if err != nil {
		log.Print(err)
		step.Fail("decode_failed") // otelllm
		for _, seq := range batch {
			seq.req.Fail("decode_failed") // otelllm
			seq.failed = true
		}
		return
	}

	step.DecodeRest() // otelllm
	for _, seq := range batch {
		if seq.prefilling() {
			continue
		}
		if !seq.decoding {
			step.Output(seq.req, 1) // otelllm
		}
		s.extend(seq)
		if seq.outcome != "" {
			step.Finish(seq.req, seq.outcome) // otelllm
		}
	}
}

// admit gives a sequence the lowest free slot.
func (s *server) admit(seq *sequence) {
	for slices.ContainsFunc(s.running, func(other *sequence) bool { return other.slot == seq.slot }) {
		seq.slot++
	}
	if !seq.over() {
		s.running = append(s.running, seq)
	}
}

// extend picks a sequence's next token and hands it to the client.
func (s *server) extend(seq *sequence) {
	token := s.model.sample(seq.row)
	seq.tokens, seq.decoding = append(seq.tokens, token), true
	switch {
	case s.model.endsReply(token):
		seq.outcome = otelllm.Stop
	case len(seq.tokens) == seq.limit:
		seq.outcome = otelllm.Length
	}
	seq.out <- token
}

// release frees the slots of the sequences that are over.
func (s *server) release() {
	s.running = slices.DeleteFunc(s.running, func(seq *sequence) bool {
		if !seq.over() {
			return false
		}
		if seq.outcome == "" {
			seq.req.Abort() // otelllm: or it would still count as decoding
		}
		s.model.forget(seq.slot)
		close(seq.out)
		return true
	})
}
