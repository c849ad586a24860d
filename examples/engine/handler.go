package main

import (
	"errors"
	"hash/crc32"
	"hash/fnv"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/otelllm/otelllm-go/examples/internal/openai"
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

// complete serves one request. The lines that use req are its instrumentation;
// the rest of it is in the scheduler's step.go.
func (s *server) complete(w http.ResponseWriter, r *http.Request) {
	arrived := time.Now()
	call, err := openai.ReadCall(w, r)

	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	info := otelllm.RequestInfo{ID: call.ID, Operation: call.Operation(), MaxTokens: call.Limit(), Session: r.Header.Get("X-Session-ID")}
	ctx, req := s.engine.StartRequest(ctx, info, otelllm.At(arrived))
	defer req.End() // an abort, if the client has left
	if err != nil {
		req.Reject("bad_request")
		openai.Refuse(w, err)
		return
	}

	stage := req.StartStage(semconv.StageTokenize)
	seq, prompt := tokenize(call, s.config.BlockTokens)
	stage.End()
	req.Update(otelllm.Facts{PromptTokens: seq.PromptTokens, Fingerprint: otelllm.FingerprintTokens(prompt, "")})

	// With room for every token, so that a slow client cannot stall the scheduler.
	tokens := make(chan struct{}, seq.OutputTokens)
	seq.Request, seq.OnToken = req, func(int) { tokens <- struct{}{} }
	if err := s.scheduler.Submit(seq); errors.Is(err, scheduler.ErrBusy) {
		openai.RefuseBusy(w)
		return
	} else if err != nil {
		openai.Refuse(w, err)
		return
	}
	defer seq.Cancel()

	out := openai.NewReply(w, call, s.config.Model.Name, seq.PromptTokens)
	for i := range seq.OutputTokens {
		select {
		case <-ctx.Done():
			return
		case <-tokens:
			out.Add([]byte(" " + speech[i%len(speech)]))
		}
	}
	out.Finish(string(seq.Ending), req.Stats().ForClient())
}

// speech is all that the model ever says.
var speech = strings.Fields("This model is simulated: its words mean nothing, but a real scheduler decides when each one comes.")

// tokenize takes each word of the prompt as a token. The model says its piece
// once or, if the call has a limit, repeats it up to that limit.
func tokenize(c *openai.Call, blockTokens int) (seq *scheduler.Sequence, prompt []uint32) {
	seq = &scheduler.Sequence{OutputTokens: len(speech), Ending: otelllm.Stop}
	if limit := c.Limit(); limit > 0 {
		seq.OutputTokens, seq.Ending = limit, otelllm.Length
	}
	hash := fnv.New64a()
	for token := range strings.FieldsSeq(c.Text()) {
		prompt = append(prompt, crc32.ChecksumIEEE([]byte(token)))
		hash.Write([]byte(token + " "))
		seq.PromptTokens++
		if seq.PromptTokens%blockTokens == 0 {
			seq.BlockHashes = append(seq.BlockHashes, hash.Sum64())
		}
	}
	return seq, prompt
}
