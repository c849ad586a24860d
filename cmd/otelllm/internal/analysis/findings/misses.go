package findings

import (
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// This file has what the rule for delays needs for a miss in the prefix cache.

// missesMatter judges misses by the time to the first token, since each is small beside a long reply.
func (e *engine) missesMatter(lost time.Duration, hits int) bool {
	return hits >= fewestHits && lost.Seconds() >= costlyShare*e.Stats.FirstToken.Mean().Seconds()*e.Stats.FirstToken.Count()
}

// missPoints spreads the engine's time that each miss took over its request's prefill.
func missPoints(run *analysis.Run) map[trouble][]point {
	points := map[trouble][]point{}
	if run.Stats.Spent.Causes[spans.CauseCacheMiss].Value == 0 {
		return points
	}
	for _, r := range run.Requests {
		miss := r.DelayOf(spans.CauseCacheMiss)
		took, known := r.PrefillTime()
		chunks, t := min(r.PrefillChunks, 64), trouble{miss.Cause, miss.Reason}
		for i := 0; known && miss.Time > 0 && i < chunks; i++ {
			middle := r.Scheduled.Add(took * time.Duration(2*i+1) / time.Duration(2*chunks))
			points[t] = append(points[t], point{middle, r.Weight * miss.Time.Seconds() / float64(chunks)})
		}
	}
	return points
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
