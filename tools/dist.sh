#!/usr/bin/env bash
# Builds an archive of the command and a wheel in dist/ for each platform, and the checksums
# of all that is there. Set GOOS or GOARCH for one platform. With --check, only compiles.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_ENABLED=0

platforms=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64)
if [ -n "${GOOS:-}${GOARCH:-}" ]; then
  platforms=("$(go env GOOS)/$(go env GOARCH)")
elif [ "${1:-}" = --check ]; then
  platforms=(darwin/arm64 windows/amd64) # the tests build it for Linux
fi

version=$(git describe --tags --always 2>/dev/null || echo devel)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
for platform in "${platforms[@]}"; do
  name=otelllm_${version}_${platform/\//_}
  mkdir "$stage/$name"
  GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath -o "$stage/$name/" ./cmd/otelllm
  if [ "${1:-}" = --check ]; then
    echo "$platform builds"
    continue
  fi
  GOOS=${platform%/*} GOARCH=${platform#*/} .tools/python/bin/python -m build --quiet --wheel --outdir dist python
  cp -R LICENSE README.md CONTRIBUTING.md docs collector-config "$stage/$name/"
  if [ "${platform%/*}" = windows ]; then
    (cd "$stage" && zip -qr - "$name") >"dist/$name.zip"
  else
    tar -C "$stage" -czf "dist/$name.tar.gz" "$name"
  fi
done
[ "${1:-}" != --check ] || exit 0

cd dist
rm -f SHA256SUMS
find . -maxdepth 1 -type f | cut -c3- | sort | xargs shasum -a 256 >"$stage/SHA256SUMS"
mv "$stage/SHA256SUMS" .
cat SHA256SUMS
