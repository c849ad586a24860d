# promtool test rules rules_test.yaml
#
# Each test gives one series that should fire its alert and some that should
# not. Since exp_alerts is the whole list, the others are shown to stay quiet.
rule_files: [recording.yaml, alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a burn alert needs both of its windows over its rate
    interval: 1m
    input_series:
      - {series: 'otelllm_slo_requests_total{model_name="fast",result="met"}', values: 0+80x60}
      - {series: 'otelllm_slo_requests_total{model_name="fast",result="missed"}', values: 0+10x60}
      - {series: 'otelllm_slo_requests_total{model_name="fast",result="failed"}', values: 0+10x60}
      - {series: 'otelllm_slo_requests_total{model_name="slow",result="met"}', values: 0+90x60}
      - {series: 'otelllm_slo_requests_total{model_name="slow",result="missed"}', values: 0+10x60}
      - {series: 'otelllm_slo_requests_total{model_name="healthy",result="met"}', values: 0+99x60}
      - {series: 'otelllm_slo_requests_total{model_name="healthy",result="missed"}', values: 0+1x60}
      - {series: 'otelllm_slo_requests_total{model_name="recovered",result="met"}', values: 0+50x60}
      - {series: 'otelllm_slo_requests_total{model_name="recovered",result="missed"}', values: 0+50x20 1000x40}
      - {series: 'otelllm_slo_requests_total{model_name="blip",result="met"}', values: 0+50x60}
      - {series: 'otelllm_slo_requests_total{model_name="blip",result="missed"}', values: 0x55 20+20x4}
      - {series: 'otelllm_slo_requests_total{model_name="idle",result="met"}', values: 7x60}
      - {series: 'otelllm_slo_requests_total{model_name="idle",result="missed"}', values: 7x60}
    alert_rule_test:
      - eval_time: 60m
        alertname: LLMSLOBurnFast
        exp_alerts:
          - exp_labels: {severity: critical, model_name: fast}
            exp_annotations: {summary: "20% of the last hour's requests for fast missed their SLO."}
      - eval_time: 60m
        alertname: LLMSLOBurnSlow
        exp_alerts:
          - exp_labels: {severity: warning, model_name: fast}
            exp_annotations: {summary: "20% of the last six hours' requests for fast missed their SLO."}
          - exp_labels: {severity: warning, model_name: slow}
            exp_annotations: {summary: "10% of the last six hours' requests for slow missed their SLO."}

  - name: a hung engine is not an idle one, nor one with a long step
    interval: 1m
    input_series:
      - {series: 'otelllm_stalled_seconds{instance="hung",model_name="m"}', values: 0+60x5}
      - {series: 'otelllm_stalled_seconds{instance="idle",model_name="m"}', values: 0x5}
      - {series: 'otelllm_stalled_seconds{instance="long-step",model_name="m"}', values: 0 0 0 0 10 70}
    alert_rule_test:
      - eval_time: 5m
        alertname: LLMEngineHung
        exp_alerts:
          - exp_labels: {severity: critical, instance: hung, model_name: m}
            exp_annotations: {summary: "hung has requests for m but has made no step, output or finish for 5m 0s."}

  - name: a storm is many preemptions, both in number and for each request
    interval: 1m
    input_series:
      - {series: 'vllm:num_preemptions_total{instance="storm"}', values: 0+60x15}
      - {series: 'otelllm_requests_total{instance="storm",outcome="stop"}', values: 0+120x15}
      - {series: 'vllm:num_preemptions_total{instance="thrashing"}', values: 0+120x15}
      - {series: 'otelllm_requests_total{instance="thrashing",outcome="stop"}', values: 5x15}
      - {series: 'vllm:num_preemptions_total{instance="busy"}', values: 0+60x15}
      - {series: 'otelllm_requests_total{instance="busy",outcome="stop"}', values: 0+6000x15}
      - {series: 'vllm:num_preemptions_total{instance="sleepy"}', values: 0+1x15}
      - {series: 'otelllm_requests_total{instance="sleepy",outcome="stop"}', values: 0+1x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: LLMPreemptionStorm
        exp_alerts:
          - exp_labels: {severity: warning, instance: storm}
            exp_annotations: {summary: "storm preempts 1 requests a second, over one for every five that end."}
          - exp_labels: {severity: warning, instance: thrashing}
            exp_annotations: {summary: "thrashing preempts 2 requests a second, over one for every five that end."}

  - name: KV pressure is a full cache, unless nobody is seen to wait
    interval: 1m
    input_series:
      - {series: 'vllm:kv_cache_usage_perc{instance="full"}', values: 0.95x20}
      - {series: 'vllm:num_requests_waiting{instance="full"}', values: 8x20}
      - {series: 'vllm:kv_cache_usage_perc{instance="from-spans"}', values: 0.95x20}
      - {series: 'vllm:kv_cache_usage_perc{instance="well-used"}', values: 0.95x20}
      - {series: 'vllm:num_requests_waiting{instance="well-used"}', values: 0x20}
      - {series: 'vllm:kv_cache_usage_perc{instance="roomy"}', values: 0.5x20}
      - {series: 'vllm:num_requests_waiting{instance="roomy"}', values: 8x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: LLMKVCachePressure
        exp_alerts:
          - exp_labels: {severity: warning, instance: full}
            exp_annotations: {summary: The KV cache of full is 95% full.}
          - exp_labels: {severity: warning, instance: from-spans}
            exp_annotations: {summary: The KV cache of from-spans is 95% full.}

  - name: loss that goes on is reported, and a single loss is not
    interval: 1m
    input_series:
      - {series: 'otelllm_sdk_spans_total{instance="lossy",result="queue_full"}', values: 0+120x20}
      - {series: 'otelllm_sdk_spans_total{instance="sound",result="exported"}', values: 0+120x20}
      - {series: 'otelllm_sdk_spans_total{instance="once",result="export_failed"}', values: 0x17 50x2}
      - {series: 'otelllm_sdk_dropped_total{instance="lossy",reason="negative_duration"}', values: 0+1x20}
      - {series: 'otelllm_sdk_dropped_total{instance="once",reason="negative_duration"}', values: 0x17 1x2}
      - {series: 'otelcol_receiver_refused_spans{instance="short-of-memory"}', values: 0+60x20}
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="queue-full"}', values: 0+60x20}
      - {series: 'otelcol_exporter_enqueue_failed_spans{instance="turned-away"}', values: 0x20}
      - {series: 'otelcol_exporter_send_failed_spans{instance="turned-away"}', values: 0+60x20}
      - {series: 'otelcol_receiver_refused_spans{instance="once"}', values: 0x17 50x2}
    alert_rule_test:
      - eval_time: 20m
        alertname: LLMSpansLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: lossy, result: queue_full}
            exp_annotations: {summary: lossy loses 2 spans a second (queue_full).}
      - eval_time: 20m
        alertname: LLMTelemetryDropped
        exp_alerts:
          - exp_labels: {severity: warning, instance: lossy, reason: negative_duration}
            exp_annotations: {summary: Telemetry of lossy is being left out (negative_duration).}
      - eval_time: 20m
        alertname: LLMCollectorLosingSpans
        exp_alerts:
          - exp_labels: {severity: warning, instance: short-of-memory}
            exp_annotations: {summary: The Collector at short-of-memory refuses or drops spans.}
          - exp_labels: {severity: warning, instance: queue-full}
            exp_annotations: {summary: The Collector at queue-full refuses or drops spans.}
          - exp_labels: {severity: warning, instance: turned-away}
            exp_annotations: {summary: The Collector at turned-away refuses or drops spans.}

  - name: a filling queue and a target that went away
    interval: 1m
    input_series:
      - {series: 'otelcol_exporter_queue_size{instance="filling",exporter="otlp_grpc"}', values: 60x10}
      - {series: 'otelcol_exporter_queue_capacity{instance="filling",exporter="otlp_grpc"}', values: 100x10}
      - {series: 'otelcol_exporter_queue_size{instance="draining",exporter="otlp_grpc"}', values: 80-5x10}
      - {series: 'otelcol_exporter_queue_capacity{instance="draining",exporter="otlp_grpc"}', values: 100x10}
      - {series: 'up{job="engines",instance="gone"}', values: 1x4 0x5}
      - {series: 'up{job="engines",instance="restarted"}', values: 1x9 0}
      - {series: 'up{job="gateways",instance="never-ran"}', values: 0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: LLMCollectorQueueFilling
        exp_alerts:
          - exp_labels: {severity: warning, instance: filling, exporter: otlp_grpc}
            exp_annotations: {summary: The queue of otlp_grpc at filling is 60% full.}
      - eval_time: 10m
        alertname: LLMTargetDown
        exp_alerts:
          - exp_labels: {severity: critical, job: engines, instance: gone}
            exp_annotations: {summary: gone has stopped answering scrapes.}

  - name: replicas add up, and jobs do not
    interval: 1m
    input_series:
      - {series: 'otelllm_goodput_tokens_total{job="engines",instance="a",model_name="m"}', values: 0+60x10}
      - {series: 'otelllm_goodput_tokens_total{job="engines",instance="b",model_name="m"}', values: 0+120x10}
      - {series: 'otelllm_goodput_tokens_total{job="gateways",instance="a",model_name="m"}', values: 0+60x10}
    promql_expr_test:
      - expr: job_model:otelllm_goodput_tokens:rate5m
        eval_time: 10m
        exp_samples:
          - {labels: 'job_model:otelllm_goodput_tokens:rate5m{job="engines",model_name="m"}', value: 3}
          - {labels: 'job_model:otelllm_goodput_tokens:rate5m{job="gateways",model_name="m"}', value: 1}

  - name: the V0 series
    interval: 1m
    input_series:
      - {series: "vllm:prompt_tokens_total", values: 0+600x10}
      - {series: "vllm:generation_tokens_total", values: 0+60x10}
      - {series: "vllm:prefix_cache_queries_total", values: 0+240x10}
      - {series: "vllm:prefix_cache_hits_total", values: 0+60x10}
      - {series: "vllm:external_prefix_cache_queries_total", values: 0+120x10}
      - {series: "vllm:external_prefix_cache_hits_total", values: 0+60x10}
      - {series: "vllm:spec_decode_num_drafts_total", values: 0+60x10}
      - {series: "vllm:spec_decode_num_draft_tokens_total", values: 0+240x10}
      - {series: "vllm:spec_decode_num_accepted_tokens_total", values: 0+180x10}
    promql_expr_test:
      - expr: '{__name__=~"vllm:(tokens_total|.*_rate|.*_efficiency|.*_emitted_.*)"}'
        eval_time: 10m
        exp_samples:
          - {labels: "vllm:tokens_total", value: 6600}
          - {labels: "vllm:gpu_prefix_cache_hit_rate", value: 0.25}
          - {labels: "vllm:cpu_prefix_cache_hit_rate", value: 0.5}
          - {labels: "vllm:spec_decode_draft_acceptance_rate", value: 0.75}
          - {labels: "vllm:spec_decode_num_emitted_tokens_total", value: 2400}
          - {labels: "vllm:spec_decode_efficiency", value: 0.8}

  - name: each finding's alert fires for the engine that has it
    interval: 1m
    input_series:
      - {series: 'otelllm_requests_total{model_name="m",instance="bad",outcome="stop"}', values: 0+540x120}
      - {series: 'otelllm_requests_total{model_name="m",instance="bad",outcome="error"}', values: 0+60x120}
      - {series: 'otelllm_requests_total{model_name="m",instance="good",outcome="stop"}', values: 0+60x120}
      - {series: 'otelllm_requests_total{model_name="m",instance="good",outcome="abort"}', values: 0+30x120}
      - {series: 'vllm:num_requests_waiting{model_name="m",instance="bad"}', values: 9x120}
      - {series: 'vllm:num_requests_waiting{model_name="m",instance="good"}', values: 9x120}
      - {series: 'otelllm_request_cause_seconds_total{instance="bad",cause="own"}', values: 0+60x120}
      - {series: 'otelllm_request_cause_seconds_total{instance="bad",cause="stall",reason="gc"}', values: 0+60x120}
      - {series: 'otelllm_request_cause_seconds_total{instance="good",cause="batch"}', values: 0+600x120}
      - {series: 'otelllm_request_cause_seconds_total{instance="good",cause="stall"}', values: 0+6x120}
      - {series: 'otelllm_engine_speed_ratio{instance="bad"}', values: 0.5x120}
      - {series: 'vllm:num_requests_running{instance="bad"}', values: 4x120}
      - {series: 'otelllm_engine_speed_ratio{instance="idle"}', values: 0.5x120}
      - {series: 'vllm:num_requests_running{instance="idle"}', values: 0x120}
      - {series: 'vllm:spec_decode_num_draft_tokens_total{instance="bad"}', values: 0+100x120}
      - {series: 'vllm:spec_decode_num_accepted_tokens_total{instance="bad"}', values: 0+80x90 7220+20x29}
      - {series: 'vllm:spec_decode_num_draft_tokens_total{instance="good"}', values: 0+100x120}
      - {series: 'vllm:spec_decode_num_accepted_tokens_total{instance="good"}', values: 0+20x120}
    alert_rule_test:
      - eval_time: 120m
        alertname: LLMRequestsFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, model_name: m}
            exp_annotations: {summary: "10% of the requests to bad fail or are refused."}
      - eval_time: 120m
        alertname: LLMTimeLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, cause: stall, reason: gc}
            exp_annotations: {summary: "50% of the request time on bad goes to stall (gc)."}
      - eval_time: 120m
        alertname: LLMEngineSlowedDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "bad runs at 50% of its own normal speed."}
      - eval_time: 120m
        alertname: LLMDraftsRejected
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: "The share of draft tokens that bad accepts has fallen to 20%."}
      - eval_time: 120m
        alertname: LLMReplicaOverloaded
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, model_name: m}
            exp_annotations: {summary: "bad gets far more than its share of the requests for m, and has a queue."}
