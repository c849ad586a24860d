package llmhttp

import (
	"context"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/llmwire"
	"github.com/otelllm/otelllm-go/otelllm/internal/prefix"
)

// Handler reports the inference requests that next serves to engine.
func Handler(next http.Handler, engine *otelllm.Engine) http.Handler {
	return Options{}.Handler(next, engine)
}

// HandlerByModel is [Handler] for a server with several models. It calls
// newEngine once for each model that requests name, when the first arrives.
//
// Clients choose those names, so their number is bounded. There is room for 16 names
// on trial, and for those that the server answers most often. Further names share
// the model "other". A request that names no model goes to the one that the server
// has answered as, if there is just one, and otherwise to "unknown".
func HandlerByModel(next http.Handler, newEngine func(model string) *otelllm.Engine) http.Handler {
	return Options{}.HandlerByModel(next, newEngine)
}

// Options are what the middleware can be told besides its engines. The zero
// value is that of [Handler] and [HandlerByModel].
type Options struct {
	// TenantHeader names the request header that gives the tenant. A value is
	// replaced by a hash if it, or the header's name, looks like a credential's,
	// or if it is too long or not printable.
	TenantHeader string
	// SessionHeader does the same for the session. The default is X-Session-ID.
	SessionHeader string
	// Slots returns how many sequences the server runs at once, or 0 while that is
	// unknown. Requests beyond that many count as waiting, in their order of
	// arrival. It is called for every write, and must not block.
	Slots func() int
}

// Handler is the function [Handler], with these options.
func (o Options) Handler(next http.Handler, engine *otelllm.Engine) http.Handler {
	return o.handler(next, &models{only: engine})
}

// HandlerByModel is the function [HandlerByModel], with these options.
func (o Options) HandlerByModel(next http.Handler, newEngine func(model string) *otelllm.Engine) http.Handler {
	return o.handler(next, newModels(newEngine))
}

func (o Options) handler(next http.Handler, models *models) *handler {
	return &handler{
		next: next, models: models, slots: newSlots(o.Slots),
		tenants: newNameHeader(o.TenantHeader), sessions: newSessionHeader(o.SessionHeader),
	}
}

// pieceBytes is the memory of a piece of a fingerprint.
const pieceBytes = 40

type handler struct {
	next              http.Handler
	models            *models
	tenants, sessions nameHeader
	slots             *slots
	server            cause.Server
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api := llmwire.Match(r)
	if api == nil {
		h.next.ServeHTTP(w, r)
		return
	}
	began := time.Now()
	var fingerprint otelllm.Fingerprint
	asked, body := api.ReadRequest(r, func(part, salt string, text []byte) {
		fingerprint = fingerprint.AppendText(part, salt, text)
	})
	defer body.Free()
	switch {
	case len(fingerprint) >= prefix.MaxPieces:
		fingerprint = nil // one that was cut off would be scaled to the wrong number of tokens
	case !body.Keep(cap(fingerprint) * pieceBytes):
		fingerprint, asked.Problem = nil, llmwire.NoMemory
	}
	serve := func(ctx context.Context, w http.ResponseWriter) {
		r = r.WithContext(ctx)
		r.Body = body
		h.next.ServeHTTP(w, r)
	}
	if asked.Intent == llmwire.Unrelated {
		serve(r.Context(), w)
		return
	}

	engine, model := h.models.forModel(asked.Model)
	if asked.Problem != "" {
		engine.Dropped("request_"+string(asked.Problem), 1)
	}
	x := &exchange{
		handler: h, ctx: callersTrace(r), engine: engine, model: model, api: api, single: asked.Single, fingerprint: fingerprint, unwritten: -1,
		named: r.Header.Get(requestIDHeader) != "", arrived: engine.Now().Add(-time.Since(began)),
		info: otelllm.RequestInfo{
			ID:          r.Header.Get(requestIDHeader),
			Operation:   api.Operation,
			MaxTokens:   asked.MaxTokens,
			N:           max(asked.N, 1),
			Tenant:      h.tenants.of(r),
			Session:     h.sessions.of(r),
			BodyBytes:   asked.Size,
			Provisional: true,
		},
	}
	if asked.Intent == llmwire.Inference {
		x.start()
	}

	// The panic is not recovered: it is how a handler breaks off a reply, and
	// net/http must see it.
	panicked := true
	defer func() {
		named, served := x.end(panicked)
		if served {
			h.models.served(x.model, named)
		}
	}()
	serve(x.ctx, x.watch(w))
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
