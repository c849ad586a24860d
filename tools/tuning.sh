#!/usr/bin/env bash
# Holds otelllm whatif and advise to a real model: records a run of examples/llama,
# predicts from it for other settings, runs those, and then follows advise. It ends
# with the table of docs/tuning.md, takes about four minutes, and wants an idle machine.
#
# The workload is five bursts of four chats and a long prompt, so the slots run out,
# the long prompt stalls the chats, and more load makes the bursts overlap.
# shellcheck source=tools/serve.sh
. "$(dirname "$0")/serve.sh"

model=${MODEL:-.tools/smollm2.gguf}
slots=4 tokens=256
out=out/tuning
seconds='function seconds(text) { return text / (text ~ /µs/ ? 1e6 : text ~ /ms/ ? 1e3 : 1) }'

go build -o out/bin/ ./examples/load ./cmd/otelllm
go build -C examples/llama -o ../../out/bin/
rm -rf $out
mkdir -p $out

# record NAME SLOTS TOKENS LOAD writes $out/NAME.jsonl.
record() {
  echo "running $2 slots, $3 tokens a step, load $4" >&2
  MKL_NUM_THREADS=1 serve $out/server.log out/bin/llama -model "$model" -threads 1 -slots "$2" -batch-tokens "$3" -traces-out "$out/$1.jsonl"
  out/bin/load -url "$url" -workload examples/llama/workload.csv -speed "$4" >/dev/null
  stop
}

# try NAME SLOTS TOKENS LOAD predicts a run, makes it, and adds its row to the table.
try() {
  out/bin/otelllm whatif $out/recorded.jsonl --set "max_num_seqs=$2" --set "max_num_batched_tokens=$3" --set "load=$4" >"$out/$1.predicted.txt"
  record "$@"
  out/bin/otelllm whatif "$out/$1.jsonl" >"$out/$1.measured.txt"
  awk -F '  +' -v row="| $1: $2, $3, $4 |" "$seconds"'
    !/^  (first token|gap|end to end)/ { next }
    FNR == NR { measured[$2] = $3; next }
    {
      # With nothing changed, the replay is the prediction, and has no second column.
      predicted = $6 ~ / to / ? $4 : $6 ? $6 : "declined"
      bounded = split($6 ~ / to / ? $6 : $7, ends, " to ") == 2
      truth = seconds(measured[$2])
      mark = bounded && (truth < seconds(ends[1]) || truth > seconds(ends[2])) ? "**" : ""
      row = row " " mark predicted " / " measured[$2] mark " |"
    }
    END { print row }' "$out/$1.measured.txt" "$out/$1.predicted.txt" >>$out/table.md
}

cat >$out/table.md <<'END'
| slots, tokens, load | first token, mean | p99 | gap, mean | p99 | end to end, mean | p99 |
|---|---|---|---|---|---|---|
END
record recorded $slots $tokens 1
out/bin/otelllm whatif $out/recorded.jsonl | tee $out/recorded.txt
try again $slots $tokens 1
try slots 2 $tokens 1
try budget $slots 128 1
try load $slots $tokens 2

# The SLO is relative to the recorded run, so that a machine of any speed misses it.
limit() { awk -F '  +' -v name="$1" -v factor="$2" "$seconds"' $2 == name { printf "%.2fs", factor * seconds($3) + 0.005 }' $out/recorded.txt; }
slo=(--slo-itl "$(limit 'gap, p99' 0.5)" --slo-ttft "$(limit 'first token, p99' 1.5)")
out/bin/otelllm advise $out/recorded.jsonl "${slo[@]}" | tee $out/advice.txt
advised() { sed -n "s/^  $1=\([0-9]*\) .*/\1/p" $out/advice.txt | grep . || echo "$2"; }
try advised "$(advised max_num_seqs $slots)" "$(advised max_num_batched_tokens $tokens)" 1
out/bin/otelllm advise $out/advised.jsonl "${slo[@]}" >$out/advice-followed.txt

# met FILE COLUMN prints a share of requests that met the SLO, from a table of advise.
met() { awk -F '  +' -v column="$2" '/^  met the SLO/ { share = $column } END { print share ? share : "an unknown share" }' "$out/$1.txt"; }
after=4
if grep -q 'change:$' $out/advice.txt; then after=5; fi
printf '\n%s\n\n' "$(cat $out/table.md)"
echo "Of the recorded run's requests, $(met advice 3) met \`${slo[*]}\`." \
  "For its advice, \`advise\` predicted $(met advice $after), and $(met advice-followed 3) did."
