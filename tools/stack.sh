#!/usr/bin/env bash
# Runs Jaeger, Prometheus and the example engine under load, on loopback, until
# interrupted or for about an hour. The ports can be set in the environment.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/install/lib.sh"
cd "$ROOT"

engine=127.0.0.1:${ENGINE_PORT:-8000}
prometheus=127.0.0.1:${PROMETHEUS_PORT:-9090}
export JAEGER_HTTP_ADDR=127.0.0.1:${JAEGER_PORT:-16686}
export JAEGER_OTLP_ADDR=127.0.0.1:${OTLP_PORT:-4317}

for addr in "$engine" "$prometheus" "$JAEGER_HTTP_ADDR" "$JAEGER_OTLP_ADDR"; do
  if (: <>"/dev/tcp/${addr/://}") 2>/dev/null; then
    die "$addr is in use; set ENGINE_PORT, PROMETHEUS_PORT, JAEGER_PORT or OTLP_PORT"
  fi
done

need curl "to see when a server is ready"
tools/install/prometheus.sh
tools/install/jaeger.sh
[ ! -d "$TOOLS/jaeger/ui" ] || export JAEGER_UI_DIR=$TOOLS/jaeger/ui
go build -o out/bin/ ./examples/engine ./examples/load

dir=out/stack
mkdir -p $dir
echo "scrape_configs: [{job_name: engine, scrape_interval: 2s, static_configs: [{targets: ['$engine']}]}]" >$dir/prometheus.yaml

# Last started, first stopped, so that the engine can still reach Jaeger.
pids=
stop() {
  for pid in $pids; do
    kill "$pid" 2>/dev/null || true
    wait "$pid" || true
  done
}
trap stop EXIT
trap 'exit 0' INT TERM

# start NAME READY_URL COMMAND... waits up to 90 seconds for a server, unless it exits.
start() {
  "${@:3}" >"$dir/$1.log" 2>&1 &
  pids="$! $pids"
  local deadline=$((SECONDS + 90))
  until curl -sf --noproxy '*' --max-time 2 -o /dev/null "$2"; do
    kill -0 $! 2>/dev/null && ((SECONDS < deadline)) || die "$1 did not start; see $dir/$1.log"
    sleep 0.2
  done
}

start jaeger "$JAEGER_HTTP_ADDR/api/services" "$(locate jaeger)" --config examples/stack/jaeger.yaml
start prometheus "$prometheus/-/ready" "$(locate prometheus)" --config.file=$dir/prometheus.yaml \
  --storage.tsdb.path=$dir/prometheus --web.listen-address="$prometheus" --enable-feature=exemplar-storage
start engine "$engine/health" env OTEL_EXPORTER_OTLP_ENDPOINT="http://$JAEGER_OTLP_ADDR" out/bin/engine -listen "$engine"

cat <<END
Jaeger       http://$JAEGER_HTTP_ADDR/search?service=example-engine&operation=preempted
Prometheus   http://$prometheus/graph?g0.expr=vllm:num_requests_running&g0.tab=0&g0.range_input=5m
Engine       http://$engine/metrics   (its model is simulated)

The first preemptions come in about 15 seconds. Logs are in $dir/. Ctrl-C stops everything.
END

out/bin/load -url "http://$engine" -speed 0.5 -requests 20000 &
pids="$! $pids"
wait $!
