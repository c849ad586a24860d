package otelllm

import (
	"cmp"
	"context"
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/spans"
)

// A Parent holds together the sequences of a request with n > 1. Each sequence
// is a [Request] of its own, started with [RequestInfo.Parent]. A nil Parent
// does nothing.
type Parent struct {
	// own holds the parent's span, stages and outcome.
	own            *Request
	started, ended int
	family         *family
	// sealed is true once no more sequences will start.
	sealed bool
	// announced is true if the parent was counted as started while it was a
	// provisional request. That count goes to its first sequence.
	announced bool
}

// StartParent records the arrival of a request for info.N sequences. It ends by
// itself when that many have ended, or all that started if there were more.
// Engines that share the sequences each start a parent, with an earlier one's as
// info.Parent, so that the request counts once.
func (e *Engine) StartParent(ctx context.Context, info RequestInfo, opts ...CallOption) (context.Context, *Parent) {
	if e == nil {
		return ctx, nil
	}
	p := &Parent{family: new(family)}
	if info.Parent != nil {
		p.family = info.Parent.family
	}
	info.Parent = nil
	if e.takeOver(ctx, &info, p) != nil {
		return ctx, p
	}
	if e.start(ctx, &info, p, opts) == nil {
		return ctx, nil
	}
	return trace.ContextWithSpan(p.own.ctx.Context, p.own.span.Span), p
}

// wrap makes a request the parent's own. The prompt is its sequences'.
func (p *Parent) wrap(r *Request) {
	p.own, r.asParent = r, p
	r.rec.Role, r.rec.PromptTokens, r.pieces = spans.Parent, spans.Optional[int]{}, nil
	r.become(branched, r.changed)
}

// End says that no more sequences will start. The parent ends when those that
// did have ended.
func (p *Parent) End(opts ...CallOption) {
	if p != nil {
		p.own.End(opts...)
	}
}

// announce counts a start, unless the parent has one to pass on.
func (p *Parent) announce() {
	if !p.announced {
		p.own.engine.progress.Started++
	}
	p.announced = false
}

func (p *Parent) adopt(r *Request, index int) {
	own := p.own
	own.unpack()
	r.self.Tenant = cmp.Or(r.self.Tenant, own.self.Tenant)
	r.rec.Role, r.rec.ParentID, r.rec.InCallersTrace = spans.Sequence, own.self.ID, own.rec.InCallersTrace
	r.rec.Session = cmp.Or(r.rec.Session, own.rec.Session)
	p.announce()
	if own.state != branched {
		r.parent = nil
		return
	}
	p.started++
	own.rec.N = max(own.rec.N, p.started)
	p.family.start(own.rec.N, index)
}

func (p *Parent) sequenceEnded(rec *spans.Request, at moment) {
	if p == nil {
		return
	}
	own := p.own
	p.ended++
	own.changed = max(own.changed, at)
	p.worsen(rec.Outcome, rec.ErrorType)
	if rec.Exported && own.canKeep() {
		own.rec.Exported = true
	}
	if p.family.end(rec) || p.sealed {
		p.endIfEmpty(at)
	}
}

// worsen keeps the first outcome that is not a finish.
func (p *Parent) worsen(outcome Outcome, errorType string) {
	if rec := &p.own.rec; rec.Outcome == "" || rec.Outcome.Success() {
		rec.Outcome, rec.ErrorType = outcome, errorType
	}
}

// seal says that no more sequences will start. If none has, the parent ends as
// an ordinary request, so that its ending is counted.
func (p *Parent) seal(outcome Outcome, errorType string, at moment) {
	p.sealed = true
	if p.started > 0 {
		p.endIfEmpty(at)
		return
	}
	own := p.own
	own.asParent, own.rec.Role = nil, spans.Whole
	own.become(arrived, own.changed)
	p.announce()
	own.endAs(outcome, errorType, at)
}

// abandon gives up on a parent that waits for sequences to start.
func (p *Parent) abandon(at moment) {
	if p.ended == p.started {
		p.worsen(spans.Abandoned, "")
		p.seal(spans.Abandoned, "", at)
	}
}

func (p *Parent) endIfEmpty(at moment) {
	if own := p.own; p.ended == p.started {
		own.rec.N, own.rec.LongestSequence = p.family.claim(own.rec.Outcome)
		own.rec.Finished = own.time(max(at, own.latest()))
		own.complete(&own.rec)
		own.end(at)
	}
}

// A family sums up a request's sequences over all the engines that run them, each
// under a [Parent] of its own. Its lock is taken last, under any of theirs.
type family struct {
	mu             sync.Mutex
	n, open, ended int
	// longest is the most tokens that one sequence put out.
	longest                   spans.Optional[int]
	hasFirst, failed, claimed bool
}

func (f *family) start(n, index int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.n, f.open, f.claimed = max(f.n, n), f.open+1, false
	f.hasFirst = f.hasFirst || index <= 0
}

// end reports whether as many have ended as were asked for.
func (f *family) end(rec *spans.Request) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open--
	f.ended++
	f.failed = f.failed || !rec.Outcome.Success()
	if tokens, known := rec.OutputTokens.Get(); known {
		f.longest = spans.Known(max(tokens, f.longest.Value))
	}
	return f.ended >= f.n
}

// claim gives the longest sequence to the first parent that ends after them all, which
// so counts the request. One that has finished cannot speak for a failure elsewhere.
func (f *family) claim(outcome Outcome) (n int, longest spans.Optional[int]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open > 0 || f.claimed || !f.hasFirst || f.failed && outcome.Success() {
		return f.n, longest
	}
	f.claimed = true
	return f.n, f.longest
}
