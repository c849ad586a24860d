#!/usr/bin/env bash
# Holds otelllm whatif and advise to a real model: records a run of examples/llama,
# predicts from it for other settings, runs those, and prints predicted beside
# measured. It takes about four minutes, and wants a CPU core to itself.
set -euo pipefail
cd "$(dirname "$0")/.."

slots=4 tokens=256 requests=20
slo=(--slo-itl "${SLO_ITL:-500ms}" --slo-ttft "${SLO_TTFT:-5s}")
out=out/tuning

go build -o out/bin/ ./examples/load ./cmd/otelllm
go build -C examples/llama -o ../../out/bin/
mkdir -p $out

# record NAME SLOTS TOKENS LOAD writes $out/NAME.jsonl.
record() {
  rm -f "$out/$1.jsonl"
  : >$out/server.log
  MKL_NUM_THREADS=1 out/bin/llama -model .tools/smollm2.gguf -threads 1 -listen 127.0.0.1:0 \
    -slots "$2" -batch-tokens "$3" -traces-out "$out/$1.jsonl" >>$out/server.log &
  server=$!
  trap 'kill $server 2>/dev/null' EXIT
  # The server's first line ends with the address of the free port that it took.
  until read -r banner <$out/server.log; do
    kill -0 $server
    sleep 0.1
  done
  out/bin/load -url "${banner##* }" -workload examples/llama/workload.csv -requests $requests -speed "$4" >/dev/null
  kill $server
  wait $server
  trap - EXIT
}

# columns picks from the rows of figures in whatif's table.
columns() { awk -F '  +' "/^  (first token|gap|end to end)/ { printf $1 }"; }

# try NAME SLOTS TOKENS LOAD predicts a run, and then makes it.
try() {
  printf '\n%s: %s slots, %s tokens a step, load %s\n' "$@"
  out/bin/otelllm whatif $out/recorded.jsonl --set "max_num_seqs=$2" --set "max_num_batched_tokens=$3" --set "load=$4" >"$out/$1.txt"
  record "$@"
  printf '  %-19s %-10s %-20s %s\n' "" predicted interval measured
  # With nothing changed, the table has no column for the prediction but the replay's.
  # shellcheck disable=SC2016
  paste -d ' ' <(columns '"  %-19s %-10s %-20s\n", $2, (NF > 6 || $6 == "declined" ? $6 : $4), (NF > 6 ? $7 : $6)' <"$out/$1.txt") \
    <(out/bin/otelllm whatif "$out/$1.jsonl" | columns '"%s\n", $3')
}

record recorded $slots $tokens 1
out/bin/otelllm whatif $out/recorded.jsonl
try again $slots $tokens 1
try slots 1 $tokens 1
try budget $slots 96 1
try load $slots $tokens 1.5

echo
out/bin/otelllm advise $out/recorded.jsonl "${slo[@]}" | tee $out/advice.txt
advised() { sed -n "s/^  $1=\([0-9]*\) .*/\1/p" $out/advice.txt | grep . || echo "$2"; }
try advised "$(advised max_num_seqs $slots)" "$(advised max_num_batched_tokens $tokens)" 1
echo
out/bin/otelllm advise $out/advised.jsonl "${slo[@]}" | awk -F '  +' '/met the SLO/ { print "Met the SLO, as measured: " $3 }'
