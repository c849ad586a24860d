version: "2"
run:
  build-tags: [pictures, sglang, soak, vllm, vllm_latest]
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Examples defer Shutdown as a program would.
      - path: example_test\.go
        linters: [errcheck]
        source: defer
formatters:
  enable: [gofmt, goimports]
