package main

func rows() []row {
	return []row{latency(), causes(), cache(), tenants(), traffic(), timeBudget(), goodput(), scheduler(), steps(), lengths(), health()}
}

func latency() row {
	return row{"Latency", []panel{
		percentiles("Time to first token", "otelllm_time_to_first_token_seconds",
			"From arrival to the first output. A dot opens that request's trace."),
		percentiles("Inter-token latency", "otelllm_inter_token_latency_seconds",
			"Between two outputs of one request."),
		percentiles("End-to-end latency", "otelllm_request_duration_seconds",
			"From arrival to the finish."),
		percentiles("Queue time", "otelllm_queue_time_seconds",
			"From being queued to the first step."),
		percentiles("Time per output token", "otelllm_time_per_output_token_seconds",
			"Each finished request's mean, after its first token."),
		percentiles("Worst gap", "otelllm_worst_gap_seconds",
			"Each request's longest pause, which is the stutter that its reader saw."),
	}}
}

func traffic() row {
	return row{"Traffic", []panel{
		{
			title: "Token throughput", unit: "cps",
			description: "A prompt counts whole, cached or not, at its first output.",
			queries: []query{
				{legend: "prompt", expr: rate("vllm:prompt_tokens_total")},
				{legend: "generation", expr: rate("vllm:generation_tokens_total")},
			},
		},
		rates("Finish reason", "reqps", "outcome", "otelllm_requests_total",
			"Every way in which requests ended, the unhappy ones included."),
		rates("Requests by adapter", "reqps", "adapter", "otelllm_adapter_requests_total",
			"Only for engines with LoRA."),
	}}
}

func timeBudget() row {
	return row{"Where the time goes", []panel{
		perRequest("Time budget", "part", "otelllm_request_time_seconds_total",
			"The mean request's time. Every moment is in one part, so the stack is its whole life."),
		{
			title: "Prefill and decode time", unit: "s",
			description: "Means of finished requests, with any time spent preempted.",
			queries: []query{
				{legend: "prefill", expr: mean("vllm:request_prefill_time_seconds")},
				{legend: "decode", expr: mean("vllm:request_decode_time_seconds")},
			},
		},
		{
			title: "Stages", unit: "s",
			description: "Mean time of tokenizing, KV transfer and the like. Only for engines that report stages.",
			queries:     []query{meanOfEach("stage", "otelllm_stage_duration_seconds")},
		},
	}}
}

func goodput() row {
	return row{"Goodput and waste", []panel{
		{
			title: "Goodput", unit: "cps",
			description: "Output tokens of requests that met their SLO, beside all output tokens. Needs an SLO.",
			queries: []query{
				{legend: "within SLO", expr: rate("otelllm_goodput_tokens_total")},
				{legend: "all", expr: rate("vllm:generation_tokens_total")},
			},
		},
		{
			title: "SLO misses", unit: "percentunit",
			description: "The share of requests that missed or failed, and that missed each objective. Needs an SLO.",
			queries: []query{
				{legend: "any", expr: rate("otelllm_slo_requests_total", `result!="met"`) + " / " + rate("otelllm_slo_requests_total")},
				{legend: "{{objective}}", expr: rateBy("objective", "otelllm_slo_misses_total") + " / on () group_left " + rate("otelllm_slo_requests_total")},
			},
		},
		rates("Wasted work", "cps", "cause", "otelllm_wasted_tokens_total",
			"Tokens computed for requests that did not finish, again after an eviction, or in rejected drafts."),
	}}
}

func scheduler() row {
	return row{"Scheduler and cache", []panel{
		{
			title: "Scheduler state", unit: "short",
			description: "Open requests. Spans cannot tell this: choose the job that scrapes the engines.",
			queries: []query{
				{legend: "running", expr: "sum(" + selected("vllm:num_requests_running") + ")"},
				{legend: "waiting", expr: "sum(" + selected("vllm:num_requests_waiting") + ")"},
				{legend: "swapped", expr: "sum(" + selected("vllm:num_requests_swapped") + ")"},
			},
		},
		{
			title: "Cache utilization", unit: "percentunit",
			description: "The share of the KV cache in use, and of the swap space where there is one.",
			queries: []query{
				{legend: "fullest engine", expr: "max(" + selected("vllm:kv_cache_usage_perc") + ")"},
				{legend: "mean", expr: "avg(" + selected("vllm:kv_cache_usage_perc") + ")"},
				{legend: "swap", expr: "avg(" + selected("vllm:cpu_cache_usage_perc") + ")"},
			},
		},
		{
			title: "Preemptions", unit: "cps",
			description: "Requests evicted to make room in the KV cache.",
			queries:     []query{{legend: "preemptions", expr: rate("vllm:num_preemptions_total")}},
		},
		{
			title: "Draft acceptance", unit: "percentunit",
			description: "Draft tokens accepted, of those proposed. Only for engines that speculate.",
			queries: []query{{
				legend: "accepted",
				expr:   rate("vllm:spec_decode_num_accepted_tokens_total") + " / " + rate("vllm:spec_decode_num_draft_tokens_total"),
			}},
		},
		{
			title: "Speed", unit: "percentunit",
			description: "How fast the latest steps ran, against the engine's own normal for their load. Spans cannot tell this.",
			queries:     []query{{legend: "slowest engine", expr: "min(" + selected("otelllm_engine_speed_ratio") + ")"}},
		},
		{
			title: "Longest stall", unit: "s",
			description: "Time without a step, an output or a finish while requests wait or run. Spans cannot tell this.",
			queries:     []query{{legend: "worst engine", expr: "max(" + selected("otelllm_stalled_seconds") + ")"}},
		},
	}}
}

func steps() row {
	return row{"Steps", []panel{
		{
			title: "Step composition", unit: "short", style: stacked,
			description: "Tokens scheduled in the mean step. Prefill includes recompute.",
			queries: []query{
				{legend: "decode", expr: mean("otelllm_step_decode_tokens")},
				{legend: "prefill", expr: mean("otelllm_step_prefill_tokens")},
			},
		},
		percentiles("Step duration", "otelllm_step_duration_seconds",
			"A long step is a long gap for every request in it."),
		heatMap("Batch size", "otelllm_step_batch_size",
			"Requests in a step."),
		heatMap("Prefill in a step", "otelllm_step_prefill_tokens",
			"Tokens of prefill or recompute. Steps in the lowest band only decode."),
		{
			title: "Step phases", unit: "s", style: stacked,
			description: "Mean time to schedule, run the model and sample. Only for engines that report phases.",
			queries:     []query{meanOfEach("phase", "otelllm_step_phase_duration_seconds")},
		},
		rates("Step rate", "ops", "result", "otelllm_steps_total",
			"Steps that succeeded and failed."),
	}}
}

func lengths() row {
	return row{"Request sizes", []panel{
		heatMap("Prompt length", "vllm:request_prompt_tokens",
			"Tokens in the prompts of finished requests."),
		heatMap("Generation length", "vllm:request_generation_tokens",
			"Tokens that finished requests put out."),
		{
			title: "Longest sequence of a request", unit: "short",
			description: "Mean tokens in the longest of a request's n sequences.",
			queries:     []query{{legend: "mean", expr: mean("vllm:request_max_num_generation_tokens")}},
		},
	}}
}

func health() row {
	return row{"Telemetry", []panel{
		rates("Spans", "cps", "result", "otelllm_sdk_spans_total",
			"What became of the engines' spans. Lost ones are missing from the gateways' metrics, never from the engines'."),
		rates("Dropped telemetry", "cps", "reason", "otelllm_sdk_dropped_total",
			"What was left out, by reason. Empty is good."),
		rates("Misuse", "cps", "reason", "otelllm_sdk_misuse_total",
			"Calls to the SDK that made no sense, by reason. Empty is good."),
	}}
}
