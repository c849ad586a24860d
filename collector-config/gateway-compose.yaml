# Laid over gateway.yaml, for a gateway on the machine that runs compose.yaml:
#
#   out/collector/otelcol --config collector-config/gateway.yaml --config collector-config/gateway-compose.yaml \
#     --feature-gates processor.tailsamplingprocessor.usetracestate
#
# It leaves port 4317 to the stock Collector there. Its metrics are on every
# interface, since Prometheus cannot reach the host's loopback from its container.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_ADDR:-127.0.0.1:24317}

exporters:
  prometheus:
    endpoint: ${env:METRICS_ADDR:-0.0.0.0:8889}

service:
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:HEALTH_HOST:-0.0.0.0}
                port: ${env:HEALTH_PORT:-8888}
