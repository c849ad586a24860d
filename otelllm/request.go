package otelllm

import (
	"cmp"
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/export"
	"github.com/otelllm/otelllm-go/otelllm/internal/prefix"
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
	// Index is a sequence's place among its parent's, from 0. Where processes share
	// the sequences, the one that has the first counts the request.
	Index int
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
	// These are all that a step reads of most members, and share a cache line.
	engine *Engine
	row    row
	// isRunning is read without the lock. While it is true, scheduling the request admits nobody.
	isRunning atomic.Bool
	inStreak  bool
	state     state

	// The rest, but for the parts, may be needed after the request's end: by a scheduler that
	// goes on with it, by the ledger of causes, and by its context.

	// work is what the next step would do for it: prefill, recompute or decode.
	work spans.Part
	// lookupCounted is true once its lookup in the prefix cache is in a tally.
	lookupCounted bool
	// admittedBy is the number of the step that admitted it first, or 0.
	admittedBy int64
	// computed is the tokens of the prefill or recompute that is under way, and recovered
	// those that it found in the prefix cache again after an eviction.
	computed, recovered int

	// parts is nil once the request has ended and its record is packed.
	*parts
	packed []byte
	// These stand in for the record of one that finished, under [WithBriefStats].
	outcome     Outcome
	lastContext int

	self   cause.Suspect
	causes cause.Account
	span   export.Root
	ctx    requestContext
}

// parts is the bulk of a request. Those of one that has ended are used again.
type parts struct {
	// rec is written as things happen, but for what [Request.complete] and the end add.
	rec spans.Request
	// changed is when the state last changed, and heard when there was other news.
	arrived, changed, heard moment
	budget                  budget
	estimate                cause.Estimate

	// provisional is true while only middleware has reported on the request, ranAlone once
	// it is known to have run outside any step, and unnamed if its id was made up.
	provisional, ranAlone, unnamed bool
	// What has gone into a tally can no longer change, and does not go in twice.
	promptCounted, sourcesCounted bool
	// uncounted is true after an output of unknown size.
	uncounted bool
	// These describe the gap since the last output: whether the request was evicted in
	// it, and whether reports were lost, so that its length is unknown.
	evicted, interrupted bool
	lastOutput           moment
	firstTokenSent       time.Time

	// pieces is the fingerprint until it is looked up, and found is what the index had for it.
	fingerprinted bool
	pieces        Fingerprint
	found         prefix.Result

	// readmittedBy and linkedBy are the numbers of the last steps that admitted the request,
	// and that considered a link to its span.
	readmittedBy, linkedBy int64
	postponed              postponedEnd
	// announced is true once the watchers have heard of the outcome, ahead of the end.
	announced bool
	// parent is set on a sequence, and asParent on the request that a Parent wraps.
	parent, asParent *Parent

	// These are the roster's.
	seat           int
	countsAsWork   bool
	previous, next *Request
	mark           streakMark
}

// StartRequest records a request's arrival. Its span continues the trace in ctx,
// and is in the returned context. The caller must call [Request.End].
func (e *Engine) StartRequest(ctx context.Context, info RequestInfo, opts ...CallOption) (context.Context, *Request) {
	if e == nil {
		return ctx, nil
	}
	if info.Parent == nil && !info.Provisional {
		if r := e.takeOver(ctx, &info, nil); r != nil {
			return ctx, r
		}
	}
	r := e.start(ctx, &info, nil, opts)
	if r == nil {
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

// A requestContext holds a request and its span. It lives in the Request, which saves the
// allocations of context.WithValue and trace.ContextWithSpan.
type requestContext struct {
	context.Context
	request *Request
}

// onlyASpan has a value for just one key: the private one under which a context holds its span.
var onlyASpan = trace.ContextWithSpanContext(context.Background(), trace.SpanContext{})

func (c *requestContext) Value(key any) any {
	switch {
	case key == (requestKey{}):
		return c.request
	case onlyASpan.Value(key) != nil:
		return c.request.span.Span
	}
	return c.Context.Value(key)
}

// start opens a request, which may be a parent's own. It returns nil if the engine takes none.
func (e *Engine) start(ctx context.Context, info *RequestInfo, asParent *Parent, opts []CallOption) *Request {
	if ctx == nil {
		ctx = context.Background()
	}
	on := e.time(opts)
	at := e.moment(on)
	r := &Request{engine: e, work: spans.PartPrefill, parts: spareParts.Get().(*parts)}
	r.rec.Engine, r.rec.Arrived, r.rec.InCallersTrace = e.info, on, trace.SpanContextFromContext(ctx).IsValid()
	r.arrived, r.changed, r.heard, r.budget.reached = at, at, at, at
	if len(opts) > 0 {
		// A time from the past must not make the request look idle.
		r.hear(e.now())
	}
	var parentSpan *export.Root
	if p := info.Parent; p != nil && p.own.engine == e {
		r.parent, parentSpan = p, &p.own.span
	}
	r.ctx.request = r
	r.ctx.Context, r.rec.Export = r.span.Start(ctx, e.tracer, on, parentSpan)

	if !e.lock() {
		return nil
	}
	defer e.unlock()
	e.tickIfDue(at)
	if len(e.roster.open) >= e.maxOpen {
		e.drop(dropOpenRequests)
		return nil
	}
	r.causes.Open(e.ledger, &r.self, at)
	r.describe(info)
	if r.self.ID == "" {
		e.roster.unnamed++
		r.self.ID, r.unnamed = "request-"+strconv.Itoa(e.roster.unnamed), true
	}
	r.estimate.Alone = e.roster.work == 0
	e.roster.add(r)
	switch {
	case asParent != nil:
		asParent.wrap(r)
		return r
	case r.parent != nil:
		r.parent.adopt(r, info.Index)
	case !info.StandIn:
		e.progress.Started++
	}
	if info.Parent != nil && parentSpan == nil {
		e.misuse(misuseOtherEngine)
	}
	if info.Provisional {
		r.provisional = true
		e.progress.Provisional++
		r.enterServer()
		r.become(inFlight, at)
	}
	return r
}

// describe takes what info knows.
func (r *Request) describe(info *RequestInfo) {
	e, rec := r.engine, &r.rec
	setText(&r.self.ID, info.ID)
	setText(&r.self.Tenant, info.Tenant)
	setText(&rec.Operation, info.Operation)
	setText(&rec.Adapter, info.Adapter)
	setText(&rec.Session, info.Session)
	rec.N = cmp.Or(e.count(info.N), rec.N, 1)
	if e.count(info.MaxTokens) > 0 {
		rec.MaxTokens = spans.Known(info.MaxTokens)
	}
	r.estimate.BodyBytes = cmp.Or(e.count(info.BodyBytes), r.estimate.BodyBytes)
	r.setFingerprint(info.Fingerprint)
	r.setPrompt(info.PromptTokens)
	rec.PriorTokens = e.count(info.PriorTokens)
	if rec.PriorTokens > 0 {
		r.work = spans.PartDecode
	}
}

// setText takes a text from outside, unless it is empty.
func setText(field *string, text string) {
	if text != "" {
		*field = bounded.Text(text)
	}
}

// takeOver gives the provisional request in ctx, if any, to the handler that has started it
// again. If that has started a parent, the request is not counted beside the sequences, and
// its handle can only end the parent, and give it stages and aliases.
func (e *Engine) takeOver(ctx context.Context, info *RequestInfo, asParent *Parent) *Request {
	r := FromContext(ctx)
	if r == nil || r.engine != e || !r.lockBefore(queued) {
		return nil
	}
	defer e.unlock()
	rec := &r.rec
	hadTokens := r.promptCounted || rec.OutputTokens.Value+rec.PriorTokens > 0 || !rec.FirstToken.IsZero()
	if !r.provisional || hadTokens || asParent != nil && rec.Role == spans.Sequence {
		return nil
	}
	r.provisional = false
	e.progress.TakenOver++
	// What middleware guessed of the request's wait gives way to what the handler says.
	r.causes.Restart()
	// The state changes first, since the roster counts it under the old adapter.
	r.become(arrived, r.arrived)
	middlewareID := r.self.ID
	r.describe(info)
	if !r.unnamed {
		r.alias(middlewareID)
	}
	if asParent != nil {
		asParent.announced = true
		asParent.wrap(r)
	}
	return r
}
