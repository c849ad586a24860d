package otelllm

import (
	"cmp"
	"math"
	"slices"

	"github.com/otelllm/otelllm-go/spans"
)

// sweep lets go of the steps and the requests that the engine has forgotten.
// Silence alone does not show that: they may be hung, paused or starved.
func (e *Engine) sweep(now moment) {
	if now-e.roster.progressed > sweepInterval {
		e.steps.spares = nil // their calls still point to ended requests
	}
	for s := e.steps.oldest(); s != nil && s.rec.Number < e.steps.lastEnded && now-s.start > e.idleLimit; s = e.steps.oldest() {
		e.forgetOldestStep()
	}
	atHand := e.roster.running() + e.roster.waiting()
	for _, r := range e.roster.open {
		if e.leftBehind(r, now) {
			// The next news of the request makes it count as work again.
			e.roster.countAsWork(r, false, now)
			atHand--
		}
	}
	still, underWay := now-e.roster.lastNews(), e.steps.underWay()
	// An engine that has long stood still with work at hand is hung or paused.
	standsStill := still > e.idleLimit/2 && (atHand > 0 || underWay != nil && underWay.hadWork)
	idle := still > e.idleLimit
	// A span ends at the last news of its request. The idle time after that would
	// swamp the time budget of all the others.
	e.abandon(math.MinInt64, func(r *Request) bool { return e.forgot(r, now, standsStill, idle) })
}

// leftBehind reports whether a silent request is no sign of a hang, although it waits or
// runs: a request that came after its last news has finished, or its client has gone. A
// leaked request with neither sign cannot be told from one in a hang between two steps.
func (e *Engine) leftBehind(r *Request, now moment) bool {
	if !r.isWork() || now-r.latest() < sweepInterval {
		return false
	}
	return r.latest() < e.roster.lastServedArrival || r.ctx.Err() != nil && e.steps.underWay() == nil
}

// awaitedFactor times the idle limit is how long a provisional request may be silent
// while its client still waits for it.
const awaitedFactor = 24

func (e *Engine) forgot(r *Request, now moment, standsStill, idle bool) bool {
	silence, clientLeft := now-max(r.heard, r.latest()), r.ctx.Err() != nil
	switch {
	case r.provisional && r.ctx.Done() != nil && !clientLeft:
		// Middleware hears nothing of an unstreamed reply until it is whole.
		return silence/awaitedFactor > e.idleLimit
	case r.provisional || r.state == decided:
		return silence > e.idleLimit
	case clientLeft && e.overran(r):
		return true
	case standsStill:
		// The silence starts anew, since the first step after a hang need not hold every request.
		r.hear(now)
		return false
	case clientLeft || len(e.roster.open) >= e.maxOpen:
		// At the limit, requests that may have leaked must not keep new ones out.
		return silence > e.idleLimit
	}
	// An idle engine starves nobody.
	waits := public[r.state] == spans.StateWaiting || r.causes.Reason() != ""
	return silence > e.idleLimit && (!waits || idle && !r.causes.WaitsOutside())
}

// overran reports whether a request has decoded far past its limit, as one seems to that has
// left the batch unannounced. [Step.DecodeRest] would never let it fall silent.
func (e *Engine) overran(r *Request) bool {
	limit := cmp.Or(r.rec.MaxTokens.Value, e.info.MaxModelLen)
	r.leaveStreak()
	return limit > 0 && r.rec.Outputs/2 > limit
}

// abandon ends the open requests that are due, at a moment or at their last news if that
// is later. They go in the order of their arrivals, and a parent when its sequences have gone.
func (e *Engine) abandon(at moment, due func(*Request) bool) {
	requests := slices.DeleteFunc(slices.Clone(e.roster.open), func(r *Request) bool { return !due(r) })
	slices.SortStableFunc(requests, func(a, b *Request) int { return cmp.Compare(a.arrived, b.arrived) })
	for _, r := range requests {
		if r.asParent == nil {
			r.endAs(spans.Abandoned, "", at)
		}
	}
	for _, r := range requests {
		if r.state == branched {
			r.asParent.abandon(at)
		}
	}
}
