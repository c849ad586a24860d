# A gateway for a fleet: derives metrics from every span, then keeps the traces
# of failed and slow requests and a share of the rest.
#
#   out/collector/otelcol --config collector-config/gateway.yaml \
#     --feature-gates processor.tailsamplingprocessor.usetracestate
#
# The gate gives the share its weight. Without it, a summary of the kept traces
# overstates failures.
#
# Every address is on loopback unless you say otherwise. Beside compose.yaml, which
# has port 4317, add --config collector-config/gateway-compose.yaml.
#
# These variables change it; each has its default where it is used.
#   OTLP_ADDR                 where engines send spans
#   METRICS_ADDR              where the derived metrics are served
#   HEALTH_HOST, HEALTH_PORT  where the Collector's own metrics are served
#   BACKEND_ADDR              Jaeger or Tempo; the default is the compose file's Jaeger
#   KEEP_PERCENT              the share of ordinary traces to keep
#   MEMORY_LIMIT_MIB          from 80% of this, spans are refused and their senders retry
#   QUEUE_DIR                 the disk queue, of up to 10 GB; one for each gateway
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_ADDR:-127.0.0.1:4317}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: ${env:MEMORY_LIMIT_MIB:-4096}

  tail_sampling:
    # A request's outcome arrives with its last span, however long it ran. So a
    # trace is kept as soon as any span earns it, and no refusal is remembered:
    # do not add a non_sampled_cache_size.
    sampling_strategy: span-ingest
    decision_wait: 2m
    decision_wait_after_root_received: 5s
    num_traces: 100000 # past this, the oldest give way
    decision_cache:
      sampled_cache_size: 500000 # for the spans that follow a decision to keep
    policies:
      - name: losses
        type: string_attribute
        string_attribute: {key: otelllm.loss.reason, values: [.+], enabled_regex_matching: true}
      - name: failed
        type: string_attribute
        string_attribute: {key: otelllm.outcome, values: [error, abandoned]}
      - name: missed-slo
        type: string_attribute
        string_attribute: {key: otelllm.slo.result, values: [missed]}
      - name: slow # for engines that were given no SLO
        type: ottl_condition
        ottl_condition:
          error_mode: ignore
          span:
            - span.attributes["gen_ai.latency.time_to_first_token"] > 10.0
      # This comes last, since the first policy that matches sets the weight.
      - name: share # of requests and of scheduler windows alike, by trace id
        type: and
        and:
          and_sub_policy:
            # Drawn on an earlier span, a request that then fails would get a share's
            # weight, though it was certain to be kept.
            - name: outcome-is-known
              type: ottl_condition
              ottl_condition:
                error_mode: ignore
                span: [IsRootSpan(), span.name == "llm_request", span.name == "step"]
            - name: drawn
              type: probabilistic
              probabilistic: {sampling_percentage: "${env:KEEP_PERCENT:-5}"}

connectors:
  otelllm:
  forward:

exporters:
  prometheus:
    endpoint: ${env:METRICS_ADDR:-127.0.0.1:8889}
    enable_open_metrics: true # for exemplars
    without_scope_info: true
    metric_expiration: 1m # after the connector has let an engine go

  otlp_grpc: # Jaeger or Tempo
    endpoint: ${env:BACKEND_ADDR:-127.0.0.1:14317}
    tls: {insecure: true}
    retry_on_failure:
      max_elapsed_time: 0 # for ever: the queue's size is the limit
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 10000000000
      batch: {min_size: 1000000, max_size: 3000000} # receivers take 4 MiB

extensions:
  file_storage:
    directory: ${env:QUEUE_DIR:-otelcol-queue}
    create_directory: true

service:
  extensions: [file_storage]
  pipelines:
    # One memory limiter, ahead of both branches. If one branch alone refused a
    # batch, the sender would retry it and the other would count it twice.
    traces/all:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otelllm, forward]
    traces/kept:
      receivers: [forward]
      processors: [tail_sampling]
      exporters: [otlp_grpc]
    metrics:
      receivers: [otelllm]
      exporters: [prometheus]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:HEALTH_HOST:-127.0.0.1}
                port: ${env:HEALTH_PORT:-8888}
