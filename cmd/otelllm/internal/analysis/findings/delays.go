package findings

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// A delay hits a request from a floor and a share of its time. The hits are a finding
// if they took a share of all requests' time, or are enough to move the 99th percentile.
const (
	hitFloor              = 50 * time.Millisecond
	hitShare, gravelyHit  = 0.1, 0.25
	costlyShare           = 0.02
	tailShare, fewestHits = 0.01, 5
)

// A trouble is a cause with its reason.
type trouble struct {
	cause  spans.Cause
	reason spans.Reason
}

// A hit is a delay that a request noticed. Of its time, queued is in a queue that the cause built up.
type hit struct {
	spans.Delay
	request *spans.Request
	queued  time.Duration
	// backlog is true of a long wait behind ordinary requests' work.
	backlog bool
}

// delays finds the causes that cost much, by reason.
func delays(e *engine) {
	e.checkCauses()
	hits, roots, byOutsized := map[trouble][]hit{}, newRoots(e.Run), e.outsized()
	var buffer []hit
	for _, r := range e.All() {
		buffer = roots.reassign(r, buffer)
		for i := range buffer {
			if h := &buffer[i]; h.noticed() && h.keepAbnormal(byOutsized) {
				hits[trouble{h.Cause, h.Reason}] = append(hits[trouble{h.Cause, h.Reason}], *h)
			}
		}
	}
	allTime, allRequests := e.Stats.AllTime(), e.Stats.AllRequests()
	for t, all := range hits {
		f, grave := Finding{Kind: Kind(t.cause), Reason: string(t.reason)}, 0
		slices.SortStableFunc(all, func(a, b hit) int { return cmp.Compare(b.Time, a.Time) })
		for _, h := range all {
			f.hit(h.request, e.Weight(h.request), h.Time)
			if h.share() >= gravelyHit && e.Weight(h.request) > 0 {
				grave++
			}
		}
		inTail := grave >= fewestHits && f.Requests*float64(grave)/float64(len(all)) >= tailShare*allRequests
		if f.Lost > 0 && f.Lost.Seconds() >= costlyShare*allTime || inTail || t.cause == spans.CauseCacheMiss && e.missesMatter(f.Lost, len(all)) {
			f.Since, f.Summary = e.began(e.pointsOf(t, all)), e.describe(t, all)
			f.Remedy, f.trial = remedy(t, all)
			e.add(f)
		}
	}
}

func (e *engine) checkCauses() {
	stepped := slices.ContainsFunc(e.Requests, func(r *spans.Request) bool { return len(r.Steps) > 0 })
	for _, cause := range []spans.Cause{spans.CauseStall, spans.CauseSlowdown, spans.CauseSlots, spans.CauseKV, spans.CausePrefill, spans.CauseBatch, spans.CauseFrontend} {
		switch {
		case len(e.Requests) == 0:
			e.check(Kind(cause), "requests")
		case stepped || e.Stats.Spent.Causes[cause].Value > 0:
			e.check(Kind(cause), "")
		default:
			e.check(Kind(cause), "the engine's steps")
		}
	}
	if e.Stats.Fingerprinted.Value > 0 {
		e.check(Kind(spans.CauseCacheMiss), "")
	} else if e.Stats.SoughtTokens.Value > 0 {
		e.check(Kind(spans.CauseCacheMiss), "fingerprints of the prompts")
	}
}

func (h *hit) share() float64 { return h.Time.Seconds() / h.request.Duration().Seconds() }

// noticed counts every miss in the cache, since each is small beside a long reply.
func (h *hit) noticed() bool {
	return h.Cause != spans.CauseOwn && (h.Time >= hitFloor && h.share() >= hitShare || h.Time > 0 && h.Cause == spans.CauseCacheMiss)
}

// missesMatter judges misses by the time to the first token, since each is small beside a long reply.
func (e *engine) missesMatter(lost time.Duration, hits int) bool {
	return hits >= fewestHits && lost.Seconds() >= costlyShare*e.Stats.FirstToken.Mean().Seconds()*e.Stats.FirstToken.Count()
}

// culprit returns the request that a hit names, if the run has it.
func (e *engine) culprit(h *hit) *spans.Request {
	return e.Named(h.By, h.request.Arrived, analysis.End(h.request))
}

// outsized returns a test of whether a delay's culprit is unlike the engine's traffic: five
// times the median prompt or, if a sample lacks it, costing twice a slow first token.
func (e *engine) outsized() func(*hit) bool {
	prompt, firstToken := e.Stats.PromptSize.Quantile(0.5), e.Stats.FirstToken.Quantile(0.9)
	return func(h *hit) bool {
		if culprit := e.culprit(h); culprit != nil {
			return float64(culprit.PromptTokens.Value) >= 5*prompt
		}
		return cmp.Or(h.ByTime, h.Time) >= 2*firstToken
	}
}

// keepAbnormal leaves of a delay what a healthy engine would not have cost, and reports whether
// that is still a hit. Sharing steps is healthy, unless it broke the SLO, kept the request in
// the queue, or is owed to one outsized request.
func (h *hit) keepAbnormal(byOutsized func(*hit) bool) bool {
	r := h.request
	if h.Cause == spans.CauseUnknown {
		// The step under way is yet to be booked, and an earlier ingest saw the time before its restart.
		return !analysis.IsOpen(r) && (!r.Estimated || r.PriorTokens == 0)
	}
	main, _ := r.MainCause()
	queued, _ := r.QueueTime()
	switch isMain, owed := main.Cause == h.Cause, min(h.ByTime, h.Time); {
	case !h.Cause.Info().Sharing:
	case isMain && min(queued, h.ToFirstToken) > r.Duration()/3:
		h.backlog = !byOutsized(h)
	case isMain && r.Verdict.Result == spans.SLOMissed:
	case isMain && h.By != "" && h.ByTime == 0:
		return byOutsized(h) // The record does not say how much is owed to the one that it names.
	case owed.Seconds() >= gravelyHit*r.Duration().Seconds() && byOutsized(h):
		h.Time = owed
	default:
		return false
	}
	return h.noticed()
}

// remedy says what to do about a trouble, and how to replay that. The hits have the worst first.
func remedy(t trouble, hits []hit) (string, trial) {
	var all, backlog time.Duration
	for _, h := range hits {
		all += h.Time
		if h.backlog {
			backlog += h.Time
		}
	}
	switch setting := hits[0].request.SlotsSetting(); {
	case backlog > all/2:
		return "The engine got more than it could compute, so a queue built up. Add replicas, or send fewer or shorter prompts.", moreReplicas
	case t.cause == spans.CauseSlots && setting != "":
		return "Raise " + setting + " if the memory has room, or add replicas.", trial{}
	case t.cause == spans.CauseUnknown && hits[0].request.Server != "":
		return "From outside the server, its queue and a long prompt look alike. Check how many requests it runs at once, " +
			"or start vLLM or SGLang with otelllm run, which sees their steps.", trial{}
	default:
		return cmp.Or(t.reason.Info().Remedy, t.cause.Info().Remedy), trials[t]
	}
}

// pointsOf places a trouble in time by its steps or, failing those, by where its delays fell.
func (e *engine) pointsOf(t trouble, hits []hit) (points []point) {
	for _, step := range e.Steps {
		if excess := excessOf(step, t.cause); excess > 0 && (t.reason == "" || step.Reason == t.reason) {
			points = append(points, point{step.End().Add(-excess), excess.Seconds()})
		}
	}
	if len(points) > 0 && !e.StepsThinned() && e.Stats.Sampling.MissingSteps == 0 {
		return points
	}
	points = nil
	for _, h := range hits {
		culprit := e.culprit(&h)
		for _, piece := range analysis.Pieces(h.request, h.Delay) {
			if culprit != nil && culprit.Arrived.After(piece.Start) {
				piece.Start = culprit.Arrived
			}
			points = append(points, point{piece.Start, piece.Time.Seconds()})
		}
	}
	return points
}

// describe words a trouble with its evidence. The hits have the worst first.
func (e *engine) describe(t trouble, hits []hit) string {
	var all, queued float64
	var by, byTenant, where, victims analysis.Totals[string]
	for _, h := range hits {
		seconds := h.Time.Seconds()
		all, queued = all+seconds, queued+h.queued.Seconds()
		owed := min(h.ByTime, h.Time).Seconds()
		by.Add(h.By, owed)
		byTenant.Add(h.ByTenant, owed)
		where.Add(h.Where, seconds)
		victims.Add(h.request.Tenant, seconds)
	}
	var text human.Phrases
	text.Add("Requests lost up to %v each to %v", hits[0].Time, Phrase(t.cause, t.reason))
	if t.cause == spans.CauseCacheMiss {
		text = append(text, e.describeMisses(hits)...)
	}
	stack, _ := where.Top()
	id, _ := by.Top()
	tenant, _ := byTenant.Top()
	text.If(stack != "", ", in %v", stack)
	if id != "" && by[id].Value >= all/2 {
		text.Add("; %v of it is owed to request %v", human.Percent(by[id].Value/all), id)
		if culprit := e.Named(id, e.Start, e.End); culprit != nil && culprit.PromptTokens.Known {
			text.Add(", with %v", human.Of(culprit.PromptTokens.Value, "prompt token"))
		}
		text.If(tenant != "" && byTenant[tenant].Value >= by[id].Value, ", of tenant %v", tenant)
	} else if tenant != "" && byTenant[tenant].Value >= all/2 && (len(victims) > 1 || victims[tenant].Value == 0) {
		text.Add("; %v of it is owed to tenant %v", human.Percent(byTenant[tenant].Value/all), tenant)
	}
	worst := hits[0].request
	text.If(queued >= all/10, "; %v of it is the queue that this built up", human.Percent(queued/all))
	text.If(worst.CausesEstimated && !worst.DelayCaused.Known && !worst.Cache.Estimated, " (estimated)")
	return text.Join("") + "."
}

// describeMisses says whose doing most of some misses are, or where most prompts differ.
func (e *engine) describeMisses(hits []hit) (text human.Phrases) {
	var pushers, senders, places analysis.Totals[string]
	var all, estimated float64
	for _, h := range hits {
		if c := &h.request.Cache; c.Reason == h.Reason {
			tokens := e.Weight(h.request) * float64(c.MissedTokens.Value)
			all += tokens
			pushers.Add(h.ByTenant, tokens)
			senders.Add(h.request.Tenant, tokens)
			places.Add(c.Place(), tokens)
			if c.Estimated {
				estimated += tokens
			}
		}
	}
	changed := hits[0].Reason == spans.ReasonChanged
	place, placeShare := places.Top()
	sender, senderShare := senders.Top()
	pusher, pusherShare := pushers.Top()
	text.If(changed && placeShare >= 0.25, "%v", place)
	text.If(estimated > all/2, " (estimated)")
	text.Add("; %v were computed again", human.Of(all, "token"))
	text.If(changed && sender != "" && senderShare >= 0.5, ", %v of them for tenant %v", human.Percent(senderShare), sender)
	text.If(pusher != "" && pusherShare >= 0.5, ", pushed out most by tenant %v", pusher)
	return text
}

// Phrase words a cause with its reason, so that it can follow "went to".
func Phrase(cause spans.Cause, reason spans.Reason) string {
	if reason == "" {
		return human.Text(cause.Info().Phrase)
	}
	return human.Sprintf("%v: %v", cause.Info().Phrase, reason.Info().Phrase)
}
