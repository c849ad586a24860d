# `make demo` and `make test` need only Go. The other targets install what they
# need into .tools/, and name what they cannot.

MODULES := . e2e bridge/connector examples/llama

.PHONY: test
test:
	go test -race ./...

.PHONY: lint
lint:
	tools/install/packages.sh lint biome
	for module in $(MODULES); do (cd $$module && $(CURDIR)/.tools/lint/bin/golangci-lint run ./...) || exit; done
	cd cmd/otelllm/internal/views/report/page/script && $(CURDIR)/.tools/biome/bin/biome lint --error-on-warnings

.PHONY: test-integration
test-integration: collector
	tools/install/jaeger.sh
	tools/install/prometheus.sh
	tools/install/chromium.sh
	tools/install/packages.sh duckdb ollama
	tools/install/model.sh
	go test -C examples/llama -race -count 1 ./...
	cd e2e && go test -count 1 -timeout 20m ./...

.PHONY: bench
bench:
	go run ./bench

RUFF := --config pyproject.toml . ../tools

.PHONY: test-python
test-python:
	tools/install/packages.sh python
	cd python && export PATH="$(CURDIR)/.tools/python/bin:$$PATH" && \
		ruff check $(RUFF) && ruff format --check $(RUFF) && mypy && pytest -q

.PHONY: wheel
wheel:
	tools/install/packages.sh python
	.tools/python/bin/python -m build --wheel --outdir dist python

# VLLM=vllm-latest picks the newest vLLM that has been tried, in place of 0.10.2.
VLLM ?= vllm

.PHONY: test-vllm
test-vllm:
	tools/install/vllm.sh $(VLLM)
	tools/install/model.sh
	cd e2e && VLLM=$(VLLM) go test -tags vllm,$(subst -,_,$(VLLM)) -run '^TestVLLM' -count 1 -timeout 30m -v .

.PHONY: bench-vllm
bench-vllm:
	tools/install/vllm.sh $(VLLM)
	.tools/$(VLLM)/bin/python python/rig/bench.py
	.tools/$(VLLM)/bin/python python/rig/bench_fingerprint.py
	go test ./cmd/otelllm/internal/servers/ingest -run '^$$' -bench . -cpu 1

# Nothing can be downloaded in the test's network namespace, so the command is built first.
.PHONY: test-sglang
test-sglang:
	tools/install/sglang.sh
	tools/install/model.sh
	go build -buildvcs=false -o out/bin/otelllm ./cmd/otelllm
	go test -C e2e -tags sglang -exec $(CURDIR)/python/rig/sglang/isolate.sh -run '^TestSGLang' -count 1 -timeout 30m -v .

# It needs a GPU with 20 GB, and a python3 that has PyTorch with CUDA.
.PHONY: test-gpu
test-gpu:
	go build -o out/bin/ ./cmd/otelllm
	PATH="$(CURDIR)/out/bin:$$PATH" python3 python/rig/gpu/check.py out/gpu

# ROUNDS is how many rounds run with telemetry, and how many without.
ROUNDS ?= 20

.PHONY: bench-model
bench-model:
	tools/install/model.sh
	go test -C examples/llama -run '^$$' -bench Telemetry -benchtime $(ROUNDS)x -timeout 20m

# WORKLOAD names a file in Azure's format for advise; without it, one is made up.
.PHONY: bench-tuning
bench-tuning:
	go test ./cmd/otelllm -run '^$$' -bench Whatif -benchtime 3x
	go test ./cmd/otelllm -run '^$$' -bench Advise -benchtime 1x -workload "$(abspath $(WORKLOAD))"

.PHONY: bench-tuning-model
bench-tuning-model:
	tools/install/model.sh
	tools/tuning.sh

.PHONY: collector
collector:
	tools/install/collector.sh

.PHONY: test-fleet
test-fleet:
	go test -C bridge/connector -race ./...

.PHONY: bench-history
bench-history:
	go test ./cmd/otelllm -run '^$$' -bench History -benchtime 1x -timeout 30m

.PHONY: bench-connector
bench-connector:
	go test -C bridge/connector -run '^$$' -bench . -benchtime 5s

.PHONY: bench-gateway
bench-gateway: collector
	tools/install/jaeger.sh
	go test -C e2e -run '^$$' -bench 'Gateway(Spans|Held|Bytes)' -benchtime 60x
	go test -C e2e -run '^$$' -bench GatewayReplicas -benchtime 3x

.PHONY: demo
demo:
	@tools/demo.sh

.PHONY: demo-model
demo-model:
	@tools/demo-model.sh

# The pictures in docs/images, taken from the product as it is.
.PHONY: pictures
pictures:
	tools/install/jaeger.sh
	tools/install/chromium.sh
	go test -C e2e -tags pictures -run '^TestPictures$$' -count 1 .

.PHONY: stack
stack:
	@tools/stack.sh

# WORKLOADS names files in Azure's or Mooncake's format; see docs/examples.md.
.PHONY: soak
soak:
	go test ./examples/internal/scheduler -run Soak -v -count 1 -timeout 1h -requests 1000000 -workloads "$(abspath $(WORKLOADS))"

SOAK_LENGTH ?= 2m

.PHONY: soak-servers
soak-servers:
	go test -C e2e -tags soak -count 1 -timeout 0 -v ./soak -length $(SOAK_LENGTH)

.PHONY: cross
cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -trimpath -o /dev/null ./cmd/otelllm
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -trimpath -o /dev/null ./cmd/otelllm

.PHONY: dist
dist:
	tools/install/packages.sh python
	tools/dist.sh
