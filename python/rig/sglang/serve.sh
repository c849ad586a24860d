#!/usr/bin/env bash
# Runs the real SGLang on a CPU, with this checkout's plugin and the real model.
# Its port for NCCL listens on every interface, so give it a network namespace of its own.
#
# usage: serve.sh PORT [SGLang's flags...]
set -euo pipefail
rig=$(cd "$(dirname "$0")" && pwd)
tools=$rig/../../../.tools
export SGLANG_USE_CPU_ENGINE=1 HF_HUB_OFFLINE=1 TORCHDYNAMO_DISABLE=1 OMP_NUM_THREADS=1 MKL_NUM_THREADS=1
export PYTHONPATH=$rig:$rig/../../src${PYTHONPATH:+:$PYTHONPATH}
exec "$tools/sglang/bin/python" -m sglang.launch_server --model-path "$tools/smollm2" \
  --served-model-name smollm2 --host 127.0.0.1 --port "$1" --dtype float32 --mem-fraction-static 0.5 \
  --device cpu --attention-backend torch_native --sampling-backend pytorch "${@:2}"
