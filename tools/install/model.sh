#!/usr/bin/env bash
# Fetches SmolLM2-135M-Instruct (270 MB, Apache-2.0) into .tools/smollm2/, and
# converts it to .tools/smollm2.gguf for llama.cpp and Ollama.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

MODEL=$TOOLS/smollm2
URL=${HF_ENDPOINT:-https://huggingface.co}/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main

mkdir -p "$MODEL"
for file in config.json generation_config.json special_tokens_map.json \
  tokenizer.json tokenizer_config.json model.safetensors; do
  [ -f "$MODEL/$file" ] && continue
  need curl "to fetch the model"
  say "fetching $file"
  curl -sSfL --retry 3 -o "$MODEL/$file.part" "$URL/$file" || die "cannot fetch $URL/$file"
  mv "$MODEL/$file.part" "$MODEL/$file"
done

[ -f "$MODEL.gguf" ] && exit
"$ROOT/tools/install/llama.sh"
PATH=$TOOLS/llama/bin:$PATH
say "converting the model to GGUF"
python3 "$ROOT/tools/install/smollm2_gguf.py" "$MODEL" "$MODEL.gguf.part"
mv "$MODEL.gguf.part" "$MODEL.gguf"
