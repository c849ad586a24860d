#!/usr/bin/env bash
# Installs Biome, which lints the report's scripts, as .tools/biome/bin/biome.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

version=2.4.10

[ -x "$TOOLS/biome/bin/biome" ] && exit

if have micromamba; then
  conda_install biome biome=$version
else
  need npm "to install Biome, or else micromamba"
  npm install --global --prefix "$TOOLS/biome" @biomejs/biome@$version >&2
fi
