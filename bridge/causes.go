package bridge

import (
	"cmp"

	"github.com/otelllm/otelllm-go/spans"
)

// causeSeries is the quantities that say why requests took their time, and whose
// doing that was.
type causeSeries struct {
	// whole and toFirstToken are indexed by [spans.Cause.Index].
	whole, toFirstToken []instrument

	// These are by tenant.
	requests, promptTokens, outputTokens *family
	engineTime, suffered, caused         *family
}

func (s *causeSeries) name(t *table) {
	s.whole = preset(t.family("otelllm_request_cause_seconds_total"), spans.Causes()...)
	s.toFirstToken = preset(t.family("otelllm_first_token_cause_seconds_total"), spans.Causes()...)
	s.requests = t.family("otelllm_tenant_requests_total")
	s.promptTokens = t.family("otelllm_tenant_prompt_tokens_total")
	s.outputTokens = t.family("otelllm_tenant_output_tokens_total")
	s.engineTime = t.family("otelllm_tenant_engine_seconds_total")
	s.suffered = t.family("otelllm_tenant_delay_suffered_seconds_total")
	s.caused = t.family("otelllm_tenant_delay_caused_seconds_total")
}

// add counts a request that has ended, with weight w.
func (s *causeSeries) add(r *spans.Request, w float64) {
	suffered := 0.0
	for i := range r.Causes {
		delay := &r.Causes[i]
		index := delay.Cause.Index()
		took := float64(max(delay.Time, 0)) * w
		s.whole[index].add(took)
		s.toFirstToken[index].add(float64(max(delay.ToFirstToken, 0)) * w)
		if delay.Cause != spans.CauseOwn {
			suffered += took
		}
		// Without steps a culprit's record does not know what it cost, and its victims' do.
		if delay.ByTenant != "" && !r.DelayCaused.Known {
			s.tenant(delay.ByTenant)
			s.caused.with(delay.ByTenant).add(float64(max(cmp.Or(delay.ByTime, delay.Time), 0)) * w)
		}
	}
	if r.Tenant == "" {
		return
	}
	s.tenant(r.Tenant)
	s.requests.with(r.Tenant).add(w)
	if promptWasServed(r) {
		s.promptTokens.with(r.Tenant).add(float64(r.PromptTokens.Value) * w)
	}
	s.outputTokens.with(r.Tenant).add(float64(r.OutputTokens.Value) * w)
	s.engineTime.with(r.Tenant).add(float64(max(r.EngineTime, 0)) * w)
	s.suffered.with(r.Tenant).add(suffered)
	s.caused.with(r.Tenant).add(float64(max(r.DelayCaused.Value, 0)) * w)
}

// tenant makes all of a tenant's series at once. Otherwise, at the limit on label
// values, a tenant could have its name in one metric and count as others in the next.
func (s *causeSeries) tenant(name string) {
	if s.requests.existing(name) != nil {
		return
	}
	for _, f := range []*family{s.requests, s.promptTokens, s.outputTokens, s.engineTime, s.suffered, s.caused} {
		f.with(name)
	}
}
