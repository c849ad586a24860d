package bridge

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// An engine is the quantities of one engine, each tied to its metric names. The
// rules that feed them are in requests.go, steps.go and live.go.
//
// An instrument is served from the start. A family with no labels is served
// once there is something to say.
type engine struct {
	table

	started, preemptions                instrument
	outcomes, successes, corrupted      *family
	ttft, interToken, worstGap          instrument
	queue, prefill, decode, inference   instrument
	endToEnd, vllmPerToken, perToken    instrument
	vllmQueue, vllmEndToEnd             instrument
	promptSize, outputSize, maxTokens   instrument
	sequences, longestSequence          instrument
	preemptionsEach, prefillChunks      instrument
	computedSize, stages                *family
	budget                              []instrument
	genAIDuration, genAITTFT, genAITPOT *family
	sloResults, sloMisses               *family
	goodput                             instrument

	adapterRequests, adapterPrompt, adapterOutput *family
	adapterTTFT, adapterDuration                  *family

	causes causeSeries

	promptTokens, outputTokens, iteration      instrument
	promptSources, promptCached                *family
	prefixQueries, prefixHits                  instrument
	externalQueries, externalHits              *family
	multimodalQueries, multimodalHits          *family
	drafts, draftTokens, accepted, acceptedAt  *family
	draftPositions                             int
	wastedAbort, wastedRecompute, wastedDrafts instrument

	stepsOK, stepsFailed, stepDuration instrument
	batchSize, stepPrefill, stepDecode instrument
	busy                               instrument
	operators                          *family
	phases                             *family
	kvUsage, swapped, swapUsage        *family
	// lastStep is the end of the step that those three gauges come from.
	lastStep time.Time

	live
	cacheConfig map[string]string

	// usage is the engine's claim on series of its own, and displaced is set once it has lost them.
	usage     float64
	displaced bool
	// idleSince is zero if a decoded record has come since [Bridge.ForgetIdle] last looked.
	idleSince time.Time
}

func newEngine(b *Bridge, key engineKey) *engine {
	e := new(engine)
	e.init(b, key)
	e.nameRequestSeries()
	e.nameTokenSeries()
	e.nameStepSeries()
	e.causes.name(&e.table)
	e.nameWitnesses()
	return e
}

// nameWitnesses lists what is unknown behind a proxy, and not zero, until a reply says it.
func (e *engine) nameWitnesses() {
	e.promptTokens.vouchFor()
	e.outputTokens.vouchFor()
	e.prefixQueries.vouchFor(e.prefixHits)
	e.preemptions.vouchFor(e.preemptionsEach, e.wastedRecompute, e.wastedDrafts)
	e.stepsOK.vouchFor(e.stepsFailed, e.busy)
}

// presetDrafts serves the series of speculative decoding from zero, if it is in use.
func (e *engine) presetDrafts(positions int) {
	positions = min(positions, maxDraftPositions)
	if positions > e.draftPositions {
		e.draftPositions = positions
		e.speculation(&spans.Speculation{AcceptedAt: make([]int, positions)}, 0)
	}
}

func (e *engine) nameRequestSeries() {
	e.started = e.instrument("otelllm_requests_started_total")
	e.outcomes = e.family("otelllm_requests_total")
	preset(e.outcomes, spans.Outcomes()...)
	e.successes = e.family("vllm:request_success_total")
	preset(e.successes, spans.Stop, spans.Length, spans.Abort, spans.Error, repetition)
	e.corrupted = e.family("vllm:corrupted_requests_total")
	e.preemptions = e.instrument("vllm:num_preemptions_total")
	e.preemptionsEach = e.instrument("vllm:request_num_preemptions")

	e.ttft = e.instrument("vllm:time_to_first_token_seconds", "otelllm_time_to_first_token_seconds")
	e.interToken = e.instrument("vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds", "otelllm_inter_token_latency_seconds")
	e.worstGap = e.instrument("otelllm_worst_gap_seconds")
	e.queue = e.instrument("otelllm_queue_time_seconds")
	e.vllmQueue = e.instrument("vllm:request_queue_time_seconds")
	e.prefill = e.instrument("vllm:request_prefill_time_seconds")
	e.decode = e.instrument("vllm:request_decode_time_seconds")
	e.inference = e.instrument("vllm:request_inference_time_seconds")
	e.endToEnd = e.instrument("otelllm_request_duration_seconds")
	e.vllmEndToEnd = e.instrument("vllm:e2e_request_latency_seconds")
	e.vllmPerToken = e.instrument("vllm:request_time_per_output_token_seconds")
	e.perToken = e.instrument("otelllm_time_per_output_token_seconds")
	e.stages = e.family("otelllm_stage_duration_seconds")
	e.genAIDuration = e.family("gen_ai.server.request.duration")
	e.genAITTFT = e.family("gen_ai.server.time_to_first_token")
	e.genAITPOT = e.family("gen_ai.server.time_per_output_token")

	var parts []string
	for part := range new(spans.Budget).All() {
		parts = append(parts, part.String())
	}
	e.budget = preset(e.family("otelllm_request_time_seconds_total"), parts...)
	e.sloResults = e.family("otelllm_slo_requests_total")
	preset(e.sloResults, sloResults...)
	e.sloMisses = e.family("otelllm_slo_misses_total")
	preset(e.sloMisses, objectives...)
	e.goodput = e.instrument("otelllm_goodput_tokens_total")

	e.adapterRequests = e.family("otelllm_adapter_requests_total")
	e.adapterPrompt = e.adapterRequests.follower("otelllm_adapter_prompt_tokens_total")
	e.adapterOutput = e.adapterRequests.follower("otelllm_adapter_output_tokens_total")
	e.adapterTTFT = e.adapterRequests.follower("otelllm_adapter_time_to_first_token_seconds")
	e.adapterDuration = e.adapterRequests.follower("otelllm_adapter_request_duration_seconds")
}

var (
	sloResults = []spans.SLOResult{spans.SLOMet, spans.SLOMissed, spans.SLOFailed}
	objectives = []spans.Objective{spans.ObjectiveTTFT, spans.ObjectiveWorstGap, spans.ObjectiveTimePerToken, spans.ObjectiveEndToEnd}
)

func (e *engine) nameTokenSeries() {
	e.promptSize = e.instrument("vllm:request_prompt_tokens")
	e.outputSize = e.instrument("vllm:request_generation_tokens")
	e.computedSize = e.family("vllm:request_prefill_kv_computed_tokens")
	e.maxTokens = e.instrument("vllm:request_params_max_tokens")
	e.sequences = e.instrument("vllm:request_params_n")
	e.longestSequence = e.instrument("vllm:request_max_num_generation_tokens")
	e.prefillChunks = e.instrument("otelllm_prefill_chunks")

	e.promptTokens = e.instrument("vllm:prompt_tokens_total")
	e.outputTokens = e.instrument("vllm:generation_tokens_total")
	e.promptSources = e.family("vllm:prompt_tokens_by_source_total")
	e.promptSources.closed = true
	e.promptCached = e.family("vllm:prompt_tokens_cached_total")
	e.prefixQueries = e.instrument("vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total")
	e.prefixHits = e.instrument("vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total")

	wasted := preset(e.family("otelllm_wasted_tokens_total"), "abort", "recompute", "rejected_draft")
	e.wastedAbort, e.wastedRecompute, e.wastedDrafts = wasted[0], wasted[1], wasted[2]
}

func (e *engine) nameStepSeries() {
	steps := preset(e.family("otelllm_steps_total"), "ok", "error")
	e.stepsOK, e.stepsFailed = steps[0], steps[1]
	e.stepDuration = e.instrument("otelllm_step_duration_seconds")
	e.busy = e.instrument("otelllm_busy_seconds_total")
	e.operators = e.family("otelllm_operator_seconds_total")
	e.batchSize = e.instrument("otelllm_step_batch_size")
	e.stepPrefill = e.instrument("otelllm_step_prefill_tokens")
	e.stepDecode = e.instrument("otelllm_step_decode_tokens")
	e.phases = e.family("otelllm_step_phase_duration_seconds")
	e.iteration = e.instrument("vllm:iteration_tokens_total")

	e.running = e.family("vllm:num_requests_running")
	e.waiting = e.family("vllm:num_requests_waiting")
	e.stalled = e.family("otelllm_stalled_seconds")
	e.indexReach = e.family("otelllm_cache_index_reach_seconds")
	e.speed = e.family("otelllm_engine_speed_ratio")
	e.kvUsage = e.family("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc")
	e.swapped = e.family("vllm:num_requests_swapped")
	e.swapUsage = e.family("vllm:cpu_cache_usage_perc")
	e.externalQueries = e.family("vllm:external_prefix_cache_queries_total")
	e.externalHits = e.family("vllm:external_prefix_cache_hits_total")
	e.multimodalQueries = e.family("vllm:mm_cache_queries_total")
	e.multimodalHits = e.family("vllm:mm_cache_hits_total")

	e.drafts = e.family("vllm:spec_decode_num_drafts_total")
	e.draftTokens = e.family("vllm:spec_decode_num_draft_tokens_total")
	e.accepted = e.family("vllm:spec_decode_num_accepted_tokens_total")
	e.acceptedAt = e.family("vllm:spec_decode_num_accepted_tokens_per_pos_total")
	e.acceptedAt.closed = true
}
