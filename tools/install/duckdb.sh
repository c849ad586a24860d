#!/usr/bin/env bash
# Installs DuckDB's Python package, which queries the history, in .tools/duckdb.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

"$TOOLS/duckdb/bin/python" -c 'import duckdb' 2>/dev/null && exit

need python3 "to run DuckDB"
say "installing duckdb"
python3 -m venv "$TOOLS/duckdb"
"$TOOLS/duckdb/bin/pip" install -q duckdb==2.0.1 >&2
