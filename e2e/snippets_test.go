package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// goSurroundings declares what the manual's snippets take from the program around them.
const goSurroundings = `package manual

import (
	"context"
	"log"
	"log/slog"
	"net/http"
	"time"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/history"
	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
	"github.com/otelllm/otelllm-go/otelllm/logs"
	"github.com/otelllm/otelllm-go/otelllm/recorder"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

type sequence struct {
	req                        *otelllm.Request
	tokensToCompute, newTokens int
	done                       bool
}

var (
	ctx           context.Context
	logger        *slog.Logger
	mux, adminMux *http.ServeMux
	tel           *setup.Telemetry
	engine        *otelllm.Engine
	id            string
	n, limit      int
	batch, prefilling, finished []sequence
	runModel      func([]sequence)
	_             = []any{log.Fatal, time.Second, history.Open, llmhttp.Handler, logs.NewRequests, recorder.New}
)
`

const pythonSurroundings = `import time, types, otelllm
wandb = types.SimpleNamespace(log=print)
`

func snippetsIn(t *testing.T, language string) (snippets []string) {
	block := regexp.MustCompile("(?s)```" + language + "\n(.*?)```")
	for _, page := range manualPages(t) {
		for _, m := range block.FindAllStringSubmatch(page, -1) {
			snippets = append(snippets, m[1])
		}
	}
	if len(snippets) == 0 {
		t.Fatalf("the manual has no %s", language)
	}
	return snippets
}

func TestManualsGoSnippetsCompile(t *testing.T) {
	declaration := regexp.MustCompile(`(?m)^(\w+(?:, \w+)*) := `)
	program := goSurroundings
	for _, snippet := range snippetsIn(t, "go") {
		for _, m := range declaration.FindAllStringSubmatch(snippet, -1) {
			snippet += "_ = []any{" + m[1] + "}\n"
		}
		program += "func _() {\n" + snippet + "}\n"
	}
	build := harness.Command("go", nil, "build", harness.WriteFile(t, "manual.go", program))
	build.Dir = harness.Path()
	harness.Run(t, build)
}

func TestManualsPythonSnippetsRun(t *testing.T) {
	otelllm, traces := harness.Build(t, "cmd/otelllm"), filepath.Join(t.TempDir(), "traces.jsonl")
	script := harness.WriteFile(t, "manual.py", pythonSurroundings+strings.Join(snippetsIn(t, "python"), ""))
	env := []string{"PYTHONPATH=" + harness.Path("python", "src"), "PATH=" + filepath.Dir(otelllm) + ":" + os.Getenv("PATH")}
	harness.Run(t, harness.Command(otelllm, env, "run", "--metrics-addr", harness.FreeAddr(t), "--traces-out", traces, "--", "python3", script))
	if got := runOtelllm(t, "explain", traces, "--json"); !strings.Contains(got, `"outcome":"length"`) {
		t.Errorf("the snippets left %s", got)
	}
}
