#!/usr/bin/env bash
# Installs the tools that check and build the Python package, in .tools/python. They need Python 3.10.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

"$TOOLS/python/bin/python" -c "import msgspec" 2>/dev/null ||
  pip_install python build==1.6.1 msgspec==0.23.0 mypy==2.5.0 pytest==9.2.0 ruff==0.17.8 wandb==0.32.0
