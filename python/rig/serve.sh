#!/usr/bin/env bash
# Runs the real `vllm serve`, from PATH, with this checkout's plugin and a worker
# that needs no accelerator. MODEL names a real model for the worker to run on the CPU;
# without it the worker invents tokens.
#
# usage: [MODEL=NAME] serve.sh PORT [vllm flags...]
set -euo pipefail
rig=$(cd "$(dirname "$0")" && pwd)
export VLLM_NO_USAGE_STATS=1 VLLM_USE_V1=1 DO_NOT_TRACK=1 VLLM_HOST_IP=127.0.0.1
export PYTHONPATH=$rig:$rig/../src${PYTHONPATH:+:$PYTHONPATH}
[ -n "${MODEL:-}" ] || export HF_HUB_OFFLINE=1
exec vllm serve "${MODEL:-$rig/model}" --served-model-name tiny-llama --host 127.0.0.1 --port "$1" \
  --worker-cls fakegpu.worker.FakeWorker \
  --hf-overrides '{"architectures":["FakeForCausalLM"]}' --enforce-eager --max-model-len 512 "${@:2}"
