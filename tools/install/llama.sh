#!/usr/bin/env bash
# Installs llama.cpp's server and libraries, and writes .tools/tiny.gguf, the model
# that the tests give to it and to Ollama. A llama.cpp on PATH is not used, since
# examples/llama works with this build's libraries alone.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

PATH=$TOOLS/llama/bin:$PATH
[ -x "$TOOLS/llama/bin/llama-server" ] || conda_install llama 'llama.cpp=9222=cpu*' python gguf numpy

[ -f "$TOOLS/tiny.gguf" ] && exit
python3 "$ROOT/tools/install/tiny_gguf.py" "$TOOLS/tiny.gguf.part"
mv "$TOOLS/tiny.gguf.part" "$TOOLS/tiny.gguf"
