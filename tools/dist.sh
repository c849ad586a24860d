#!/usr/bin/env bash
# Builds an archive of the command and a wheel in dist/ for each platform, and the checksums
# of all that is there. Set GOOS or GOARCH for one platform.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_ENABLED=0

platforms=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64)
if [ -n "${GOOS:-}${GOARCH:-}" ]; then
  platforms=("$(go env GOOS)/$(go env GOARCH)")
fi

version=$(git describe --tags --always 2>/dev/null || echo devel)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
for platform in "${platforms[@]}"; do
  export GOOS=${platform%/*} GOARCH=${platform#*/}
  name=otelllm_${version}_${GOOS}_$GOARCH
  go build -trimpath -o "$stage/$name/" ./cmd/otelllm
  .tools/python/bin/python -m build --quiet --wheel --outdir dist python
  cp -R LICENSE README.md CONTRIBUTING.md docs collector-config "$stage/$name/"
  if [ "$GOOS" = windows ]; then
    (cd "$stage" && zip -qr - "$name") >"dist/$name.zip"
  else
    tar -C "$stage" -czf "dist/$name.tar.gz" "$name"
  fi
done

cd dist
rm -f SHA256SUMS
find . -maxdepth 1 -type f | cut -c3- | sort | xargs shasum -a 256 >"$stage/SHA256SUMS"
mv "$stage/SHA256SUMS" .
cat SHA256SUMS
