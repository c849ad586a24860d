package llmhttp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/text/heavy"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/llmwire"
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
	return o.handler(next, func(string) model { return model{engine: engine, only: true} }, func(model, string) {})
}

// HandlerByModel is the function [HandlerByModel], with these options.
func (o Options) HandlerByModel(next http.Handler, newEngine func(model string) *otelllm.Engine) http.Handler {
	m := &models{
		newEngine: newEngine, labels: map[string]model{}, onTrial: map[string]bool{},
		asked: heavy.New[string](maxServedModels), answered: heavy.New[string](maxServedModels),
	}
	return o.handler(next, m.forName, m.served)
}

func (o Options) handler(next http.Handler, modelFor func(string) model, served func(model, string)) *handler {
	if o.Slots == nil {
		o.Slots = func() int { return 0 }
	}
	session := http.CanonicalHeaderKey(cmp.Or(o.SessionHeader, "X-Session-ID"))
	return &handler{
		next: next, modelFor: modelFor, served: served, slots: slots{total: o.Slots},
		tenants: nameHeader{o.TenantHeader, credentialHeader.MatchString(o.TenantHeader)},
		// If the word "session" were a sign of a credential, nobody could look a session up.
		sessions: nameHeader{session, credentialHeader.MatchString(strings.ReplaceAll(session, "Session", ""))},
	}
}

type handler struct {
	next              http.Handler
	modelFor          func(name string) model
	served            func(got model, named string)
	tenants, sessions nameHeader
	slots             slots
	server            cause.Server
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api := llmwire.Match(r)
	if api == nil {
		h.next.ServeHTTP(w, r)
		return
	}
	began := time.Now()
	asked := api.ReadRequest(r)
	defer asked.Free()
	r = r.WithContext(r.Context()) // a copy, since a handler may not change the request
	r.Body = asked.Body
	if asked.Intent == llmwire.Unrelated {
		h.next.ServeHTTP(w, r)
		return
	}

	x := &exchange{handler: h, model: h.modelFor(asked.Model), client: w, asked: asked, unwritten: -1, info: otelllm.RequestInfo{
		ID:          r.Header.Get(requestIDHeader),
		Operation:   api.Operation,
		MaxTokens:   asked.MaxTokens,
		N:           max(asked.N, 1),
		Tenant:      h.tenants.of(r),
		Session:     h.sessions.of(r),
		BodyBytes:   asked.Size,
		Provisional: true,
	}}
	x.ctx, x.arrived = callersTrace(r), x.engine.Now().Add(-time.Since(began))
	if asked.Problem != "" {
		x.engine.Dropped("request_"+string(asked.Problem), 1)
	}
	if asked.Intent == llmwire.Inference {
		x.start()
	}

	// The panic is not recovered: it is how a handler breaks off a reply, and
	// net/http must see it.
	x.panicked = true
	defer x.end()
	h.next.ServeHTTP(x.watch(), r.WithContext(x.ctx))
	x.panicked = false
}

// callersTrace returns r's context with the span to continue: that of an outer
// middleware, such as otelhttp, or else the one in the headers.
func callersTrace(r *http.Request) context.Context {
	if trace.SpanContextFromContext(r.Context()).IsValid() {
		return r.Context()
	}
	return propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
}

// maxName is the length in bytes of the longest name that is recorded as sent.
const maxName = 128

// credentialValue has HTTP's schemes, the prefixes of well-known API keys, and that
// of a JSON Web Token.
var credentialValue = regexp.MustCompile(`^((?i:bearer|basic) |sk-|sk_|gsk_|hf_|eyJ)`)

// credentialHeader matches the names of headers whose values must never be recorded.
var credentialHeader = regexp.MustCompile(
	`(?i)authoriz|authentic|auth$|cookie|key|token|secret|passw|credential|session|signature|jwt|assertion|bearer|oidc-data`)

// A nameHeader finds a request's tenant or session.
type nameHeader struct {
	name         string
	isCredential bool
}

// of returns the name in r, or "" if it has none.
func (h nameHeader) of(r *http.Request) string {
	value := r.Header.Get(h.name)
	if strings.EqualFold(h.name, "Host") { // net/http keeps it apart
		value = r.Host
	}
	unfit := func(r rune) bool { return r == unicode.ReplacementChar || !unicode.IsPrint(r) }
	if h.isCredential && value != "" || len(value) > maxName || strings.ContainsFunc(value, unfit) || credentialValue.MatchString(value) {
		// Unsalted, so that replicas agree and an operator can tell whose key it is.
		sum := sha256.Sum256([]byte(value))
		return fmt.Sprintf("sha256:%x", sum[:6])
	}
	return value
}
