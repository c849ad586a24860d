package llmhttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

const (
	chatPath = "/v1/chat/completions"
	question = `{"model":"m","stream":true}`
	token    = `{"choices":[{"delta":{"content":"a"}}]}`
	toolCall = `{"choices":[{"delta":{"tool_calls":[{}]}}]}`
	stop     = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`
)

// A rig makes engines, and keeps all that they report.
type rig struct {
	t      *testing.T
	traces *tracetest.SpanRecorder

	mu       sync.Mutex
	requests []*spans.Request // without parents
	parents  []*spans.Request
	faults   []string
	engines  []*otelllm.Engine
}

func newRig(t *testing.T) *rig { return &rig{t: t, traces: tracetest.NewSpanRecorder()} }

func (r *rig) engine(model string) *otelllm.Engine {
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.traces))
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: model}, otelllm.WithSinks(r), otelllm.WithTracerProvider(provider))
	r.t.Cleanup(engine.Close)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.engines = append(r.engines, engine)
	return engine
}

func (r *rig) Request(request *spans.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if request.Role == spans.Parent {
		r.parents = append(r.parents, request.Clone())
	} else {
		r.requests = append(r.requests, request.Clone())
	}
}

func (r *rig) running() (n int) {
	r.mu.Lock()
	engines := r.engines
	r.mu.Unlock()
	for _, engine := range engines {
		n += engine.Status().Running
	}
	return n
}

func (r *rig) Fault(f spans.Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = append(r.faults, f.Reason)
}

func (*rig) Step(*spans.Step)                        {}
func (*rig) Progress(*spans.Engine, *spans.Progress) {}
func (*rig) Status(*spans.Engine, spans.Status)      {}

// summary describes each ended request as "outcome prompt/cached/output xchunks",
// with ? for what is unknown and ~ for an estimate, and then lists the faults.
func (r *rig) summary() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	show := func(n spans.Optional[int]) string {
		if !n.Known {
			return "?"
		}
		return fmt.Sprint(n.Value)
	}
	var parts []string
	for _, q := range r.requests {
		s := fmt.Sprintf("%s %s/%s/%s x%d", q.Outcome, show(q.PromptTokens), show(q.CachedTokens), show(q.OutputTokens), q.Outputs)
		if q.ErrorType != "" {
			s += " " + q.ErrorType
		}
		if q.Estimated {
			s += " ~"
		}
		parts = append(parts, s)
	}
	return strings.Join(append(parts, r.faults...), ", ")
}

func (r *rig) want(summary string) {
	r.t.Helper()
	if got := r.summary(); got != summary {
		r.t.Errorf("got  %s\nwant %s", got, summary)
	}
	if n := r.running(); n != 0 {
		r.t.Errorf("%d requests are still running", n)
	}
}

func post(ctx context.Context, h http.Handler, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, path, strings.NewReader(body)))
	return w
}

// stream returns a handler that plays a script: a string is an event to send, a
// duration a pause, and a func() is called.
func stream(script ...any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, step := range script {
			switch step := step.(type) {
			case string:
				fmt.Fprintf(w, "data: %s\n\n", step)
			case time.Duration:
				time.Sleep(step)
			case func():
				step()
			}
		}
	}
}

// answer returns a handler that writes one body, after the header's name and
// value pairs.
func answer(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}
