#!/usr/bin/env bash
# Installs Jaeger as .tools/jaeger/jaeger and its UI as .tools/jaeger/ui.
# A Jaeger 2 release on PATH is used as it is, since releases embed the UI.
# shellcheck source=tools/install/lib.sh
. "$(dirname "$0")/lib.sh"

DIR=$TOOLS/jaeger

build_server() (
  local package=github.com/jaegertracing/jaeger/cmd/jaeger
  need go "to build Jaeger"
  say "building Jaeger, which takes several minutes"
  mkdir -p "$DIR"
  cd "$DIR"
  [ -f go.mod ] || go mod init tools
  go get -tool "$package@v1.75.0"
  go build -buildvcs=false "$package"
)

# Jaeger's Go module lacks the built UI. conda-forge's Jaeger is too old to take
# OTLP, but its UI reads today's API, so run it once and save what it serves.
borrow_ui() (
  local port=$((20000 + RANDOM % 10000)) host=127.0.0.1
  [ -x "$TOOLS/jui/bin/jaeger-query" ] || conda_install jui jaeger-query=1.31.0
  SPAN_STORAGE_TYPE=memory "$TOOLS/jui/bin/jaeger-query" \
    --query.http-server.host-port "$host:$port" \
    --query.grpc-server.host-port "$host:0" \
    --admin.http.host-port "$host:0" >"$DIR/ui.log" 2>&1 &
  lender=$!
  trap 'kill "$lender" 2>/dev/null' EXIT
  rm -rf "$DIR/ui.partial"
  wget -qp --no-proxy -nH -e robots=off --retry-connrefused --tries 12 -P "$DIR/ui.partial" "http://$host:$port" ||
    die "could not fetch the UI; see $DIR/ui.log"
  mv "$DIR/ui.partial" "$DIR/ui"
)

if [ ! -x "$DIR/jaeger" ]; then
  have jaeger && exit
  build_server
fi

if [ -d "$DIR/ui" ]; then
  exit
elif have wget && { have micromamba || [ -d "$TOOLS/jui" ]; }; then
  borrow_ui
else
  say "Jaeger has its API but no UI, which takes micromamba and wget to fetch."
  say "Install those, or delete $DIR and put a Jaeger 2 release on PATH."
fi
