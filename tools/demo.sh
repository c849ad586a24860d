#!/usr/bin/env bash
# Runs the example engine under the built-in load, then explains the slowest
# request and writes a report. Everything is left in out/.
set -euo pipefail
cd "$(dirname "$0")/.."

echo "Building..."
go build -o out/bin/ ./examples/engine ./examples/load ./cmd/otelllm

# The engine's first line ends with the address of the free port that it took.
: >out/engine.log
out/bin/engine -listen 127.0.0.1:0 -traces-out out/traces.jsonl -metrics-out out/metrics.txt >>out/engine.log &
engine=$!
trap 'kill $engine 2>/dev/null' EXIT
until read -r banner <out/engine.log; do
  kill -0 $engine
  sleep 0.1
done

echo "Sending the built-in workload to the example engine, whose model is simulated (about 10 s)..."
echo
out/bin/load -url "${banner##* }"
kill $engine
wait $engine
trap - EXIT

echo
out/bin/otelllm explain out/traces.jsonl
echo
out/bin/otelllm explain out/traces.jsonl --request slowest
out/bin/otelllm report out/traces.jsonl -o out/report.html
cat <<'END'

out/report.html    open it in a browser
out/traces.jsonl   try: out/bin/otelllm explain out/traces.jsonl --request r110
out/metrics.txt    what Prometheus would have scraped
END
