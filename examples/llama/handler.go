package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/hybridgroup/yzma/pkg/llama"
	"go.opentelemetry.io/otel/propagation"

	"github.com/otelllm/otelllm-go/otelllm"
)

// A server answers OpenAI's API from one scheduler.
type server struct {
	engine    *otelllm.Engine
	model     *model
	scheduler *scheduler
	context   int
}

func newServer(c config, m *model, engine *otelllm.Engine) *server {
	return &server{engine: engine, model: m, scheduler: newScheduler(c, m, engine), context: c.context}
}

func (s *server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/completions", s.complete)
	mux.HandleFunc("POST "+chatPath, s.complete)
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	return mux
}

// complete serves one request.
func (s *server) complete(w http.ResponseWriter, r *http.Request) {
	call, err := readCall(w, r)

	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)) // otelllm
	ctx, req := s.engine.StartRequest(ctx, otelllm.RequestInfo{                                 // otelllm
		ID: call.id, Tenant: r.Header.Get("X-Tenant"), Operation: call.operation(), MaxTokens: call.limit(),
	})
	defer req.End() // otelllm

	var seq *sequence
	if err == nil {
		seq, err = s.newSequence(ctx, call)
	}
	if err != nil {
		req.Reject("bad_request") // otelllm
		writeError(w, http.StatusBadRequest, err)
		return
	}
	out := newReply(w, call, s.model.name, len(seq.tokens))
	seq.req = req
	req.Update(otelllm.Facts{PromptTokens: len(seq.tokens)}) // otelllm
	req.Queued()                                             // otelllm
	select {
	case s.scheduler.waiting <- seq:
	default:
		req.Reject("queue_full") // otelllm
		writeError(w, http.StatusServiceUnavailable, errors.New("too many requests are waiting"))
		return
	}

	for {
		select {
		case <-ctx.Done():
			return // End records an abort, and the scheduler frees the slot
		case token, more := <-seq.out:
			if !more {
				out.finish(string(seq.outcome))
				return
			}
			out.add(s.model.text(token))
		}
	}
}

func (s *server) newSequence(ctx context.Context, c *call) (seq *sequence, err error) {
	prompt := c.Prompt
	if c.chat {
		prompt, err = s.model.chatPrompt(c.Messages)
		if err != nil {
			return nil, err
		}
	}
	tokens := s.model.tokenize(prompt)
	room := s.context - len(tokens)
	if len(tokens) == 0 || room < 1 {
		return nil, fmt.Errorf("the prompt has %d tokens, and must have from 1 to %d", len(tokens), s.context-1)
	}
	if c.limit() > 0 {
		room = min(room, c.limit())
	}
	return &sequence{ctx: ctx, tokens: tokens, limit: len(tokens) + room, out: make(chan llama.Token, room)}, nil
}
