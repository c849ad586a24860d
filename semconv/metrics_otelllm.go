package semconv

func otelllmMetrics() []Metric {
	var (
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
	return vocabulary(Otelllm, []string{LabelModel, LabelEngine},
		counter("otelllm_requests_started_total", "Requests that arrived."),
		counter("otelllm_requests_total", "Requests by how they ended: stop, length, abort, error, rejected or abandoned.", "outcome"),
		counter("otelllm_request_time_seconds_total", "Time of ended requests, by part of the time budget.", "part"),
		counter("otelllm_request_cause_seconds_total", "Time of ended requests, by cause and, where one is known, reason.", "cause", "reason"),
		counter("otelllm_first_token_cause_seconds_total", "Time of ended requests up to their first output, likewise.", "cause", "reason"),
		counter("otelllm_cache_missed_tokens_total", "Tokens of ended requests that the prefix cache could have held: evicted, changed or other_replica. Needs fingerprints.", "reason"),
		gauge("otelllm_cache_index_reach_seconds", "How far back the index of prompts reaches. A miss of anything older is not seen."),
		counter("otelllm_wasted_tokens_total", "Tokens computed in vain: for a request that did not finish (abort), after an eviction (recompute), or in a draft (rejected_draft).", "cause"),

		histogram("otelllm_time_to_first_token_seconds", "Time from arrival to the first output, observed at that output.", long),
		histogram("otelllm_inter_token_latency_seconds", "Time between two outputs of a request.", short),
		histogram("otelllm_worst_gap_seconds", "Each request's longest time between two outputs.", short),
		histogram("otelllm_time_per_output_token_seconds", "Mean time for each token after the first, for finished requests.", short),
		histogram("otelllm_queue_time_seconds", "Time from being queued to the first step, for finished requests.", long),
		histogram("otelllm_request_duration_seconds", "Time from arrival to the finish.", long),
		histogram("otelllm_stage_duration_seconds", "Duration of the stages that the engine names.", coarse, "stage"),
		histogram("otelllm_prefill_chunks", "Steps that a request took to reach its first output.", []float64{1, 2, 3, 4, 6, 8, 16, 32, 64, 128}),

		counter("otelllm_slo_requests_total", "Requests judged against an SLO: met, missed, or failed with an error or abandoned.", "result"),
		counter("otelllm_slo_misses_total", "Objectives missed: ttft, worst_gap, time_per_token or end_to_end.", "objective"),
		counter("otelllm_goodput_tokens_total", "Tokens put out by requests that met their SLO."),

		counter("otelllm_steps_total", "Scheduler steps by result: ok or error.", "result"),
		counter("otelllm_busy_seconds_total", "Time spent in steps. A step that overlaps the one before counts from that one's end."),
		counter("otelllm_operator_seconds_total", "Time of profiled steps, by operator or kernel.", "operator"),
		histogram("otelllm_step_duration_seconds", "Time of a step, from the end of the one before if they overlap.", short),
		histogram("otelllm_step_batch_size", "Requests in a step.", sizes[:14]),
		histogram("otelllm_step_prefill_tokens", "Tokens that a step scheduled for prefill or recompute.", sizes),
		histogram("otelllm_step_decode_tokens", "Tokens that a step scheduled for decoding.", sizes[:15]),
		histogram("otelllm_step_phase_duration_seconds", "Duration of the phases of a step, with a sample for each worker rank.", short, "phase"),
		gauge("otelllm_stalled_seconds", "Time since the last step, output or finish while requests wait or run; 0 when idle."),
		gauge("otelllm_engine_speed_ratio", "Speed of the latest steps against the engine's own normal for their load, which is 1."),

		counter("otelllm_tenant_requests_total", "A tenant's requests that ended.", "tenant"),
		counter("otelllm_tenant_prompt_tokens_total", "Prompt tokens of those requests, if they had an output or finished.", "tenant"),
		counter("otelllm_tenant_cached_tokens_total", "Of those, the tokens found in the prefix cache.", "tenant"),
		counter("otelllm_tenant_missed_tokens_total", "Of those, the tokens that it could also have held.", "tenant"),
		counter("otelllm_tenant_output_tokens_total", "Tokens put out by the tenant's requests.", "tenant"),
		counter("otelllm_tenant_engine_seconds_total", "Those requests' share of the time of their steps.", "tenant"),
		counter("otelllm_tenant_delay_suffered_seconds_total", "Time of those requests under any cause but own.", "tenant"),
		counter("otelllm_tenant_delay_caused_seconds_total", "What those requests' shares of their steps cost all others. Without steps, the delay that names the tenant.", "tenant"),

		counter("otelllm_adapter_requests_total", "Requests for a LoRA adapter that ended.", "adapter"),
		counter("otelllm_adapter_prompt_tokens_total", "Prompt tokens of those requests, if they had an output.", "adapter"),
		counter("otelllm_adapter_output_tokens_total", "Tokens put out by those requests.", "adapter"),
		histogram("otelllm_adapter_time_to_first_token_seconds", "Time from arrival to the first output, by adapter.", coarse[4:], "adapter"),
		histogram("otelllm_adapter_request_duration_seconds", "Time from arrival to the finish, by adapter.", coarse[4:], "adapter"),
	)
}

func healthMetrics() []Metric {
	return vocabulary(Health, nil,
		counter("otelllm_sdk_dropped_total", "Pieces of telemetry that were left out, by reason.", "reason"),
		counter("otelllm_sdk_misuse_total", "Calls that made no sense and were ignored, by reason.", "reason"),
		counter("otelllm_sdk_spans_produced_total", "Spans that were due for export.", "exporter"),
		counter("otelllm_sdk_spans_total", "What became of those spans: exported, queue_full or export_failed.", "exporter", "result"),
	)
}
