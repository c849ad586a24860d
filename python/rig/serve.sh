#!/usr/bin/env bash
# Runs the real `vllm serve`, from PATH, with this checkout's plugin and a worker
# that needs no accelerator. MODEL names a real model for the worker to run on the CPU;
# without it the worker invents tokens.
#
# usage: [MODEL=NAME] serve.sh PORT [vllm flags...]
set -euo pipefail
rig=$(cd "$(dirname "$0")" && pwd)
exec "$rig/env.sh" vllm serve "${MODEL:-$rig/model}" --served-model-name tiny-llama --host 127.0.0.1 --port "$1" \
  --worker-cls fakegpu.worker.FakeWorker \
  --hf-overrides '{"architectures":["FakeForCausalLM"]}' --enforce-eager --max-model-len 512 "${@:2}"
