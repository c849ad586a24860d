package otelllm

import (
	"cmp"
	"context"

	"github.com/otelllm/otelllm-go/otelllm/internal/lifecycle"
	"github.com/otelllm/otelllm-go/otelllm/internal/timeline"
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
	// longest is what it has claimed from the family, at its end.
	longest spans.Optional[int]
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
	info.Parent, info.PromptTokens = nil, 0
	if r := FromContext(ctx); r != nil && r.engine == e && p.takeOver(r, &info) {
		return ctx, p
	}
	p.own = &Request{parts: &parts{asParent: p}}
	if !e.start(ctx, p.own, &info, opts) {
		return ctx, nil
	}
	return p.own.ctx.Context, p
}

// takeOver makes a provisional request the parent, so that it is not counted
// beside the sequences. Its handle can then only end the parent, and give it
// stages and aliases.
func (p *Parent) takeOver(r *Request, info *RequestInfo) bool {
	if !r.lock() {
		return false
	}
	defer r.engine.unlock()
	if r.about.isSequence() || !r.takeOver(info) {
		return false
	}
	p.own, p.announced, r.asParent = r, true, p
	r.outputs.SetPrompt(spans.Optional[int]{})
	r.apply(lifecycle.Branch, r.life.Changed)
	return true
}

// End says that no more sequences will start. The parent ends when those that
// did have ended.
func (p *Parent) End(opts ...CallOption) {
	if p != nil {
		p.own.End(opts...)
	}
}

// open is false once the parent has ended, or has become an ordinary request.
func (p *Parent) open() bool { return p.own.life.State == lifecycle.Parent }

// announce counts a start, unless the parent has one to pass on.
func (p *Parent) announce(r *Request) {
	if !p.announced {
		r.tell(spans.Started, nil)
	}
	p.announced = false
}

func (p *Parent) adopt(r *Request) {
	parent := &p.own.about
	r.about.more().parentID = parent.ID
	r.about.Tenant = cmp.Or(r.about.Tenant, parent.Tenant)
	r.about.inCallersTrace = parent.inCallersTrace
	r.about.rare.session = cmp.Or(r.about.rare.session, parent.seldom().session)
	p.announce(r)
	if !p.open() {
		r.parent = nil
		return
	}
	p.started++
	parent.n = max(parent.n, p.started)
	p.family.start(parent.n)
}

func (p *Parent) sequenceEnded(r *Request, rec *spans.Request, at moment) {
	if p == nil {
		return
	}
	own := p.own
	p.ended++
	own.life.Changed = max(own.life.Changed, at)
	p.worsen(rec.Outcome, rec.ErrorType)
	complete := p.family.end(rec)
	if r.span.Exported && own.span.CanKeep() {
		own.span.Keep()
	}
	if complete || p.sealed {
		p.endIfEmpty(at)
	}
}

// worsen keeps the first outcome that is not a finish.
func (p *Parent) worsen(outcome Outcome, errorType string) {
	if life := &p.own.life; life.Outcome == "" || life.Outcome.Success() {
		life.Outcome, life.ErrorType = outcome, errorType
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
	own.asParent = nil
	own.apply(lifecycle.Unbranch, own.life.Changed)
	p.announce(own)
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
	if own := p.own; p.ended == p.started && p.open() {
		own.about.n, p.longest = p.family.claim(own.life.Outcome)
		own.times.Set(timeline.Finished, max(at, own.latest()))
		own.end(at)
	}
}
