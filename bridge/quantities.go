package bridge

import (
	"fmt"

	"github.com/otelllm/otelllm-go/spans"
)

// A quantity is what a rule feeds. It has a name in each vocabulary that has one for it, so
// a rule is written once. The rules are in requests.go, causes.go, steps.go and live.go.
type quantity struct {
	names []string
	// index is its place in a row, and label the value of a label that has only a few, all ours.
	index int
	label string
	zero  zero
}

// A zero says whether a quantity is served before a rule has fed it.
type zero uint8

const (
	zeroUnknown zero = iota
	zeroKnown
	// zeroKnownInside is unknown behind a proxy.
	zeroKnownInside
)

// A dimension is the quantities that share their labels. So at the limit, a tenant does not
// have its name in one metric and count as others in the next.
type dimension struct {
	quantities []*quantity
	// ours is how many of the first labels are our own. Only the rest count towards the limit.
	ours int
}

var (
	byEngine, byGenAI, byTenant, byAdapter = new(dimension), new(dimension), new(dimension), new(dimension)
	byStage, byPhase, byOperator, byFault  = new(dimension), new(dimension), new(dimension), new(dimension)
	byReason, byPosition                   = &dimension{ours: 1}, &dimension{ours: 1}
)

func (d *dimension) add(names ...string) *quantity {
	d.quantities = append(d.quantities, &quantity{names: names, index: len(d.quantities)})
	return d.quantities[len(d.quantities)-1]
}

// plain adds a quantity with no label but the engine's.
func plain(z zero, names ...string) *quantity {
	q := byEngine.add(names...)
	q.zero = z
	return q
}

// labelled adds one with a value of a further label.
func labelled(z zero, name string, value any) *quantity {
	q := plain(z, name)
	q.label = fmt.Sprint(value)
	return q
}

// each adds one for each value.
func each[T comparable](z zero, name string, values ...T) map[T]*quantity {
	all := make(map[T]*quantity)
	for _, value := range values {
		all[value] = labelled(z, name, value)
	}
	return all
}

// inOrder is each, for values that have an index.
func inOrder[T any](name string, values []T) (all []*quantity) {
	for _, value := range values {
		all = append(all, labelled(zeroKnown, name, value))
	}
	return all
}

func parts() (all []spans.Part) {
	for part := range new(spans.Budget).All() {
		all = append(all, part)
	}
	return all
}

// The quantities of requests.
var (
	started         = plain(zeroKnown, "otelllm_requests_started_total")
	outcomes        = each(zeroKnown, "otelllm_requests_total", spans.Outcomes()...)
	vllmOutcomes    = each(zeroKnown, "vllm:request_success_total", spans.Stop, spans.Length, spans.Abort, spans.Error, repetition)
	corrupted       = plain(zeroUnknown, "vllm:corrupted_requests_total")
	preemptions     = plain(zeroKnownInside, "vllm:num_preemptions_total")
	preemptionsEach = plain(zeroKnownInside, "vllm:request_num_preemptions")

	ttft          = plain(zeroKnown, "vllm:time_to_first_token_seconds", "otelllm_time_to_first_token_seconds")
	interToken    = plain(zeroKnown, "vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds", "otelllm_inter_token_latency_seconds")
	worstGap      = plain(zeroKnown, "otelllm_worst_gap_seconds")
	queueTime     = plain(zeroKnown, "otelllm_queue_time_seconds")
	timePerToken  = plain(zeroKnown, "otelllm_time_per_output_token_seconds")
	endToEnd      = plain(zeroKnown, "otelllm_request_duration_seconds")
	vllmQueue     = plain(zeroKnown, "vllm:request_queue_time_seconds")
	vllmPrefill   = plain(zeroKnown, "vllm:request_prefill_time_seconds")
	vllmDecode    = plain(zeroKnown, "vllm:request_decode_time_seconds")
	vllmInference = plain(zeroKnown, "vllm:request_inference_time_seconds")
	vllmEndToEnd  = plain(zeroKnown, "vllm:e2e_request_latency_seconds")
	vllmPerToken  = plain(zeroKnown, "vllm:request_time_per_output_token_seconds")
	genAIDuration = byGenAI.add("gen_ai.server.request.duration")
	genAITTFT     = byGenAI.add("gen_ai.server.time_to_first_token")
	genAIPerToken = byGenAI.add("gen_ai.server.time_per_output_token")
	stageDuration = byStage.add("otelllm_stage_duration_seconds")
	budget        = inOrder("otelllm_request_time_seconds_total", parts())

	sloResults = each(zeroKnown, "otelllm_slo_requests_total", spans.SLOMet, spans.SLOMissed, spans.SLOFailed)
	sloMisses  = each(zeroKnown, "otelllm_slo_misses_total", spans.ObjectiveTTFT, spans.ObjectiveWorstGap, spans.ObjectiveTimePerToken, spans.ObjectiveEndToEnd)
	goodput    = plain(zeroKnown, "otelllm_goodput_tokens_total")

	promptSize      = plain(zeroKnown, "vllm:request_prompt_tokens")
	outputSize      = plain(zeroKnown, "vllm:request_generation_tokens")
	computedSize    = plain(zeroUnknown, "vllm:request_prefill_kv_computed_tokens")
	maxTokens       = plain(zeroKnown, "vllm:request_params_max_tokens")
	sequences       = plain(zeroKnown, "vllm:request_params_n")
	longestSequence = plain(zeroKnown, "vllm:request_max_num_generation_tokens")
	prefillChunks   = plain(zeroKnown, "otelllm_prefill_chunks")

	adapterRequests = byAdapter.add("otelllm_adapter_requests_total")
	adapterPrompt   = byAdapter.add("otelllm_adapter_prompt_tokens_total")
	adapterOutput   = byAdapter.add("otelllm_adapter_output_tokens_total")
	adapterTTFT     = byAdapter.add("otelllm_adapter_time_to_first_token_seconds")
	adapterDuration = byAdapter.add("otelllm_adapter_request_duration_seconds")
)

// The quantities that say why requests took their time, and whose doing that was.
var (
	causeTime           = inOrder("otelllm_request_cause_seconds_total", allCauses)
	causeTimeToFirst    = inOrder("otelllm_first_token_cause_seconds_total", allCauses)
	reasonTime          = byReason.add("otelllm_request_cause_seconds_total")
	reasonTimeToFirst   = byReason.add("otelllm_first_token_cause_seconds_total")
	missedTokens        = each(zeroUnknown, "otelllm_cache_missed_tokens_total", spans.ReasonEvicted, spans.ReasonChanged, spans.ReasonOtherReplica)
	tenantRequests      = byTenant.add("otelllm_tenant_requests_total")
	tenantPrompt        = byTenant.add("otelllm_tenant_prompt_tokens_total")
	tenantOutput        = byTenant.add("otelllm_tenant_output_tokens_total")
	tenantCached        = byTenant.add("otelllm_tenant_cached_tokens_total")
	tenantMissed        = byTenant.add("otelllm_tenant_missed_tokens_total")
	tenantEngineTime    = byTenant.add("otelllm_tenant_engine_seconds_total")
	tenantDelaySuffered = byTenant.add("otelllm_tenant_delay_suffered_seconds_total")
	tenantDelayCaused   = byTenant.add("otelllm_tenant_delay_caused_seconds_total")
)

// The quantities of tokens and caches.
var (
	promptTokens      = plain(zeroKnownInside, "vllm:prompt_tokens_total")
	outputTokens      = plain(zeroKnownInside, "vllm:generation_tokens_total")
	computedTokens    = labelled(zeroUnknown, "vllm:prompt_tokens_by_source_total", "local_compute")
	cachedTokens      = labelled(zeroUnknown, "vllm:prompt_tokens_by_source_total", "local_cache_hit")
	transferredTokens = labelled(zeroUnknown, "vllm:prompt_tokens_by_source_total", "external_kv_transfer")
	reusedTokens      = plain(zeroUnknown, "vllm:prompt_tokens_cached_total")
	wastedAbort       = labelled(zeroKnown, "otelllm_wasted_tokens_total", "abort")
	wastedRecompute   = labelled(zeroKnownInside, "otelllm_wasted_tokens_total", "recompute")
	wastedDrafts      = labelled(zeroKnownInside, "otelllm_wasted_tokens_total", "rejected_draft")

	prefixQueries     = plain(zeroKnownInside, "vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total")
	prefixHits        = plain(zeroKnownInside, "vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total")
	externalQueries   = plain(zeroUnknown, "vllm:external_prefix_cache_queries_total")
	externalHits      = plain(zeroUnknown, "vllm:external_prefix_cache_hits_total")
	multimodalQueries = plain(zeroUnknown, "vllm:mm_cache_queries_total")
	multimodalHits    = plain(zeroUnknown, "vllm:mm_cache_hits_total")

	drafts         = plain(zeroUnknown, "vllm:spec_decode_num_drafts_total")
	draftTokens    = plain(zeroUnknown, "vllm:spec_decode_num_draft_tokens_total")
	acceptedTokens = plain(zeroUnknown, "vllm:spec_decode_num_accepted_tokens_total")
	acceptedAt     = byPosition.add("vllm:spec_decode_num_accepted_tokens_per_pos_total")
)

// The quantities of steps.
var (
	stepsOK       = labelled(zeroKnownInside, "otelllm_steps_total", "ok")
	stepsFailed   = labelled(zeroKnownInside, "otelllm_steps_total", "error")
	busyTime      = plain(zeroKnownInside, "otelllm_busy_seconds_total")
	stepDuration  = plain(zeroKnown, "otelllm_step_duration_seconds")
	batchSize     = plain(zeroKnown, "otelllm_step_batch_size")
	stepPrefill   = plain(zeroKnown, "otelllm_step_prefill_tokens")
	stepDecode    = plain(zeroKnown, "otelllm_step_decode_tokens")
	iteration     = plain(zeroKnown, "vllm:iteration_tokens_total")
	phaseDuration = byPhase.add("otelllm_step_phase_duration_seconds")
	operatorTime  = byOperator.add("otelllm_operator_seconds_total")
)

// The gauges, and the telemetry's own faults.
var (
	running    = plain(zeroUnknown, "vllm:num_requests_running")
	waiting    = plain(zeroUnknown, "vllm:num_requests_waiting")
	stalled    = plain(zeroUnknown, "otelllm_stalled_seconds")
	indexReach = plain(zeroUnknown, "otelllm_cache_index_reach_seconds")
	speed      = plain(zeroUnknown, "otelllm_engine_speed_ratio")
	kvUsage    = plain(zeroUnknown, "vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc")
	swapped    = plain(zeroUnknown, "vllm:num_requests_swapped")
	swapUsage  = plain(zeroUnknown, "vllm:cpu_cache_usage_perc")

	dropped = byFault.add("otelllm_sdk_dropped_total")
	misuse  = byFault.add("otelllm_sdk_misuse_total")
)
