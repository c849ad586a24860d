package semconv

import "slices"

func vllmMetrics() []Metric {
	var (
		firstToken = []float64{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560}
		interToken = []float64{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}
		request    = []float64{0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680}
		iteration  = []float64{1, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384}
	)
	deprecated := func(m Metric, successor string) Metric {
		m.Help, m.ReplacedBy = "Deprecated name of "+successor+".", successor
		return m
	}
	perEngine := vocabulary(VLLM, []string{LabelModel, LabelEngine},
		histogram("vllm:time_to_first_token_seconds", "Time from arrival to the first output, observed at that output.", firstToken),
		histogram("vllm:inter_token_latency_seconds", "Time between two outputs of a request, however many tokens they hold.", interToken),
		histogram("vllm:request_queue_time_seconds", "Time from being queued to the first step, for finished requests.", request),
		histogram("vllm:request_prefill_time_seconds", "Time from the first step to the first output, for finished requests.", request),
		histogram("vllm:request_decode_time_seconds", "Time from the first output to the last, for finished requests.", request),
		histogram("vllm:request_inference_time_seconds", "Time from the first step to the last output, for finished requests.", request),
		histogram("vllm:e2e_request_latency_seconds", "Time from arrival to the finish.", request),
		histogram("vllm:request_time_per_output_token_seconds", "Decode time over the tokens after the first, for finished requests; 0 for one token.", interToken),
		histogram("vllm:request_prompt_tokens", "Prompt size of finished requests.", nil),
		histogram("vllm:request_generation_tokens", "Tokens put out by finished requests.", nil),
		histogram("vllm:request_prefill_kv_computed_tokens", "Prompt size less cached tokens, for finished requests whose cache hit is known.", nil),
		histogram("vllm:request_params_max_tokens", "Token limit that finished requests asked for.", nil),
		histogram("vllm:request_params_n", "Sequences asked for, observed once when all have finished.", []float64{1, 2, 5, 10, 20}),
		histogram("vllm:request_max_num_generation_tokens", "Tokens in a request's longest sequence, observed once when all have finished.", nil),
		histogram("vllm:request_num_preemptions", "Evictions of each finished request, zero included.", []float64{1, 2, 3, 4, 5, 10, 20}),
		histogram("vllm:iteration_tokens_total", "Prompt and output tokens counted by each step that had an output.", iteration),

		counter("vllm:request_success_total", "Requests that ended with stop, length, repetition, abort or error.", "finished_reason"),
		counter("vllm:prompt_tokens_total", "Prompt tokens, cached or not, counted at a request's first output."),
		counter("vllm:prompt_tokens_by_source_total", "Prompt tokens by origin: local_compute, local_cache_hit or external_kv_transfer. Served once an engine reports cache hits.", "source"),
		counter("vllm:prompt_tokens_cached_total", "Prompt tokens that were not computed here. Served once an engine reports cache hits."),
		counter("vllm:generation_tokens_total", "Tokens put out."),
		counter("vllm:num_preemptions_total", "Evictions, counted when they happen."),
		counter("vllm:corrupted_requests_total", "Requests whose logits held a NaN. Served once there is one."),
		counter("vllm:prefix_cache_queries_total", "Tokens looked up in the prefix cache."),
		counter("vllm:prefix_cache_hits_total", "Tokens found in the prefix cache."),
		counter("vllm:external_prefix_cache_queries_total", "Tokens looked up in a remote or offloaded cache. Served once reported."),
		counter("vllm:external_prefix_cache_hits_total", "Tokens found in a remote or offloaded cache. Served once reported."),
		counter("vllm:mm_cache_queries_total", "Items looked up in the multimodal cache. Served once reported."),
		counter("vllm:mm_cache_hits_total", "Items found in the multimodal cache. Served once reported."),
		counter("vllm:spec_decode_num_drafts_total", "Speculative drafts. Served for engines that speculate."),
		counter("vllm:spec_decode_num_draft_tokens_total", "Tokens in speculative drafts. Served for engines that speculate."),
		counter("vllm:spec_decode_num_accepted_tokens_total", "Draft tokens that were accepted. Served for engines that speculate."),
		counter("vllm:spec_decode_num_accepted_tokens_per_pos_total", "Drafts with more accepted tokens than the position. Served for engines that speculate.", "position"),

		gauge("vllm:num_requests_running", "Open requests that are admitted."),
		gauge("vllm:num_requests_waiting", "Open requests that are queued or preempted."),
		gauge("vllm:kv_cache_usage_perc", "Share of the KV cache in use at the latest step, from 0 to 1."),
		gauge("vllm:num_requests_swapped", "Requests swapped out to CPU memory. Served once reported."),
		gauge("vllm:cpu_cache_usage_perc", "Share of the swap space in use, from 0 to 1. Served once reported."),

		deprecated(histogram("vllm:time_per_output_token_seconds", "", interToken), "vllm:inter_token_latency_seconds"),
		deprecated(gauge("vllm:gpu_cache_usage_perc", ""), "vllm:kv_cache_usage_perc"),
		deprecated(counter("vllm:gpu_prefix_cache_queries_total", ""), "vllm:prefix_cache_queries_total"),
		deprecated(counter("vllm:gpu_prefix_cache_hits_total", ""), "vllm:prefix_cache_hits_total"),
	)
	info := vocabulary(VLLM, nil,
		gauge("vllm:lora_requests_info", "Adapters in use now; the value is the Unix time at which they last changed. Served for engines with LoRA.",
			"max_lora", "running_lora_adapters", "waiting_lora_adapters"),
		gauge("vllm:cache_config_info", "Always 1, with a label for each setting of the cache.", LabelEngine),
	)
	return slices.Concat(perEngine, info)
}
