package findings

import (
	"cmp"
	"fmt"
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
func delays(report *Report, run *analysis.Run) {
	checkedCauses(report, run)
	hits, roots := map[trouble][]hit{}, newRoots(run)
	byOutsized := outsizedIn(run)
	var allTime, allRequests float64
	var buffer []hit
	for _, r := range run.All() {
		allTime += run.Weight(r) * r.Duration().Seconds()
		allRequests += run.Weight(r)
		buffer = roots.reassign(r, buffer)
		for _, h := range buffer {
			h.keepAbnormal(byOutsized(h))
			if h.Time >= hitFloor && h.share() >= hitShare || h.Time > 0 && h.Cause == spans.CauseCacheMiss {
				hits[trouble{h.Cause, h.Reason}] = append(hits[trouble{h.Cause, h.Reason}], h)
			}
		}
	}
	for t, all := range hits {
		f, grave := Finding{Kind: Kind(t.cause), Reason: string(t.reason)}, 0
		slices.SortStableFunc(all, func(a, b hit) int { return cmp.Compare(b.Time, a.Time) })
		for _, h := range all {
			f.Lost += time.Duration(run.Weight(h.request) * float64(h.Time))
			f.Requests += run.Weight(h.request)
			f.Examples = append(f.Examples, h.request)
			if h.share() >= gravelyHit && run.Weight(h.request) > 0 {
				grave++
			}
		}
		inTail := grave >= fewestHits && f.Requests*float64(grave)/float64(len(all)) >= tailShare*allRequests
		if f.Lost > 0 && f.Lost.Seconds() >= costlyShare*allTime || inTail || t.cause == spans.CauseCacheMiss && missesMatter(run, f.Lost, len(all)) {
			f.Since, f.Summary = began(run, pointsOf(run, t, all)), describe(run, t, all)
			f.Remedy, f.trial = remedy(t, all)
			report.add(run, f)
		}
	}
}

func checkedCauses(report *Report, run *analysis.Run) {
	stepped := slices.ContainsFunc(run.Requests, func(r *spans.Request) bool { return len(r.Steps) > 0 })
	for _, cause := range []spans.Cause{spans.CauseStall, spans.CauseSlowdown, spans.CauseSlots, spans.CauseKV, spans.CausePrefill, spans.CauseBatch, spans.CauseFrontend} {
		switch {
		case len(run.Requests) == 0:
			report.cannotCheck(Kind(cause), "requests")
		case stepped || run.Stats.Spent.Causes[cause].Value > 0:
			report.checked(Kind(cause))
		default:
			report.cannotCheck(Kind(cause), "the engine's steps")
		}
	}
	if run.Stats.Fingerprinted.Value > 0 {
		report.checked(Kind(spans.CauseCacheMiss))
	} else if run.Stats.SoughtTokens.Value > 0 {
		report.cannotCheck(Kind(spans.CauseCacheMiss), "fingerprints of the prompts")
	}
}

func (h *hit) share() float64 { return h.Time.Seconds() / h.request.Duration().Seconds() }

// outsizedIn returns a test of whether a delay's culprit is unlike the engine's traffic: five
// times the median prompt or, if a sample lacks it, costing twice a slow first token.
func outsizedIn(run *analysis.Run) func(hit) bool {
	prompt, firstToken := run.Stats.PromptSize.Quantile(0.5), run.Stats.FirstToken.Quantile(0.9)
	return func(h hit) bool {
		if culprit := run.Named(h.By, h.request.Arrived, analysis.End(h.request)); culprit != nil {
			return float64(culprit.PromptTokens.Value) >= 5*prompt
		}
		return cmp.Or(h.ByTime, h.Time) >= 2*firstToken
	}
}

// keepAbnormal leaves of a delay what a healthy engine would not have cost. Sharing steps
// is healthy, unless it broke the SLO, kept the request in the queue, or is owed to one
// outsized request.
func (h *hit) keepAbnormal(byOutsized bool) {
	r := h.request
	main, _ := r.MainCause()
	queued, _ := r.QueueTime()
	switch owed := min(h.ByTime, h.Time); {
	case h.Cause == spans.CauseOwn:
		h.Time = 0
	case h.Cause == spans.CauseUnknown && analysis.IsOpen(r):
		h.Time = 0 // The step under way is yet to be booked.
	case h.Cause == spans.CauseUnknown && r.Estimated && r.PriorTokens > 0:
		h.Time = 0 // An earlier ingest saw that time.
	case !h.Cause.Info().Sharing:
	case main.Cause == h.Cause && min(queued, h.ToFirstToken) > r.Duration()/3:
		h.backlog = !byOutsized
	case main.Cause == h.Cause && r.Verdict.Result == spans.SLOMissed:
	case byOutsized && main.Cause == h.Cause && h.By != "" && h.ByTime == 0:
		// The record does not say how much is owed to the one that it names.
	case byOutsized && owed.Seconds() >= gravelyHit*r.Duration().Seconds():
		h.Time = owed
	default:
		h.Time = 0
	}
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
func pointsOf(run *analysis.Run, t trouble, hits []hit) (points []point) {
	for _, step := range run.Steps {
		if excess := excessOf(step, t.cause); excess > 0 && (t.reason == "" || step.Reason == t.reason) {
			points = append(points, point{step.End().Add(-excess), excess.Seconds()})
		}
	}
	if len(points) > 0 && run.Stats.Sampling.MissingSteps == 0 {
		return points
	}
	points = nil
	for _, h := range hits {
		culprit := run.Named(h.By, h.request.Arrived, analysis.End(h.request))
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
func describe(run *analysis.Run, t trouble, hits []hit) string {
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
	text := fmt.Sprintf("Requests lost up to %s each to %s", human.Duration(hits[0].Time), Phrase(t.cause, t.reason))
	if t.cause == spans.CauseCacheMiss {
		text += describeMisses(run, hits)
	}
	if stack, _ := where.Top(); stack != "" {
		text += ", in " + human.Text(stack)
	}
	id, _ := by.Top()
	tenant, _ := byTenant.Top()
	if id != "" && by[id].Value >= all/2 {
		text += fmt.Sprintf("; %s of it is owed to request %s", human.Percent(by[id].Value/all), human.Text(id))
		if culprit := run.Named(id, run.Start, run.End); culprit != nil && culprit.PromptTokens.Known {
			text += ", with " + human.Of(culprit.PromptTokens.Value, "prompt token")
		}
		if tenant != "" && byTenant[tenant].Value >= by[id].Value {
			text += ", of tenant " + human.Text(tenant)
		}
	} else if tenant != "" && byTenant[tenant].Value >= all/2 && (len(victims) > 1 || victims[tenant].Value == 0) {
		text += fmt.Sprintf("; %s of it is owed to tenant %s", human.Percent(byTenant[tenant].Value/all), human.Text(tenant))
	}
	if queued >= all/10 {
		text += fmt.Sprintf("; %s of it is the queue that this built up", human.Percent(queued/all))
	}
	if worst := hits[0].request; worst.CausesEstimated && !worst.DelayCaused.Known && !worst.Cache.Estimated {
		text += " (estimated)"
	}
	return text + "."
}

// Phrase words a cause with its reason, so that it can follow "went to".
func Phrase(cause spans.Cause, reason spans.Reason) string {
	if reason == "" {
		return human.Text(cause.Info().Phrase)
	}
	return human.Text(cause.Info().Phrase) + ": " + human.Text(reason.Info().Phrase)
}
