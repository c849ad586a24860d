# Jaeger, Tempo, Prometheus and Grafana for one machine, behind a stock Collector.
#
#   docker compose -f collector-config/compose.yaml up
#
# A gateway on the same machine needs gateway-compose.yaml.
#
# Nothing here asks for a password, so every port is published on loopback only.
name: otelllm

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config, /etc/otelcol/stock.yaml]
    environment:
      OTLP_ADDR: 0.0.0.0:4317
    volumes:
      - ./stock.yaml:/etc/otelcol/stock.yaml:ro
    ports:
      - 127.0.0.1:4317:4317
    depends_on: [jaeger, tempo]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports:
      - 127.0.0.1:16686:16686
      - 127.0.0.1:14317:4317 # for gateway.yaml, run on the host

  tempo:
    image: grafana/tempo:2.9.0
    command: [-config.file=/etc/tempo.yaml]
    volumes:
      - ./tempo.yaml:/etc/tempo.yaml:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    volumes:
      - ./prometheus:/etc/prometheus:ro
    extra_hosts:
      - host.docker.internal:host-gateway
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor # may follow an exemplar into Explore
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/otelllm.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/otelllm.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/otelllm.yaml:ro
      - ./grafana/otelllm.json:/etc/grafana/dashboards/otelllm.json:ro
    ports:
      - 127.0.0.1:3000:3000
    depends_on: [prometheus, jaeger, tempo]
