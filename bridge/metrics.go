package bridge

import (
	"maps"
	"slices"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// This file is the table of metrics. The rules that feed them are in requests.go, steps.go
// and live.go.

var (
	// These have no label but the engine's. They are served once they are reported; from
	// the start, except behind a proxy; and always.
	reported = by()
	inside   = group{dimension: reported.dimension, zeroInside: true}
	always   = group{dimension: reported.dimension, zeroInside: true, zeroOutside: true}

	byTenant, byAdapter, byStage, byPhase, byOperator = by("tenant"), by("adapter"), by("stage"), by("phase"), by("operator")
	// A cause and a position are ours.
	byReason, byPosition = newGroup(1), newGroup(1, semconv.LabelModel, semconv.LabelEngine, "position")
	// Without an engine label, two engines that serve one model would write the same series.
	byGenAI = newGroup(0, string(semconv.Model), semconv.LabelEngine, string(semconv.Provider), string(semconv.Operation))
	// These are about no one engine.
	byFault, apart = newGroup(0, "reason"), newGroup(0)
)

// The buckets are vLLM's, those that the GenAI conventions advise, and our own.
var (
	vllmFirst   = []float64{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560}
	vllmToken   = []float64{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}
	vllmRequest = []float64{0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680}
	vllmStep    = []float64{1, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384}

	genAIRequest = []float64{0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92}
	genAIFirst   = vllmFirst[:16]
	genAIToken   = vllmToken[:13]

	short = []float64{
		0.0005, 0.001, 0.0015, 0.002, 0.003, 0.005, 0.007, 0.01, 0.015, 0.02, 0.03, 0.05, 0.07,
		0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 1, 2, 5, 10, 30, 100,
	}
	long = []float64{
		0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7,
		1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100, 200, 500, 1000, 3000,
	}
	coarse = []float64{0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300}
	sizes  = []float64{0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768}
)

// The latencies of requests.
var (
	ttft = always.histogram("vllm:time_to_first_token_seconds", vllmFirst, "Time from arrival to the first output, observed then.").
		also("otelllm_time_to_first_token_seconds", long)
	interToken = always.histogram("vllm:inter_token_latency_seconds", vllmToken, "Time between two outputs of a request.").
			formerly("vllm:time_per_output_token_seconds").also("otelllm_inter_token_latency_seconds", short)
	vllmQueue     = always.histogram("vllm:request_queue_time_seconds", vllmRequest, "Time from being queued to the first step.")
	vllmPrefill   = always.histogram("vllm:request_prefill_time_seconds", vllmRequest, "Time from the first step to the first output.")
	vllmDecode    = always.histogram("vllm:request_decode_time_seconds", vllmRequest, "Time from the first output to the last.")
	vllmInference = always.histogram("vllm:request_inference_time_seconds", vllmRequest, "Time from the first step to the last output.")
	vllmEndToEnd  = always.histogram("vllm:e2e_request_latency_seconds", vllmRequest, "Time from arrival to the finish.")
	vllmPerToken  = always.histogram("vllm:request_time_per_output_token_seconds", vllmToken, "Mean time for each token after the first; 0 for one token.")
	genAIDuration = byGenAI.histogram("gen_ai.server.request.duration", genAIRequest, "Time from arrival to any outcome. Stop and length have no error type.").with(string(semconv.ErrorType))
	genAITTFT     = byGenAI.histogram("gen_ai.server.time_to_first_token", genAIFirst, "Time from arrival to the first output.")
	genAIPerToken = byGenAI.histogram("gen_ai.server.time_per_output_token", genAIToken, "Mean time for each token after the first.")
	worstGap      = always.histogram("otelllm_worst_gap_seconds", short, "Each request's longest time between two outputs, however it ended.")
	timePerToken  = always.histogram("otelllm_time_per_output_token_seconds", short, "Mean time for each token after the first.")
	queueTime     = always.histogram("otelllm_queue_time_seconds", long, "Time from being queued to the first step.")
	endToEnd      = always.histogram("otelllm_request_duration_seconds", long, "Time from arrival to the finish.")
	stageDuration = byStage.histogram("otelllm_stage_duration_seconds", coarse, "Duration of the stages that the engine names.")
)

// The sizes and outcomes of requests.
var (
	promptSize      = always.histogram("vllm:request_prompt_tokens", nil, "A request's prompt size.")
	outputSize      = always.histogram("vllm:request_generation_tokens", nil, "Tokens that a request put out.")
	computedSize    = reported.histogram("vllm:request_prefill_kv_computed_tokens", nil, "Prompt size less cached tokens.")
	maxTokens       = always.histogram("vllm:request_params_max_tokens", nil, "Token limit asked for.")
	sequences       = always.histogram("vllm:request_params_n", []float64{1, 2, 5, 10, 20}, "Sequences asked for.")
	longestSequence = always.histogram("vllm:request_max_num_generation_tokens", nil, "Tokens in a request's longest sequence.")
	preemptionsEach = inside.histogram("vllm:request_num_preemptions", []float64{1, 2, 3, 4, 5, 10, 20}, "A request's evictions, zero included.")
	prefillChunks   = always.histogram("otelllm_prefill_chunks", []float64{1, 2, 3, 4, 6, 8, 16, 32, 64, 128}, "Steps that a request took to its first output, however it ended.")
	preemptions     = inside.counter("vllm:num_preemptions_total", "Evictions, counted when they happen.")
	corrupted       = reported.counter("vllm:corrupted_requests_total", "Requests whose logits held a NaN.")
	started         = always.counter("otelllm_requests_started_total", "Requests that arrived.")
	goodput         = always.counter("otelllm_goodput_tokens_total", "Tokens put out by requests that met their SLO.")

	vllmOutcomes = split(always.counter("vllm:request_success_total", "Requests that ended with stop, length, repetition, abort or error.").with("finished_reason"),
		spans.Stop, spans.Length, spans.Abort, spans.Error, repetition)
	outcomes = split(always.counter("otelllm_requests_total", "Requests by how they ended: stop, length, abort, error, rejected or abandoned.").with("outcome"),
		spans.Outcomes()...)
	sloResults = split(always.counter("otelllm_slo_requests_total", "Requests judged against an SLO: met, missed, or failed with an error or abandoned.").with("result"),
		spans.SLOMet, spans.SLOMissed, spans.SLOFailed)
	sloMisses = split(always.counter("otelllm_slo_misses_total", "Objectives missed: ttft, worst_gap, time_per_token or end_to_end.").with("objective"),
		spans.ObjectiveTTFT, spans.ObjectiveWorstGap, spans.ObjectiveTimePerToken, spans.ObjectiveEndToEnd)
)

// Why requests took their time, and whose they were.
var (
	budget = split(always.counter("otelllm_request_time_seconds_total", "Time of ended requests, by part of the time budget.").with("part"),
		slices.Sorted(maps.Keys(maps.Collect(new(spans.Budget).All())))...)
	causeTime = split(always.counter("otelllm_request_cause_seconds_total", "Time of ended requests, by cause and any known reason.").with("cause", "reason"),
		spans.Causes()...)
	causeTimeToFirst = split(always.counter("otelllm_first_token_cause_seconds_total", "Likewise, up to their first output.").with("cause", "reason"),
		spans.Causes()...)
	reasonTime, reasonTimeToFirst = byReason.add(causeTime[0].metrics...), byReason.add(causeTimeToFirst[0].metrics...)

	tenantRequests      = byTenant.counter("otelllm_tenant_requests_total", "A tenant's requests that ended.")
	tenantPrompt        = byTenant.counter("otelllm_tenant_prompt_tokens_total", "Their prompt tokens, if they had an output or finished.")
	tenantCached        = byTenant.counter("otelllm_tenant_cached_tokens_total", "Of those, the tokens found in the prefix cache.")
	tenantMissed        = byTenant.counter("otelllm_tenant_missed_tokens_total", "Of those, the tokens that it could also have held.")
	tenantOutput        = byTenant.counter("otelllm_tenant_output_tokens_total", "Tokens put out by a tenant's requests.")
	tenantEngineTime    = byTenant.counter("otelllm_tenant_engine_seconds_total", "Their share of the time of their steps.")
	tenantDelaySuffered = byTenant.counter("otelllm_tenant_delay_suffered_seconds_total", "Their time under any cause but own.")
	tenantDelayCaused   = byTenant.counter("otelllm_tenant_delay_caused_seconds_total", "What their shares of steps cost all others. Without steps, the delay that names the tenant.")

	adapterRequests = byAdapter.counter("otelllm_adapter_requests_total", "Requests for a LoRA adapter that ended.")
	adapterPrompt   = byAdapter.counter("otelllm_adapter_prompt_tokens_total", "Their prompt tokens, if they had an output.")
	adapterOutput   = byAdapter.counter("otelllm_adapter_output_tokens_total", "Tokens that they put out.")
	adapterTTFT     = byAdapter.histogram("otelllm_adapter_time_to_first_token_seconds", coarse[4:], "Time from arrival to the first output, however they ended.")
	adapterDuration = byAdapter.histogram("otelllm_adapter_request_duration_seconds", coarse[4:], "Time from arrival to the finish.")
)

// Tokens and caches.
var (
	promptTokens      = inside.counter("vllm:prompt_tokens_total", "Prompt tokens, cached or not, counted at the first output.")
	reusedTokens      = reported.counter("vllm:prompt_tokens_cached_total", "Prompt tokens that were not computed here.")
	outputTokens      = inside.counter("vllm:generation_tokens_total", "Tokens put out.")
	prefixQueries     = inside.counter("vllm:prefix_cache_queries_total", "Tokens looked up in the prefix cache.").formerly("vllm:gpu_prefix_cache_queries_total")
	prefixHits        = inside.counter("vllm:prefix_cache_hits_total", "Tokens found in the prefix cache.").formerly("vllm:gpu_prefix_cache_hits_total")
	externalQueries   = reported.counter("vllm:external_prefix_cache_queries_total", "Tokens looked up in a remote or offloaded cache.")
	externalHits      = reported.counter("vllm:external_prefix_cache_hits_total", "Tokens found in a remote or offloaded cache.")
	multimodalQueries = reported.counter("vllm:mm_cache_queries_total", "Items looked up in the multimodal cache.")
	multimodalHits    = reported.counter("vllm:mm_cache_hits_total", "Items found in the multimodal cache.")
	drafts            = reported.counter("vllm:spec_decode_num_drafts_total", "Speculative drafts.")
	draftTokens       = reported.counter("vllm:spec_decode_num_draft_tokens_total", "Tokens in speculative drafts.")
	acceptedTokens    = reported.counter("vllm:spec_decode_num_accepted_tokens_total", "Draft tokens that were accepted.")
	acceptedAt        = byPosition.counter("vllm:spec_decode_num_accepted_tokens_per_pos_total", "Drafts with more accepted tokens than the position.")

	sources = split(reported.counter("vllm:prompt_tokens_by_source_total", "Prompt tokens by origin: local_compute, local_cache_hit or external_kv_transfer.").with("source"),
		"local_compute", "local_cache_hit", "external_kv_transfer")
	missedTokens = split(reported.counter("otelllm_cache_missed_tokens_total", "Tokens that the prefix cache could have held: evicted, changed or other_replica. Needs fingerprints.").with("reason"),
		spans.ReasonEvicted, spans.ReasonChanged, spans.ReasonOtherReplica)
	wasted = split(inside.counter("otelllm_wasted_tokens_total", "Tokens computed in vain: for a request that did not finish (abort), after an eviction (recompute), or in a draft (rejected_draft).").with("cause"),
		"abort", "recompute", "rejected_draft")
	computedTokens, cachedTokens, transferredTokens = sources[0], sources[1], sources[2]
	wastedAbort, wastedRecompute, wastedDrafts      = wasted[0], wasted[1], wasted[2]
)

// Steps.
var (
	iteration     = always.histogram("vllm:iteration_tokens_total", vllmStep, "Prompt and output tokens counted by each step that had an output.")
	stepResults   = split(inside.counter("otelllm_steps_total", "Scheduler steps by result: ok or error.").with("result"), "ok", "error")
	stepDuration  = always.histogram("otelllm_step_duration_seconds", short, "Time of a step, from the end of the one before if they overlap.")
	busyTime      = inside.counter("otelllm_busy_seconds_total", "Time spent in steps, with overlaps counted once.")
	operatorTime  = byOperator.counter("otelllm_operator_seconds_total", "Time of profiled steps, by operator or kernel.")
	batchSize     = always.histogram("otelllm_step_batch_size", sizes[:14], "Requests in a step.")
	stepPrefill   = always.histogram("otelllm_step_prefill_tokens", sizes, "Tokens that a step scheduled for prefill or recompute.")
	stepDecode    = always.histogram("otelllm_step_decode_tokens", sizes[:15], "Tokens that a step scheduled for decoding.")
	phaseDuration = byPhase.histogram("otelllm_step_phase_duration_seconds", short, "Duration of a step's phases, with a sample for each worker rank.")

	stepsOK, stepsFailed = stepResults[0], stepResults[1]
)

// The gauges, and the telemetry's own health. Package setup counts the spans.
var (
	running    = reported.gauge("vllm:num_requests_running", "Open requests that are admitted.")
	waiting    = reported.gauge("vllm:num_requests_waiting", "Open requests that are queued or preempted.")
	kvUsage    = reported.gauge("vllm:kv_cache_usage_perc", "Share of the KV cache in use, from 0 to 1.").formerly("vllm:gpu_cache_usage_perc")
	swapped    = reported.gauge("vllm:num_requests_swapped", "Requests swapped out to CPU memory.")
	swapUsage  = reported.gauge("vllm:cpu_cache_usage_perc", "Share of the swap space in use, from 0 to 1.")
	stalled    = reported.gauge("otelllm_stalled_seconds", "Time since the last step, output or finish while requests wait or run; 0 when idle.")
	speed      = reported.gauge("otelllm_engine_speed_ratio", "Speed of the latest steps against the engine's normal for their load, which is 1.")
	indexReach = reported.gauge("otelllm_cache_index_reach_seconds", "How far back the index of prompts reaches. An older miss is not seen.")

	cacheInfo   = apart.gauge("vllm:cache_config_info", "Always 1, with a label for each setting of the cache.").with(semconv.LabelEngine)
	adapterInfo = apart.gauge("vllm:lora_requests_info", "Adapters in use now; the value is the Unix time at which they last changed.").
			with("max_lora", "running_lora_adapters", "waiting_lora_adapters")

	dropped = byFault.counter("otelllm_sdk_dropped_total", "Pieces of telemetry that were left out.")
	misuse  = byFault.counter("otelllm_sdk_misuse_total", "Calls that made no sense and were ignored.")
	_       = apart.counter("otelllm_sdk_spans_produced_total", "Spans that were due for export.").with("exporter")
	_       = apart.counter("otelllm_sdk_spans_total", "What became of those spans: exported, queue_full or export_failed.").with("exporter", "result")
)
