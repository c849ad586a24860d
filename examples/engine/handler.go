package main

import (
	"errors"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/otelllm/otelllm-go/examples/internal/scheduler"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/semconv"
)

// A server answers OpenAI's API from one scheduler.
type server struct {
	config    scheduler.Config
	engine    *otelllm.Engine
	scheduler *scheduler.Scheduler
}

func (s *server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/completions", s.complete)
	mux.HandleFunc("POST "+chatPath, s.complete)
	mux.HandleFunc("GET /v1/models", s.listModels)
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	return mux
}

// complete serves one request. The lines that use req are its instrumentation;
// the rest of it is in the scheduler's step.go.
func (s *server) complete(w http.ResponseWriter, r *http.Request) {
	arrived := time.Now()
	call, err := readCall(w, r)

	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	info := otelllm.RequestInfo{ID: call.id, Operation: call.operation(), MaxTokens: call.limit(), Session: r.Header.Get("X-Session-ID")}
	ctx, req := s.engine.StartRequest(ctx, info, otelllm.At(arrived))
	defer req.End() // an abort, if the client has left
	if err != nil {
		req.Reject("bad_request")
		writeError(w, err)
		return
	}

	stage := req.StartStage(semconv.StageTokenize)
	seq, prompt := tokenize(call, s.config.BlockTokens)
	stage.End()
	req.Update(otelllm.Facts{PromptTokens: seq.PromptTokens, Fingerprint: otelllm.FingerprintTokens(prompt, "")})

	// With room for every token, so that a slow client cannot stall the scheduler.
	tokens := make(chan struct{}, seq.OutputTokens)
	seq.Request, seq.OnToken = req, func(int) { tokens <- struct{}{} }
	if err := s.scheduler.Submit(seq); err != nil {
		writeError(w, err)
		return
	}
	defer seq.Cancel()

	out := newReply(w, call, s.config.Model.Name)
	for number := 1; ; number++ {
		select {
		case <-ctx.Done():
			return
		case <-tokens:
		}
		if number == seq.OutputTokens {
			out.finish(word(number), seq, req.Stats().ForClient())
			return
		}
		out.add(word(number))
	}
}

func (s *server) listModels(w http.ResponseWriter, _ *http.Request) {
	model := object{"id": s.config.Model.Name, "object": "model", "owned_by": "otelllm"}
	writeJSON(w, http.StatusOK, object{"object": "list", "data": []object{model}})
}

func writeError(w http.ResponseWriter, err error) {
	status, kind := http.StatusBadRequest, "invalid_request_error"
	if errors.Is(err, scheduler.ErrBusy) {
		status, kind = http.StatusServiceUnavailable, "server_error"
	} else if errors.Is(err, errTooLarge) {
		status = http.StatusRequestEntityTooLarge
	}
	writeJSON(w, status, object{"error": object{"message": err.Error(), "type": kind}})
}
