#!/usr/bin/env bash
# Serves three chats on a real model while one long prompt arrives, prints the
# replies, and explains the slowest request. Everything is left in out/.
# shellcheck source=tools/serve.sh
. "$(dirname "$0")/serve.sh"

tools/install/model.sh
PATH=$PWD/.tools/llama/bin:$PATH # for its python3

echo "Building..."
go build -o out/bin/ ./cmd/otelllm
go build -C examples/llama -o ../../out/bin/

# The trace of an earlier run stays until this one has worked.
work=out/model
rm -rf $work
mkdir $work
serve $work/server.log out/bin/llama -model .tools/smollm2.gguf -traces-out $work/traces.jsonl

# chat ID TENANT MAX_TOKENS TEXT sends a chat in the background.
ids=() clients=()
chat() {
  curl -sSf --noproxy '*' --max-time 600 -o "$work/$1" -H "X-Request-Id: $1" -H "X-Tenant: $2" "$url/v1/chat/completions" \
    -d "{\"max_tokens\": $3, \"messages\": [{\"role\": \"user\", \"content\": \"$4\"}]}" &
  ids+=("$1") clients+=($!)
}

echo "Sending three chats to SmolLM2-135M-Instruct, and then a long prompt (about 15 s)..."
chat sky support 40 "Why is the sky blue?"
chat tea support 40 "How do I make a cup of tea?"
chat moon support 40 "Tell me about the Moon."
until curl -sSf --noproxy '*' "$url/metrics" | grep '^vllm:time_to_first_token_seconds_count.* 3$' >/dev/null; do
  kill -0 "$server" "${clients[@]}"
  sleep 0.05
done
log=$(for day in $(seq 60); do printf 'On day %d the ship sailed on through the rain. ' "$day"; done)
chat long-prompt batch 12 "$log What was the weather like?"

for i in "${!ids[@]}"; do
  wait "${clients[i]}"
  python3 - "$work/${ids[i]}" <<'END'
import json, sys, textwrap
reply = json.load(open(sys.argv[1]))
choice = reply["choices"][0]
text = choice["message"]["content"] + ("..." if choice["finish_reason"] == "length" else "")
print(f"\n{reply['id']} ({reply['usage']['prompt_tokens']} tokens of prompt):")
print(textwrap.fill(" ".join(text.split()), 80, initial_indent="  ", subsequent_indent="  "))
END
done
stop
mv "$work/traces.jsonl" out/model.traces.jsonl

echo
out/bin/otelllm explain out/model.traces.jsonl --request slowest
echo
echo "out/model.traces.jsonl   try: out/bin/otelllm explain out/model.traces.jsonl"
