package llmhttp

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/llmwire"
)

// Handler reports the inference requests that next serves to engine.
func Handler(next http.Handler, engine *otelllm.Engine) http.Handler {
	return &handler{next: next, engines: oneEngine{engine}}
}

// HandlerByModel is [Handler] for a server with several models. It calls
// newEngine once for each model that requests name, when the first arrives.
//
// Clients choose those names, so their number is bounded: 64 that the server has
// answered to, and 16 more that it has not. Further names share the model
// "other", until the server answers to them. A request that names no model goes
// to the one that the server has answered as, if there is just one, and
// otherwise to "unknown".
func HandlerByModel(next http.Handler, newEngine func(model string) *otelllm.Engine) http.Handler {
	return &handler{next: next, engines: newModels(newEngine)}
}

type handler struct {
	next    http.Handler
	engines engines
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api := llmwire.Match(r)
	if api == nil {
		h.next.ServeHTTP(w, r)
		return
	}
	began := time.Now()
	body, asked, problem := readRequest(r.Body)
	engine := h.engines.forModel(asked.Model)
	arrived := engine.Now().Add(-time.Since(began))
	if problem != "" {
		engine.Dropped("request_"+string(problem), 1)
	}
	x := startExchange(callersTrace(r), engine, api, arrived, otelllm.RequestInfo{
		ID:          r.Header.Get("X-Request-Id"),
		Operation:   api.Operation,
		MaxTokens:   asked.MaxTokens,
		N:           asked.N,
		Provisional: true,
	})
	r = r.WithContext(x.ctx)
	r.Body = body

	// The panic is not recovered: it is how a handler breaks off a reply, and
	// net/http must see it.
	panicked := true
	defer func() {
		if model, ok := x.end(panicked); ok {
			h.engines.served(cmp.Or(model, asked.Model))
		}
	}()
	h.next.ServeHTTP(x.watch(w), r)
	panicked = false
}

// callersTrace returns r's context with the span to continue: that of an outer
// middleware, such as otelhttp, or else the one in the headers.
func callersTrace(r *http.Request) context.Context {
	if trace.SpanContextFromContext(r.Context()).IsValid() {
		return r.Context()
	}
	return propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
}
