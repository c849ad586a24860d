package findings

import (
	"fmt"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// This file has what the rule for delays needs for a miss in the prefix cache.

// missesMatter judges misses by the time to the first token, since each is small beside a long reply.
func missesMatter(run *analysis.Run, lost time.Duration, hits int) bool {
	return hits >= fewestHits && lost.Seconds() >= costlyShare*run.Stats.FirstToken.Mean().Seconds()*run.Stats.FirstToken.Count()
}

// missPoints spreads the engine's time that a miss took over the request's prefill.
func missPoints(r *spans.Request, miss spans.Delay) (points []point) {
	took, known := r.PrefillTime()
	chunks := min(r.PrefillChunks, 64)
	for i := 0; known && i < chunks; i++ {
		middle := r.Scheduled.Add(took * time.Duration(2*i+1) / time.Duration(2*chunks))
		points = append(points, point{middle, r.Weight * miss.Time.Seconds() / float64(chunks)})
	}
	return points
}

// describeMisses says whose doing most of some misses are, or where most prompts differ.
func describeMisses(run *analysis.Run, hits []hit) (text string) {
	var pushers, senders, places analysis.Totals[string]
	var all, estimated float64
	for _, h := range hits {
		if c := &h.request.Cache; c.Reason == h.Reason {
			tokens := run.Weight(h.request) * float64(c.MissedTokens.Value)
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
	if place, share := places.Top(); changed && share >= 0.25 {
		text += human.Text(place)
	}
	if estimated > all/2 {
		text += " (estimated)"
	}
	text += fmt.Sprintf("; %s were computed again", human.Of(all, "token"))
	if tenant, share := senders.Top(); changed && tenant != "" && share >= 0.5 {
		text += fmt.Sprintf(", %s of them for tenant %s", human.Percent(share), human.Text(tenant))
	}
	if tenant, share := pushers.Top(); tenant != "" && share >= 0.5 {
		text += ", pushed out most by tenant " + human.Text(tenant)
	}
	return text
}
