#!/usr/bin/env bash
# Runs a command in which vLLM finds this checkout's plugin and the rig's worker.
#
# usage: env.sh COMMAND [ARG...]
set -euo pipefail
rig=$(cd "$(dirname "$0")" && pwd)
export VLLM_NO_USAGE_STATS=1 VLLM_USE_V1=1 DO_NOT_TRACK=1 VLLM_HOST_IP=127.0.0.1
export PYTHONPATH=$rig:$rig/../src${PYTHONPATH:+:$PYTHONPATH}
[ -n "${MODEL:-}" ] || export HF_HUB_OFFLINE=1
exec "$@"
