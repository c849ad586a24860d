#!/usr/bin/env bash
# Installs a vLLM for the plugin's tests, which run it without an accelerator.
#
#   vllm.sh              0.10.2, from conda-forge, in .tools/vllm
#   vllm.sh vllm-latest  0.36.0, from PyPI, in .tools/vllm-latest (about 10 GB)
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

if [ "${1:-}" = vllm-latest ]; then
  [ -x "$TOOLS/vllm-latest/bin/vllm" ] && exit
  need python3 "to install vLLM (Python 3.11 or later)"
  say "installing vLLM 0.36.0 from PyPI"
  python3 -m venv "$TOOLS/vllm-latest"
  "$TOOLS/vllm-latest/bin/pip" install -q vllm==0.36.0 >&2
  exit
fi

if [ ! -x "$TOOLS/vllm/bin/vllm" ]; then
  conda_install vllm -f "$ROOT/python/rig/conda-deps.txt"
  # The package asks for CUDA. Installing it by URL skips its dependencies.
  url=$(micromamba search -c conda-forge vllm=0.10.2 | awk '$1 == "URL" {print $2}')
  micromamba install -qy -p "$TOOLS/vllm" "$url" >&2
fi
python=$TOOLS/vllm/bin/python
"$python" -c 'import prometheus_fastapi_instrumentator' 2>/dev/null ||
  "$python" -m pip install -q --no-deps prometheus-fastapi-instrumentator==8.1.0 >&2
