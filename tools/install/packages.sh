#!/usr/bin/env bash
# packages.sh NAME... installs each tool that needs no more than a package, in .tools/NAME.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

for name; do
  bin=$TOOLS/$name/bin
  case $name in
  biome) [ -x "$bin/biome" ] || conda_install biome biome=2.4.10 ;;
  duckdb) "$bin/python" -c 'import duckdb' 2>/dev/null || pip_install duckdb duckdb==2.0.1 ;;
  # Not one on PATH: it must be version 2, and built with a Go as new as this module's.
  lint) [ -x "$bin/golangci-lint" ] || conda_install lint golangci-lint=2.12.2 ;;
  # Not one on PATH: examples/llama works with this build's libraries alone.
  llama) [ -x "$bin/llama-server" ] || conda_install llama 'llama.cpp=9222=cpu*' python gguf numpy ;;
  # In llama.cpp's environment, it crashes when it loads a model.
  ollama) locate ollama >/dev/null || conda_install ollama 'ollama=0.24.0=cpu*' ;;
  # What checks and builds the Python package. It needs Python 3.10.
  python)
    "$bin/python" -c 'import msgspec' 2>/dev/null ||
      pip_install python build==1.6.1 msgspec==0.23.0 mypy==2.5.0 pytest==9.2.0 ruff==0.17.8 wandb==0.32.0
    ;;
  *) die "no such tool: $name" ;;
  esac
done
