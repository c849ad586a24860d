package otelllm

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/otelllm/internal/weight"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// RequestInfo describes a request as it arrives. A zero field is unknown.
type RequestInfo struct {
	// ID names the request in traces and explanations. If empty, one is made up.
	ID string
	// PromptTokens may be given later, with [Request.Update].
	PromptTokens int
	MaxTokens    int
	// Operation is "chat", "embeddings" or the like. The default is
	// "text_completion".
	Operation string
	// Adapter is the LoRA adapter.
	Adapter string
	// N is the number of sequences asked for, if more than one. An engine that
	// runs them as separate requests gives it to [Engine.StartParent].
	N int
	// Parent makes this request one of the parent's sequences.
	Parent *Parent
	// PriorTokens is what the request has put out already, as on the engine that
	// did a disaggregated prefill. That engine has counted them, the prompt and
	// the time to the first token, so this one does not.
	PriorTokens int
	// Provisional is for middleware, which starts a request without knowing if its
	// handler will. If the handler does, on the same engine and with the returned
	// context, it takes this request over. Until the handler reports on it, the
	// request counts as running.
	Provisional bool
}

// StartRequest records a request's arrival. Its span continues the trace in ctx,
// and is in the returned context. The caller must call [Request.End].
func (e *Engine) StartRequest(ctx context.Context, info RequestInfo, opts ...CallOption) (context.Context, *Request) {
	if e == nil {
		return ctx, nil
	}
	if r := FromContext(ctx); r != nil && r.engine == e && info.Parent == nil && !info.Provisional && r.lock() {
		taken := r.takeOver(&info)
		e.unlock()
		if taken {
			return ctx, r
		}
	}
	r := new(Request)
	if !e.start(ctx, r, &info, opts) {
		return ctx, nil
	}
	return &r.ctx, r
}

// FromContext returns the request that ctx was returned with, or nil.
func FromContext(ctx context.Context) *Request {
	if ctx == nil {
		return nil
	}
	r, _ := ctx.Value(requestKey{}).(*Request)
	return r
}

type requestKey struct{}

// requestContext lives in its Request, which saves context.WithValue's allocation.
type requestContext struct {
	context.Context
	request *Request
}

func (c *requestContext) Value(key any) any {
	if key == (requestKey{}) {
		return c.request
	}
	return c.Context.Value(key)
}

var (
	serverSpan   = trace.WithSpanKind(trace.SpanKindServer)
	internalSpan = trace.WithSpanKind(trace.SpanKindInternal)
)

// start opens r, and reports whether the engine took it.
func (e *Engine) start(ctx context.Context, r *Request, info *RequestInfo, opts []CallOption) bool {
	if ctx == nil {
		ctx = context.Background()
	}
	arrived := e.time(opts)
	kind := serverSpan
	if p := info.Parent; p != nil && p.own.engine == e {
		r.parent, kind = p, internalSpan
		ctx = trace.ContextWithSpan(ctx, p.own.span)
	}
	ctx, r.span = e.tracer.Start(weight.Distrust(ctx), semconv.SpanRequest, trace.WithTimestamp(arrived), kind)
	r.init(ctx, e, arrived)
	if len(opts) > 0 {
		// A time from the past must not make the request look idle.
		r.seen = e.moment(e.clock())
	}

	e.mu.Lock()
	defer e.unlock()
	if e.closed {
		return false
	}
	e.tickIfDue(r.arrived)
	if len(e.requests) >= e.maxOpen {
		e.drop(dropOpenRequests)
		return false
	}
	r.describe(info)
	if r.rec.ID == "" {
		e.unnamed++
		r.rec.ID = "request-" + strconv.Itoa(e.unnamed)
	}
	r.index = len(e.requests)
	e.requests = append(e.requests, r)
	if r.parentOf != nil {
		return true
	}
	if info.Parent != nil && r.parent == nil {
		e.misuse(misuseOtherEngine)
	}
	r.before = e.history.totalsAt(r.arrived)
	if r.parent != nil {
		r.parent.adopt(r)
	} else {
		r.tell(spans.Started)
	}
	if r.provisional = info.Provisional; r.provisional {
		r.move(spans.InFlight, spans.StateRunning, r.arrived)
	}
	return true
}

func (r *Request) init(ctx context.Context, e *Engine, arrived time.Time) {
	r.engine = e
	r.ctx = requestContext{Context: ctx, request: r}
	r.arrived = e.moment(arrived)
	r.changed, r.seen = r.arrived, r.arrived
	r.ledger = ledger{mark: r.arrived, idle: spans.PartFrontend, phase: spans.PartPrefill, spent: &r.rec.Budget}
	r.worstGap = -1
	r.rec.Engine, r.rec.Arrived, r.rec.Export = e.info, arrived, exportOf(r.span)
	r.sampled = r.rec.Exported
	r.rec.Operation, r.rec.N = "text_completion", 1
	r.rec.Steps = r.firstRange[:0]
}

// describe takes what info knows.
func (r *Request) describe(info *RequestInfo) {
	e, rec := r.engine, &r.rec
	rec.ID = cmp.Or(bounded.Text(info.ID), rec.ID)
	rec.Operation = cmp.Or(bounded.Text(info.Operation), rec.Operation)
	rec.Adapter = cmp.Or(bounded.Text(info.Adapter), rec.Adapter)
	rec.N = cmp.Or(e.count(info.N), rec.N)
	if e.count(info.PromptTokens) > 0 {
		rec.PromptTokens = spans.Known(info.PromptTokens)
	}
	if e.count(info.MaxTokens) > 0 {
		rec.MaxTokens = spans.Known(info.MaxTokens)
	}
	if rec.PriorTokens = e.count(info.PriorTokens); rec.PriorTokens > 0 {
		r.ledger.phase = spans.PartDecode
	}
}

// takeOver gives a provisional request to the handler that has started it again.
func (r *Request) takeOver(info *RequestInfo) bool {
	if !r.provisional || r.counted.prompt || r.tokens+r.rec.PriorTokens > 0 || !r.rec.FirstToken.IsZero() {
		return false
	}
	r.provisional = false
	// The state changes first, since watchers count it under the old adapter.
	r.move(spans.TakenOver, spans.StateArrived, r.changed)
	r.describe(info)
	return true
}
