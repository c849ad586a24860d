#!/usr/bin/env bash
# Installs the tools that check and build the Python package, in .tools/python.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

[ -x "$TOOLS/python/bin/wandb" ] && exit

need python3 "to check the Python package (Python 3.10 or later)"
say "installing build, mypy, pytest, ruff and wandb"
python3 -m venv "$TOOLS/python"
"$TOOLS/python/bin/pip" install -q build==1.6.1 mypy==2.5.0 pytest==9.2.0 ruff==0.17.8 wandb==0.32.0 >&2
