#!/usr/bin/env bash
# Installs SGLang 1.0.1 for a CPU, in .tools/sglang, for the plugin's tests.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

python=$TOOLS/sglang/bin/python
[ -x "$TOOLS/sglang/bin/sglang" ] && exit

# PyPI's PyTorch comes with CUDA.
[ -x "$python" ] || conda_install sglang python=3.12 'pytorch=2.13=cpu*' 'torchvision=*=cpu*' pip
say "installing SGLang 1.0.1 from PyPI"
"$python" -m pip install -q -r "$ROOT/python/rig/sglang/requirements.txt" >&2
"$python" -m pip install -q --no-deps sglang==1.0.1 >&2
