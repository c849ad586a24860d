#!/usr/bin/env bash
# Runs the example engine under the built-in load, then explains the slowest
# request and writes a report. Everything is left in out/.
# shellcheck source=tools/serve.sh
. "$(dirname "$0")/serve.sh"

echo "Building..."
go build -o out/bin/ ./examples/engine ./examples/load ./cmd/otelllm

serve out/engine.log out/bin/engine -traces-out out/traces.jsonl -metrics-out out/metrics.txt

echo "Sending the built-in workload to the example engine, whose model is simulated (about 10 s)..."
echo
out/bin/load -url "$url"
stop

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
