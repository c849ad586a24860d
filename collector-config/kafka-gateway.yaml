# Laid over gateway.yaml, makes that gateway read from Kafka:
#
#   out/collector/otelcol --config collector-config/gateway.yaml \
#                         --config collector-config/kafka-gateway.yaml \
#                         --feature-gates processor.tailsamplingprocessor.usetracestate
receivers:
  kafka:
    brokers: ["${env:KAFKA_ADDR:-127.0.0.1:9092}"]
    traces: {topics: [otlp_spans]}
    group_id: otelllm-gateways # which share the partitions between them
    initial_offset: earliest
    # When the memory limiter refuses a message, wait and offer it again.
    message_marking: {after: true, on_permanent_error: true}
    error_backoff:
      enabled: true
      initial_interval: 1s
      max_interval: 10s
      multiplier: 2

connectors:
  otelllm:
    # Every gateway now hears from every replica. Adding the replicas of a
    # service together keeps the series from growing as gateways times replicas.
    resource_attributes: [service.namespace, service.name]

service:
  pipelines:
    traces/all:
      receivers: [kafka]
