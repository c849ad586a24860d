groups:
  # For a target of 99% of requests within their SLO over 30 days: 0.01 is the
  # budget. The long window shows that much was spent; the short, that it goes on.
  - name: otelllm-slo-burn
    rules:
      - alert: LLMSLOBurnFast # 2% of the budget in an hour
        expr: |
          job_model:otelllm_slo_bad_requests:ratio_rate1h > 14.4 * 0.01
          and job_model:otelllm_slo_bad_requests:ratio_rate5m > 14.4 * 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's requests for {{ $labels.model_name }} missed their SLO."
      - alert: LLMSLOBurnSlow # 5% of the budget in six hours
        expr: |
          job_model:otelllm_slo_bad_requests:ratio_rate6h > 6 * 0.01
          and job_model:otelllm_slo_bad_requests:ratio_rate30m > 6 * 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last six hours' requests for {{ $labels.model_name }} missed their SLO."

  - name: otelllm-engine
    rules:
      # A hung engine sends no spans, so only a scrape of the engine shows this.
      - alert: LLMEngineHung
        expr: otelllm_stalled_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has requests for {{ $labels.model_name }} but has made no step, output or finish for {{ $value | humanizeDuration }}."
      - alert: LLMPreemptionStorm
        expr: |
          sum by (job, instance, model_name, engine) (rate(vllm:num_preemptions_total[5m])) > 0.05
          > 0.2 * sum by (job, instance, model_name, engine) (rate(otelllm_requests_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} preempts {{ $value | humanize }} requests a second, over one for every five that end."
      # A full cache that keeps nobody waiting is only well used.
      - alert: LLMKVCachePressure
        expr: |
          avg_over_time(vllm:kv_cache_usage_perc[5m]) > 0.9
          unless max_over_time(vllm:num_requests_waiting[5m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The KV cache of {{ $labels.instance }} is {{ $value | humanizePercentage }} full."

  # These are the findings of otelllm explain, as far as metrics can tell them.
  - name: otelllm-findings
    rules:
      - alert: LLMRequestsFailing
        expr: |
          sum by (job, instance, model_name, engine) (rate(otelllm_requests_total{outcome=~"error|abandoned|rejected"}[5m]))
          / sum by (job, instance, model_name, engine) (rate(otelllm_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.instance }} fail or are refused."
      # Sharing steps is a healthy engine's price, which only the SLO can call too high.
      - alert: LLMTimeLost
        expr: |
          sum by (job, instance, model_name, engine, cause, reason) (rate(otelllm_request_cause_seconds_total{cause!~"own|prefill|batch|peer"}[5m]))
          / ignoring (cause, reason) group_left sum by (job, instance, model_name, engine) (rate(otelllm_request_cause_seconds_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the request time on {{ $labels.instance }} goes to {{ $labels.cause }}{{ with $labels.reason }} ({{ . }}){{ end }}."
      - alert: LLMEngineSlowedDown
        expr: otelllm_engine_speed_ratio < 0.75 and on (job, instance, model_name, engine) vllm:num_requests_running > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs at {{ $value | humanizePercentage }} of its own normal speed."
      - alert: LLMDraftsRejected
        expr: |
          rate(vllm:spec_decode_num_accepted_tokens_total[10m]) / rate(vllm:spec_decode_num_draft_tokens_total[10m])
          < 0.75 * rate(vllm:spec_decode_num_accepted_tokens_total[6h]) / rate(vllm:spec_decode_num_draft_tokens_total[6h])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The share of draft tokens that {{ $labels.instance }} accepts has fallen to {{ $value | humanizePercentage }}."
      - alert: LLMReplicaOverloaded
        expr: |
          sum by (job, instance, model_name, engine) (rate(otelllm_requests_total[10m]))
          > on (job, model_name) group_left 1.5 * avg by (job, model_name) (sum by (job, instance, model_name, engine) (rate(otelllm_requests_total[10m])))
          and on (job, instance, model_name, engine) avg_over_time(vllm:num_requests_waiting[10m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets far more than its share of the requests for {{ $labels.model_name }}, and has a queue."

  - name: otelllm-telemetry-loss
    rules:
      - alert: LLMSpansLost
        expr: sum by (job, instance, result) (rate(otelllm_sdk_spans_total{result!="exported"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses {{ $value | humanize }} spans a second ({{ $labels.result }})."
      - alert: LLMTelemetryDropped
        expr: sum by (job, instance, reason) (rate(otelllm_sdk_dropped_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Telemetry of {{ $labels.instance }} is being left out ({{ $labels.reason }})."
      - alert: LLMCollectorLosingSpans
        expr: |
          sum by (job, instance) (
            rate(otelcol_receiver_refused_spans[5m]) > 0
            or rate(otelcol_exporter_enqueue_failed_spans[5m]) > 0
            or rate(otelcol_exporter_send_failed_spans[5m]) > 0
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The Collector at {{ $labels.instance }} refuses or drops spans."
      - alert: LLMCollectorQueueFilling
        expr: otelcol_exporter_queue_size / otelcol_exporter_queue_capacity > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.exporter }} at {{ $labels.instance }} is {{ $value | humanizePercentage }} full."
      # Targets that never answered are left alone: not everyone runs a gateway.
      - alert: LLMTargetDown
        expr: up{job=~"engines|gateways"} == 0 and max_over_time(up[1d]) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has stopped answering scrapes."
