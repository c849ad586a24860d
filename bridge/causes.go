package bridge

import (
	"cmp"

	"github.com/otelllm/otelllm-go/spans"
)

// causes counts why a request that has ended took its time, and whose doing that was.
func (e *engine) causes(r *spans.Request, w float64) {
	suffered := 0.0
	for i := range r.Causes {
		delay := &r.Causes[i]
		index, took := delay.Cause.Index(), float64(max(delay.Time, 0))*w
		whole, toFirst := e.of(causeTime[index]), e.of(causeTimeToFirst[index])
		if delay.Reason != "" {
			reason := e.in(byReason).admit(labels{causeTime[index].label, string(delay.Reason)}, took)
			whole, toFirst = reason.of(reasonTime), reason.of(reasonTimeToFirst)
		}
		whole.add(took)
		toFirst.add(float64(max(delay.ToFirstToken, 0)) * w)
		if delay.Cause != spans.CauseOwn {
			suffered += took
		}
		// Without steps a culprit's record does not know what it cost, and its victims' do.
		if delay.ByTenant != "" && !r.DelayCaused.Known {
			e.in(byTenant).admit(labels{delay.ByTenant}, w).of(tenantDelayCaused).add(float64(max(cmp.Or(delay.ByTime, delay.Time), 0)) * w)
		}
	}
	missed := float64(max(r.Cache.MissedTokens.Value, 0)) * w
	fingerprinted := r.Cache.MissedTokens.Known && r.PromptServed()
	if fingerprinted {
		for _, q := range missedTokens {
			e.of(q).add(0)
		}
		countKnown(e, missedTokens, r.Cache.Reason, missed)
	}
	if r.Tenant == "" {
		return
	}
	tenant := e.in(byTenant).admit(labels{r.Tenant}, usage(r, w))
	tenant.of(tenantRequests).add(w)
	addTokens(tenant.of(tenantPrompt), tenant.of(tenantOutput), r, w)
	if r.CachedTokens.Known && r.PromptTokens.Known && r.PromptServed() {
		tenant.of(tenantCached).add(float64(max(r.CachedTokens.Value, 0)) * w)
	}
	if fingerprinted {
		tenant.of(tenantMissed).add(missed)
	}
	if r.EngineTime > 0 || r.DelayCaused.Known {
		tenant.of(tenantEngineTime).add(float64(max(r.EngineTime, 0)) * w)
	}
	tenant.of(tenantDelaySuffered).add(suffered)
	tenant.of(tenantDelayCaused).add(float64(max(r.DelayCaused.Value, 0)) * w)
}
