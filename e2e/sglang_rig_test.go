//go:build sglang

package e2e

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// sglangTrace is the trace of every call's traceparent.
const sglangTrace = "0af7651916cd43dd8448eb211c80319c"

// sglangAdminKey lets a test pause its server.
const sglangAdminKey = "test"

// An sglangRig is a real SGLang under `otelllm run`.
type sglangRig struct {
	*harness.Process
	t                       *testing.T
	run                     *exec.Cmd
	url, metricsURL, traces string
}

func runSGLang(t *testing.T, runFlags []string, flags ...string) *sglangRig {
	addrs, err := net.InterfaceAddrs()
	if err != nil || slices.ContainsFunc(addrs, func(a net.Addr) bool { ip, ok := a.(*net.IPNet); return !ok || !ip.IP.IsLoopback() }) {
		t.Fatal("SGLang listens on every interface; `make test-sglang` gives it a namespace with only loopback")
	}
	addr, metrics, dir := harness.FreeAddr(t), harness.FreeAddr(t), t.ArtifactDir()
	_, port, _ := strings.Cut(addr, ":")
	r := &sglangRig{t: t, url: "http://" + addr, metricsURL: "http://" + metrics, traces: filepath.Join(dir, "traces.jsonl")}
	args := slices.Concat(
		[]string{"run", "--tenant-header=X-Tenant", "--metrics-addr", metrics, "--traces-out", r.traces, "--events-out", filepath.Join(dir, "events.jsonl")},
		runFlags, []string{"--", harness.Path("python/rig/sglang/serve.sh"), port, "--enable-metrics", "--admin-api-key=" + sglangAdminKey}, flags)
	r.run = harness.Command(harness.Build(t, "cmd/otelllm"), nil, args...)
	r.Process = harness.Start(t, r.run, "")
	// Each of its processes imports PyTorch, which on a busy machine takes minutes.
	for deadline := time.Now().Add(15 * time.Minute); !strings.Contains(r.Log(), "The server is fired up"); time.Sleep(time.Second) {
		if hasExited := r.run.Process.Signal(syscall.Signal(0)) != nil; hasExited || time.Now().After(deadline) {
			t.Fatal("SGLang has not started")
		}
	}
	t.Cleanup(func() {
		if off := regexp.MustCompile(`.*is off, and serving goes on.*`).FindString(r.Log()); off != "" {
			t.Error(off)
		}
	})
	return r
}

// fields is the body of a call.
type fields = map[string]any

// An sglangReply is what a client has been told so far.
type sglangReply struct {
	ID      string
	Choices []struct {
		Finish string `json:"finish_reason"`
	}
	Usage struct {
		Prompt int `json:"prompt_tokens"`
		Output int `json:"completion_tokens"`
	}

	response *http.Response
	lines    *bufio.Scanner
}

// post returns once the response begins, which for a stream is at its first token.
func (r *sglangRig) post(path string, body fields) *sglangReply {
	text, _ := json.Marshal(body)
	request, _ := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.url+path, bytes.NewReader(text))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+sglangAdminKey)
	request.Header.Set("X-Tenant", "acme")
	request.Header.Set("Traceparent", "00-"+sglangTrace+"-b7ad6b7169203331-01")
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // leave closes it
	if err != nil {
		r.t.Error(err)
		response = &http.Response{Body: http.NoBody}
	}
	return &sglangReply{response: response, lines: bufio.NewScanner(response.Body)}
}

// complete asks for exactly so many tokens, unless more says otherwise.
func (r *sglangRig) complete(prompt any, tokens int, more fields) *sglangReply {
	body := fields{"model": "smollm2", "prompt": prompt, "min_tokens": tokens, "max_tokens": tokens, "temperature": 0}
	for name, value := range more {
		body[name] = value
	}
	return r.post("/v1/completions", body)
}

// read takes in at most n chunks of a stream, or all of any other reply.
func (p *sglangReply) read(n int) *sglangReply {
	for n > 0 && p.lines.Scan() {
		if json.Unmarshal(bytes.TrimPrefix(p.lines.Bytes(), []byte("data: ")), p) == nil {
			n--
		}
	}
	return p
}

func (p *sglangReply) leave() { p.response.Body.Close() }

func (p *sglangReply) readAll() *sglangReply {
	defer p.leave()
	return p.read(1000)
}

// distinctPrompt returns n tokens, of which the radix cache holds none for a new first.
func distinctPrompt(first, n int) []int {
	tokens := make([]int, n)
	for i := range tokens {
		tokens[i] = 1000*first + i
	}
	return tokens
}

// sglangSeries is a scrape.
type sglangSeries string

// sum adds up the series of a name that have all the given texts among their labels.
func (s sglangSeries) sum(name string, labels ...string) (total float64) {
	for line := range strings.Lines(string(s)) {
		if strings.HasPrefix(line, name+"{") && !slices.ContainsFunc(labels, func(l string) bool { return !strings.Contains(line, l) }) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			total += value
		}
	}
	return total
}

// scrape tries again if it must: on a busy machine SGLang gives up rendering its metrics.
func (r *sglangRig) scrape(url string) sglangSeries {
	var text []byte
	harness.Eventually(r.t, url+" gives its metrics", func() (err error) {
		text, err = harness.Get(url + "/metrics")
		return err
	})
	return sglangSeries(text)
}

// awaitRequests waits until we have counted want requests, and returns that scrape.
func (r *sglangRig) awaitRequests(want int) (ours sglangSeries) {
	r.t.Helper()
	const name = "otelllm_requests_total"
	harness.Eventually(r.t, fmt.Sprintf("%s is %d", name, want), func() error {
		if ours = r.scrape(r.metricsURL); ours.sum(name) != float64(want) {
			return fmt.Errorf("it is %v", ours.sum(name))
		}
		return nil
	})
	return ours
}

func (r *sglangRig) otelllm(command string, args ...string) string {
	return harness.Run(r.t, harness.Command(harness.Build(r.t, "cmd/otelllm"), nil, append([]string{command, r.traces}, args...)...))
}

// table returns the rows of an export.
func (r *sglangRig) table(format string) (rows []map[string]string) {
	table, err := csv.NewReader(strings.NewReader(r.otelllm("export", "--format", format))).ReadAll()
	if err != nil {
		r.t.Fatal(err)
	}
	for _, cells := range table[1:] {
		row := map[string]string{}
		for i, name := range table[0] {
			row[name] = cells[i]
		}
		rows = append(rows, row)
	}
	return rows
}

// An sglangExplanation is a line of explain --json.
type sglangExplanation struct {
	ID, Outcome string
	Culprit     string `json:"culprit_id"`
	Causes      []struct {
		Cause, By string
		Seconds   float64
	}
}

// explain returns the sequences that an id finds.
func (r *sglangRig) explain(id string) (found []sglangExplanation) {
	for line := range strings.Lines(r.otelllm("explain", "--json", "--request", id)) {
		var e sglangExplanation
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			r.t.Fatal(err)
		}
		found = append(found, e)
	}
	return found
}
