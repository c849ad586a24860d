# shellcheck shell=bash
# Shared by the scripts that run an example server.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# serve LOG COMMAND... starts a server on a free port, and sets server and url. The
# server's first line ends with its address.
serve() {
  : >"$1"
  "${@:2}" -listen 127.0.0.1:0 >>"$1" &
  server=$!
  trap 'kill $server 2>/dev/null || true' EXIT
  until read -r url <"$1"; do
    kill -0 $server
    sleep 0.1
  done
  url=${url##* }
}

# stop waits for the server to write its files.
stop() {
  kill $server
  wait $server
  trap - EXIT
}
