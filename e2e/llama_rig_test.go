package e2e

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// A llamaExample is a running examples/llama, with the real model.
type llamaExample struct {
	*harness.Process
	t            *testing.T
	cmd          *exec.Cmd
	addr, traces string
}

// llamaCommand builds the example, which is a module of its own.
func llamaCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	program := harness.Path("out", "bin", "llama")
	harness.Run(t, exec.Command("go", "build", "-C", harness.Path("examples", "llama"), "-buildvcs=false", "-o", program))
	library := cmp.Or(os.Getenv("YZMA_LIB"), harness.Path(".tools", "llama", "lib"))
	return harness.Command(program, []string{"YZMA_LIB=" + library, "MKL_NUM_THREADS=1"}, args...)
}

func startLlamaExample(t *testing.T, args ...string) *llamaExample {
	t.Helper()
	e := &llamaExample{t: t, addr: harness.FreeAddr(t), traces: filepath.Join(t.TempDir(), "traces.jsonl")}
	e.cmd = llamaCommand(t, append(args,
		"-model", harness.Path(".tools", "smollm2.gguf"), "-threads", "1", "-listen", e.addr, "-traces-out", e.traces)...)
	e.Process = harness.Start(t, e.cmd, "http://"+e.addr+"/health")
	return e
}

// A llamaStream is a streamed completion whose first token has come.
type llamaStream struct {
	t        *testing.T
	response *http.Response
}

// stream asks for a completion, which with a maxTokens of 0 runs until the client leaves.
func (e *llamaExample) stream(id, tenant, prompt string, maxTokens int) llamaStream {
	e.t.Helper()
	body := fmt.Sprintf(`{"prompt": %q, "max_tokens": %d, "stream": true}`, prompt, maxTokens)
	post, _ := http.NewRequestWithContext(e.t.Context(), http.MethodPost, "http://"+e.addr+"/v1/completions", strings.NewReader(body))
	post.Header.Set("X-Request-Id", id)
	post.Header.Set("X-Tenant", tenant)
	response, err := http.DefaultClient.Do(post) //nolint:bodyclose // leave closes it
	if err != nil || response.StatusCode != http.StatusOK {
		e.t.Errorf("request %s: %v, %v", id, response, err)
		response = &http.Response{Body: http.NoBody}
	}
	return llamaStream{e.t, response}
}

func (s llamaStream) leave() { s.response.Body.Close() }

func (s llamaStream) readAll() {
	s.t.Helper()
	defer s.leave()
	for lines := bufio.NewScanner(s.response.Body); lines.Scan(); {
		if lines.Text() == "data: [DONE]" {
			return
		}
	}
	s.t.Error("a stream ended before [DONE]")
}

func (e *llamaExample) metric(name string) int64 { return sumSeries(e.t, e.addr, name, "") }

func (e *llamaExample) await(name string, holds func(int64) bool) {
	e.t.Helper()
	harness.Eventually(e.t, name+" is as wanted", func() error {
		if got := e.metric(name); !holds(got) {
			return fmt.Errorf("it is %d", got)
		}
		return nil
	})
}

// awaitTokens waits until the server has put out n more tokens. Tests go by this
// and not by the clock, so that a busy machine makes them slower and no different.
func (e *llamaExample) awaitTokens(n int64) {
	e.t.Helper()
	want := e.metric("vllm:generation_tokens_total") + n
	e.await("vllm:generation_tokens_total", func(got int64) bool { return got >= want })
}

func (e *llamaExample) awaitIdle() {
	e.t.Helper()
	e.await("vllm:num_requests_running", func(got int64) bool { return got == 0 })
}

// pause stops the server's process for a while.
func (e *llamaExample) pause(d time.Duration) {
	e.t.Helper()
	if err := e.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		e.t.Fatal(err)
	}
	time.Sleep(d)
	if err := e.cmd.Process.Signal(syscall.SIGCONT); err != nil {
		e.t.Fatal(err)
	}
}

// pinToOneCore keeps all the server's threads on the first core that it may use, which it returns.
func (e *llamaExample) pinToOneCore() string {
	e.t.Helper()
	pid := strconv.Itoa(e.cmd.Process.Pid)
	allowed := harness.Run(e.t, exec.Command("taskset", "--cpu-list", "--pid", pid))
	core := regexp.MustCompile(`: (\d+)`).FindStringSubmatch(allowed)[1]
	harness.Run(e.t, exec.Command("taskset", "--all-tasks", "--cpu-list", "--pid", core, pid))
	return core
}

// llamaExplanation is a line of explain --json.
type llamaExplanation struct {
	ID, Outcome string
	Culprit     string `json:"culprit_id"`
	Causes      []llamaCause
}

type llamaCause struct {
	Cause, By string
	ByTenant  string `json:"by_tenant"`
	Seconds   float64
}

// stopAndExplain returns the explanation of each request, by its id.
func (e *llamaExample) stopAndExplain() map[string]llamaExplanation {
	e.t.Helper()
	if err := e.Stop(); err != nil {
		e.t.Fatal(err)
	}
	byID := map[string]llamaExplanation{}
	for line := range strings.Lines(e.explain("--json")) {
		var explanation llamaExplanation
		if err := json.Unmarshal([]byte(line), &explanation); err != nil {
			e.t.Fatal(err)
		}
		byID[explanation.ID] = explanation
	}
	return byID
}

func (e *llamaExample) explain(args ...string) string {
	e.t.Helper()
	return harness.Run(e.t, harness.Command(harness.Build(e.t, "cmd/otelllm"), nil, append([]string{"explain", e.traces}, args...)...))
}
