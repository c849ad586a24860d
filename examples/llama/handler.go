package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"
	"go.opentelemetry.io/otel/propagation"

	"github.com/otelllm/otelllm-go/examples/internal/openai"
	"github.com/otelllm/otelllm-go/otelllm"
)

// complete serves one request.
func (s *server) complete(w http.ResponseWriter, r *http.Request) {
	call, err := openai.ReadCall(w, r)

	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)) // otelllm
	ctx, req := s.engine.StartRequest(ctx, otelllm.RequestInfo{                                 // otelllm
		ID: call.ID, Tenant: r.Header.Get("X-Tenant"), Operation: call.Operation(), MaxTokens: call.Limit(),
	})
	defer req.End() // otelllm

	var seq *sequence
	if err == nil {
		seq, err = s.newSequence(ctx, call)
	}
	if err != nil {
		req.Reject("bad_request") // otelllm
		openai.Refuse(w, err)
		return
	}
	out := openai.NewReply(w, call, s.model.name, len(seq.tokens))
	seq.req = req
	req.Update(otelllm.Facts{PromptTokens: len(seq.tokens)}) // otelllm
	req.Queued()                                             // otelllm
	select {
	case s.waiting <- seq:
	default:
		req.Reject("queue_full") // otelllm
		openai.RefuseBusy(w)
		return
	}

	for {
		select {
		case <-ctx.Done():
			return // End records an abort, and the scheduler frees the slot
		case token, more := <-seq.out:
			if !more {
				out.Finish(string(seq.outcome), nil)
				return
			}
			out.Add(s.model.text(token))
		}
	}
}

func (s *server) newSequence(ctx context.Context, c *openai.Call) (seq *sequence, err error) {
	if strings.ContainsRune(c.Text(), 0) || slices.ContainsFunc(c.Messages, func(m openai.Message) bool { return strings.ContainsRune(m.Role, 0) }) {
		return nil, errors.New("the prompt holds a NUL character, which cannot be passed to C")
	}
	prompt := c.Prompt
	if c.Chat {
		prompt, err = s.model.chatPrompt(c.Messages)
		if err != nil {
			return nil, err
		}
	}
	tokens := s.model.tokenize(prompt)
	room := s.config.context - len(tokens)
	if len(tokens) == 0 || room < 1 {
		return nil, fmt.Errorf("the prompt has %d tokens, and must have from 1 to %d", len(tokens), s.config.context-1)
	}
	if c.Limit() > 0 {
		room = min(room, c.Limit())
	}
	return &sequence{ctx: ctx, tokens: tokens, limit: len(tokens) + room, out: make(chan llama.Token, room)}, nil
}
