#!/usr/bin/env bash
# Installs DuckDB's Python package, which queries the history, in .tools/duckdb.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

"$TOOLS/duckdb/bin/python" -c 'import duckdb' 2>/dev/null || pip_install duckdb duckdb==2.0.1
