#!/usr/bin/env bash
# Installs a vLLM for the plugin's tests, which run it without an accelerator.
#
#   vllm.sh              0.10.2, from conda-forge, in .tools/vllm
#   vllm.sh vllm-latest  0.36.0, from PyPI, in .tools/vllm-latest (about 10 GB, and Python 3.11)
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

if [ "${1:-}" = vllm-latest ]; then
  [ -x "$TOOLS/vllm-latest/bin/vllm" ] || pip_install vllm-latest vllm==0.36.0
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
