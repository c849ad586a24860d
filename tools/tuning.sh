#!/usr/bin/env bash
# Holds otelllm whatif and advise to a real model: records a run of examples/llama,
# predicts from it for other settings, runs those, and then follows advise. It takes
# about four minutes, and wants an idle machine.
#
# The workload is five bursts of four chats and a long prompt, so the slots run out,
# the long prompt stalls the chats, and more load makes the bursts overlap.
# shellcheck source=tools/serve.sh
. "$(dirname "$0")/serve.sh"

model=${MODEL:-.tools/smollm2.gguf}
slots=4 tokens=256
out=out/tuning

go build -o out/bin/ ./examples/load ./cmd/otelllm
go build -C examples/llama -o ../../out/bin/
rm -rf $out
mkdir -p $out

# record NAME SLOTS TOKENS LOAD writes $out/NAME.jsonl, and prints its latencies.
record() {
  printf '\n== Measured, with %s slots, %s tokens a step and load %s\n' "${@:2}"
  MKL_NUM_THREADS=1 serve $out/server.log out/bin/llama -model "$model" -threads 1 -slots "$2" -batch-tokens "$3" -traces-out "$out/$1.jsonl"
  out/bin/load -url "$url" -workload examples/llama/workload.csv -speed "$4"
  stop
  out/bin/otelllm whatif "$out/$1.jsonl" | tee "$out/$1.txt"
}

# try NAME SLOTS TOKENS LOAD predicts a run, and then makes it.
try() {
  printf '\n== Predicted, from the first run\n'
  out/bin/otelllm whatif $out/recorded.jsonl --set "max_num_seqs=$2" --set "max_num_batched_tokens=$3" --set "load=$4"
  record "$@"
}

record recorded $slots $tokens 1
try again $slots $tokens 1
try slots 2 $tokens 1
try budget $slots 128 1
try load $slots $tokens 2

# The SLO is relative to the recorded run, so that a machine of any speed misses it.
seconds='function seconds(text) { return text / (text ~ /µs/ ? 1e6 : text ~ /ms/ ? 1e3 : 1) }'
limit() { awk -F '  +' -v name="$1" -v factor="$2" "$seconds"' $2 == name { printf "%.2fs", factor * seconds($3) + 0.005 }' $out/recorded.txt; }
slo=(--slo-itl "$(limit 'gap, p99' 0.5)" --slo-ttft "$(limit 'first token, p99' 1.5)")
printf '\n== Advised, from the first run\n'
out/bin/otelllm advise $out/recorded.jsonl "${slo[@]}" | tee $out/advice.txt
advised() { sed -n "s/^  $1=\([0-9]*\) .*/\1/p" $out/advice.txt | grep . || echo "$2"; }
try advised "$(advised max_num_seqs $slots)" "$(advised max_num_batched_tokens $tokens)" 1
out/bin/otelllm advise $out/advised.jsonl "${slo[@]}"
