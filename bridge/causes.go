package bridge

import (
	"cmp"

	"github.com/otelllm/otelllm-go/spans"
)

// causeSeries is the quantities that say why requests took their time, and whose
// doing that was.
type causeSeries struct {
	// whole and toFirstToken are indexed by [spans.Cause.Index], and have no reason. The
	// series with one are made as they are needed.
	whole, toFirstToken                 []instrument
	wholeByReason, toFirstTokenByReason *family

	missed *family

	// These are by tenant.
	tenantCached, tenantMissed           *family
	requests, promptTokens, outputTokens *family
	engineTime, suffered, caused         *family
}

func (s *causeSeries) name(t *table) {
	s.wholeByReason = t.family("otelllm_request_cause_seconds_total")
	s.wholeByReason.ours = 1
	s.toFirstTokenByReason = s.wholeByReason.follower("otelllm_first_token_cause_seconds_total")
	s.whole, s.toFirstToken = preset(s.wholeByReason, allCauses...), preset(s.toFirstTokenByReason, allCauses...)
	s.wholeByReason.closed, s.wholeByReason.presets = false, len(allCauses)
	s.missed = t.family("otelllm_cache_missed_tokens_total")
	s.missed.closed = true
	s.requests = t.family("otelllm_tenant_requests_total")
	s.promptTokens = s.requests.follower("otelllm_tenant_prompt_tokens_total")
	s.outputTokens = s.requests.follower("otelllm_tenant_output_tokens_total")
	s.tenantCached = s.requests.follower("otelllm_tenant_cached_tokens_total")
	s.tenantMissed = s.requests.follower("otelllm_tenant_missed_tokens_total")
	s.engineTime = s.requests.follower("otelllm_tenant_engine_seconds_total")
	s.suffered = s.requests.follower("otelllm_tenant_delay_suffered_seconds_total")
	s.caused = s.requests.follower("otelllm_tenant_delay_caused_seconds_total")
}

var (
	allCauses   = spans.Causes()
	missReasons = []spans.Reason{spans.ReasonEvicted, spans.ReasonChanged, spans.ReasonOtherReplica}
)

// of returns a delay's series.
func (s *causeSeries) of(delay *spans.Delay, w float64) (whole, toFirstToken instrument) {
	index := delay.Cause.Index()
	if delay.Reason == "" {
		return s.whole[index], s.toFirstToken[index]
	}
	m := s.wholeByReason.admit(&labelValues{string(allCauses[index]), string(delay.Reason)}, w*max(delay.Time, 0).Seconds())
	return m.instrument, s.toFirstTokenByReason.lookup(&m.values)
}

// add counts a request that has ended, with weight w.
func (s *causeSeries) add(r *spans.Request, w float64) {
	suffered := 0.0
	for i := range r.Causes {
		delay := &r.Causes[i]
		whole, toFirstToken := s.of(delay, w)
		took := float64(max(delay.Time, 0)) * w
		whole.add(took)
		toFirstToken.add(float64(max(delay.ToFirstToken, 0)) * w)
		if delay.Cause != spans.CauseOwn {
			suffered += took
		}
		// Without steps a culprit's record does not know what it cost, and its victims' do.
		if delay.ByTenant != "" && !r.DelayCaused.Known {
			s.caused.with(s.requests.admit(&labelValues{delay.ByTenant}, w).values[0]).add(float64(max(cmp.Or(delay.ByTime, delay.Time), 0)) * w)
		}
	}
	missed := float64(max(r.Cache.MissedTokens.Value, 0)) * w
	fingerprinted := r.Cache.MissedTokens.Known && r.PromptServed()
	if fingerprinted {
		for _, reason := range missReasons {
			if series := s.missed.with(string(reason)); reason == r.Cache.Reason {
				series.add(missed)
			}
		}
	}
	if r.Tenant == "" {
		return
	}
	m := s.requests.admit(&labelValues{r.Tenant}, usage(r, w))
	m.add(w)
	tenant := m.values[0]
	addTokens(s.promptTokens, s.outputTokens, tenant, r, w)
	if r.CachedTokens.Known && r.PromptTokens.Known && r.PromptServed() {
		s.tenantCached.with(tenant).add(float64(max(r.CachedTokens.Value, 0)) * w)
	}
	if fingerprinted {
		s.tenantMissed.with(tenant).add(missed)
	}
	if r.EngineTime > 0 || r.DelayCaused.Known {
		s.engineTime.with(tenant).add(float64(max(r.EngineTime, 0)) * w)
	}
	s.suffered.with(tenant).add(suffered)
	s.caused.with(tenant).add(float64(max(r.DelayCaused.Value, 0)) * w)
}
