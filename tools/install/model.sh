#!/usr/bin/env bash
# Installs llama.cpp, and fetches SmolLM2-135M-Instruct (270 MB, Apache-2.0) into .tools/smollm2/.
# Writes it as .tools/smollm2.gguf, and a tiny model for the tests as .tools/tiny.gguf.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

MODEL=$TOOLS/smollm2
URL=${HF_ENDPOINT:-https://huggingface.co}/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main

"$ROOT/tools/install/packages.sh" llama

mkdir -p "$MODEL"
for file in config.json generation_config.json special_tokens_map.json \
  tokenizer.json tokenizer_config.json model.safetensors; do
  [ -f "$MODEL/$file" ] && continue
  need curl "to fetch the model"
  say "fetching $file"
  curl -sSfL --retry 3 -o "$MODEL/$file.part" "$URL/$file" || die "cannot fetch $URL/$file"
  mv "$MODEL/$file.part" "$MODEL/$file"
done

[ -f "$MODEL.gguf" ] && [ -f "$TOOLS/tiny.gguf" ] && exit
say "converting the model to GGUF"
"$TOOLS/llama/bin/python3" "$ROOT/tools/install/write_gguf.py" "$TOOLS"
