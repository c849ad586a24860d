package otelllm

import (
	"cmp"
	"context"
	"strconv"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/otelllm/internal/budget"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/export"
	"github.com/otelllm/otelllm-go/otelllm/internal/interval"
	"github.com/otelllm/otelllm-go/otelllm/internal/lifecycle"
	"github.com/otelllm/otelllm-go/otelllm/internal/membership"
	"github.com/otelllm/otelllm-go/otelllm/internal/output"
	"github.com/otelllm/otelllm-go/otelllm/internal/timeline"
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
	// StandIn is for a request that is shown in the queue of an engine that has not taken
	// it, and will end by [Request.Withdraw]. It is not counted as started.
	StandIn bool
	// Tenant says whose request it is. It becomes a label, so it must not be a
	// secret. A sequence has its parent's by default.
	Tenant string
	// BodyBytes is the size of the request as it was sent. It stands in for the
	// prompt's where that is not known, when a gap is blamed without steps.
	BodyBytes int
	// Session is the conversation that the request is a turn of. Without one, the
	// caller's trace is the session. A sequence has its parent's by default.
	Session string
	// Fingerprint gives a miss in the prefix cache its reason. See [FingerprintTokens].
	Fingerprint Fingerprint
}

// A Request is the handle of one request. It is safe from any goroutine, and a
// nil one does nothing.
type Request struct {
	// These are all that a step reads of most members. They are apart from the rest so
	// that a whole batch's fit in the processor's fastest cache.
	engine *Engine
	seat   uint32
	// running is read without the lock. While it is true, scheduling the request admits nobody.
	running  atomic.Bool
	inStreak bool
	*parts
}

type parts struct {
	// Each of these parts owns its state, and writes its own fields of the record.
	about    about
	life     lifecycle.Life
	times    timeline.Timeline
	budget   budget.Book
	outputs  output.Log
	steps    membership.History
	causes   cause.Account
	estimate cause.Estimate
	stages   interval.List
	span     export.Root

	// provisional is true while only middleware has reported on the request, and
	// ranAlone once it is known to have run outside any step.
	provisional, ranAlone bool
	// countsAsWork is the roster's.
	countsAsWork bool
	links        listLinks
	postponed    *postponedEnd
	// record is borrowed from the outcome until the span is made.
	record *spans.Request
	// parent is set on a sequence, and asParent on the request that a Parent wraps.
	parent, asParent *Parent
	ctx              requestContext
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
	r := &Request{parts: new(parts)}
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

// start opens r, and reports whether the engine took it.
func (e *Engine) start(ctx context.Context, r *Request, info *RequestInfo, opts []CallOption) bool {
	if ctx == nil {
		ctx = context.Background()
	}
	on := e.time(opts)
	arrived := e.moment(on)
	r.engine = e
	var parentSpan *export.Root
	if p := info.Parent; p != nil && p.own.engine == e {
		r.parent, parentSpan = p, &p.own.span
	}
	r.about.inCallersTrace = trace.SpanContextFromContext(ctx).IsValid()
	r.ctx = requestContext{Context: r.span.Start(ctx, e.tracer, on, parentSpan), request: r}
	r.life.State, r.life.Changed, r.life.Heard = lifecycle.Arrived, arrived, arrived
	r.times.ArrivedOn, r.times.Arrived = on, arrived
	r.budget.Reached, r.budget.Idle, r.steps.Work = arrived, spans.PartFrontend, spans.PartPrefill
	if len(opts) > 0 {
		// A time from the past must not make the request look idle.
		r.life.Hear(e.moment(e.clock()))
	}

	if !e.lock() {
		return false
	}
	defer e.unlock()
	e.tickIfDue(arrived)
	if e.roster.size() >= e.maxOpen {
		e.drop(dropOpenRequests, 1)
		return false
	}
	r.causes.Open(e.ledger, &r.about.Suspect, arrived)
	r.describe(info)
	if r.about.ID == "" {
		e.roster.unnamed++
		r.about.ID, r.about.unnamed = "request-"+strconv.Itoa(e.roster.unnamed), true
	}
	r.estimate.Alone = e.roster.work == 0
	e.roster.add(r)
	switch {
	case r.asParent != nil:
		r.apply(lifecycle.Branch, arrived)
		return true
	case r.parent != nil:
		r.parent.adopt(r)
	default:
		if info.Parent != nil {
			e.misuse(misuseOtherEngine)
		}
		if !info.StandIn {
			r.tell(spans.Started, nil)
		}
	}
	r.provisional = info.Provisional
	if r.provisional {
		r.enterServer()
		r.apply(lifecycle.StartProvisional, arrived)
	}
	return true
}

// describe takes what info knows.
func (r *Request) describe(info *RequestInfo) {
	e, a := r.engine, &r.about
	a.ID = cmp.Or(bounded.Text(info.ID), a.ID)
	a.operation = cmp.Or(bounded.Text(info.Operation), a.operation)
	a.adapter = cmp.Or(bounded.Text(info.Adapter), a.adapter)
	a.Tenant = cmp.Or(bounded.Text(info.Tenant), a.Tenant)
	a.n = cmp.Or(e.count(info.N), a.n, 1)
	a.maxTokens = cmp.Or(e.count(info.MaxTokens), a.maxTokens)
	a.bodyBytes = cmp.Or(e.count(info.BodyBytes), a.bodyBytes)
	r.describePrompt(info.Session, info.Fingerprint)
	if e.count(info.PromptTokens) > 0 {
		r.outputs.SetPrompt(spans.Known(info.PromptTokens))
	}
	r.outputs.Prior = e.count(info.PriorTokens)
	if r.outputs.Prior > 0 {
		r.steps.Work = spans.PartDecode
	}
}

// takeOver gives a provisional request to the handler that has started it again.
func (r *Request) takeOver(info *RequestInfo) bool {
	if !r.provisional || !r.life.Allows(lifecycle.TakeOver) || !r.outputs.Blank() || r.times.Passed(timeline.FirstToken) {
		return false
	}
	r.provisional = false
	// What middleware guessed of the request's wait gives way to what the handler says.
	r.causes.Restart()
	// The state changes first, since watchers count it under the old adapter.
	r.apply(lifecycle.TakeOver, r.times.Arrived)
	middlewareID := r.about.ID
	r.describe(info)
	if !r.about.unnamed {
		r.alias(middlewareID)
	}
	return true
}

// lockBefore takes the engine's lock unless the request has reached a state. The caller
// then unlocks it.
func (r *Request) lockBefore(state lifecycle.State) bool {
	if r == nil {
		return false
	}
	r.engine.mu.Lock()
	if r.life.State >= state {
		r.engine.unlock()
		return false
	}
	r.leaveStreak()
	return true
}

// lock is for the reports that need a request with no outcome, which is no parent.
func (r *Request) lock() bool { return r.lockBefore(lifecycle.Parent) }

// latest is the last moment that the request is known to have reached.
func (r *Request) latest() moment {
	if r.inStreak {
		return max(r.engine.streak.end(), r.life.Changed)
	}
	return max(r.budget.Reached, r.life.Changed)
}

// apply makes a call that the request's state allows, and tells all who count states.
func (r *Request) apply(call lifecycle.Call, at moment) {
	r.leaveStreak()
	roster, from := &r.engine.roster, r.life.State
	r.life.Apply(call, at)
	to := r.life.State
	roster.change(r, from, to)
	roster.recount(r, at)
	r.showProgress()
	if from == lifecycle.Running || to == lifecycle.Running {
		r.running.Store(to == lifecycle.Running)
	}
	if change, told := call.Change(); told {
		r.tellProgress(spans.Progress{Change: change, From: from.Public(), To: to.Public(), At: r.times.Time(at)})
	}
}
