# shellcheck shell=bash
# Shared by the install scripts. Each of those makes one tool available, on
# PATH or under .tools/, and does nothing if it already is.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
TOOLS=$ROOT/.tools
mkdir -p "$TOOLS"

say() { echo "$(basename "$0"): $*" >&2; }

die() {
  say "$@"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# need COMMAND WHY stops, naming what is missing.
need() { have "$1" || die "$1 is not on PATH; it is needed $2"; }

# locate NAME prints the path of a tool, or fails if there is none. It looks in
# .tools/NAME/, .tools/NAME/bin/ and on PATH, as the integration tests do.
locate() { PATH=$TOOLS/$1:$TOOLS/$1/bin:$PATH command -v "$1"; }

# conda_install DIR PACKAGE... creates the environment .tools/DIR.
conda_install() {
  need micromamba "to install ${*:2}"
  say "installing ${*:2} from conda-forge"
  micromamba create -qy -c conda-forge -p "$TOOLS/$1" "${@:2}" >&2
}

can_apt() { have apt-get && [ "$(id -u)" = 0 ]; }

apt_install() {
  say "installing $* with apt-get"
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$@" >&2
}

# pip_install DIR PACKAGE... creates the virtual environment .tools/DIR.
pip_install() {
  need python3 "to install ${*:2}"
  say "installing ${*:2} from PyPI"
  python3 -m venv "$TOOLS/$1"
  "$TOOLS/$1/bin/pip" install -q "${@:2}" >&2
}
