//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	ossignal "os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

const childArgs = "OTELLLM_TEST_ARGS"

// TestMain is the command itself, in the processes that the tests here start.
func TestMain(m *testing.M) {
	if args := os.Getenv(childArgs); args != "" {
		os.Args = append(os.Args[:1], strings.Fields(args)...)
		main()
		return
	}
	state, err := os.MkdirTemp("", "otelllm-state-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(state)
	os.Setenv("XDG_STATE_HOME", state) // so that no test writes or reads the user's history
	m.Run()
}

// asProcess prepares the command to run in dir, which also takes its temporary files.
func asProcess(t *testing.T, dir, args string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Dir, cmd.Env = dir, []string{childArgs + "=" + args, "TMPDIR=" + dir, "XDG_STATE_HOME=" + t.TempDir(), "OTEL_BSP_SCHEDULE_DELAY=3600000"}
	return cmd
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func TestACommandThatWaitsStopsAtTheFirstSignal(t *testing.T) {
	for args, signal := range map[string]os.Signal{
		"report - -o out":                            syscall.SIGTERM,
		"export - --format requests-csv -o out":      syscall.SIGHUP,
		"replay - --traces-out out --metrics-out m2": syscall.SIGINT,
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			files := func() []os.DirEntry { entries, _ := os.ReadDir(dir); return entries }
			cmd := asProcess(t, dir, args)
			if _, err := cmd.StdinPipe(); err != nil || cmd.Start() != nil {
				t.Fatal("cannot start", err)
			}
			waitUntil(t, "the draft is there", func() bool { return len(files()) > 0 })
			if signal == syscall.SIGHUP && ossignal.Ignored(signal) {
				signal = syscall.SIGTERM
			}
			_ = cmd.Process.Signal(signal)
			if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || len(files()) > 0 {
				t.Errorf("it ended with %v, and left %v", err, files())
			}
		})
	}
}

// startServing starts a live command, and returns the addresses in its log once it
// has said ready. After that nobody reads the log.
func startServing(t *testing.T, cmd *exec.Cmd, ready string) (urls []string) {
	t.Helper()
	log, err := cmd.StderrPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatal("cannot start", err)
	}
	for lines := bufio.NewScanner(log); lines.Scan(); {
		urls = append(urls, regexp.MustCompile(`http://[\d.:]+`).FindAllString(lines.Text(), -1)...)
		if strings.Contains(lines.Text(), ready) {
			return urls
		}
	}
	t.Fatal("it never said", ready)
	return nil
}

func bodyAt(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func requestSpansIn(path string) int {
	text, _ := os.ReadFile(path)
	return strings.Count(string(text), `"name":"llm_request"`)
}

func TestAHangupReopensAndADrainFlushes(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}), make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("slow") {
			close(arrived)
			<-release
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"choices":[{"text":"a","finish_reason":"stop"}]}`)
	}))
	defer upstream.Close()
	defer close(release)
	dir := t.TempDir()
	traces := filepath.Join(dir, "t.jsonl")
	cmd := asProcess(t, dir, "proxy --listen 127.0.0.1:0 --metrics-addr 127.0.0.1:0 --traces-out t.jsonl --upstream "+upstream.URL)
	urls := startServing(t, cmd, "forwarding")
	metrics, proxy := urls[0], urls[len(urls)-2]
	ask := func(query string) {
		if response, err := http.Post(proxy+"/v1/completions"+query, "application/json", strings.NewReader(`{"model":"m"}`)); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			response.Body.Close()
		}
	}

	ask("")
	waitUntil(t, "a hangup has flushed", func() bool { return cmd.Process.Signal(syscall.SIGHUP) == nil && requestSpansIn(traces) == 1 })
	if err := os.Rename(traces, traces+".1"); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Process.Signal(syscall.SIGHUP)
	waitUntil(t, "there is a new file", func() bool { _, err := os.Stat(traces); return err == nil })
	if got := bodyAt(t, metrics+"/healthz"); got != "200 ok\n" {
		t.Errorf("/healthz gives %q", got)
	}

	go ask("?slow")
	<-arrived
	ask("")
	_ = cmd.Process.Signal(syscall.SIGTERM)
	waitUntil(t, "the drain has flushed", func() bool { return requestSpansIn(traces) == 1 })
	waitUntil(t, "/healthz tells of the drain", func() bool { return bodyAt(t, metrics+"/healthz") == "503 draining\n" })
	release <- struct{}{}
	if err := cmd.Wait(); err != nil || requestSpansIn(traces) != 2 || requestSpansIn(traces+".1") != 1 {
		t.Errorf("it ended with %v, %d requests in the new file and %d in the old", err, requestSpansIn(traces), requestSpansIn(traces+".1"))
	}
}

func TestBlockedOutputsStopNeitherTheMetricsNorTheEnd(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "") // short enough for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	cmd := asProcess(t, dir, "ingest --socket s --metrics-addr 127.0.0.1:0 --traces-out -")
	cmd.Env = append(cmd.Env, "OTEL_BSP_MAX_QUEUE_SIZE=512")
	if _, err := cmd.StdoutPipe(); err != nil {
		t.Fatal(err)
	}
	metrics := startServing(t, cmd, "taking events")[0] + "/metrics"
	conn, err := net.Dial("unix", filepath.Join(dir, "s"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for range 1000 {
		fmt.Fprintf(conn, `{"type":"engine","model":"%s","t":1}
{"type":"arrive","t":1,"id":"a","prompt_tokens":8}
{"type":"step","t_start":1,"t_end":1.1,"requests":[{"id":"a","scheduled":8,"new":1,"finish":"stop"}]}
`, strings.Repeat("m", 200))
	}
	allCounted := regexp.MustCompile(`(?m)^otelllm_requests_total\{.*\} 1000$`)
	waitUntil(t, "all are counted", func() bool { return allCounted.MatchString(bodyAt(t, metrics)) })
	for _, want := range []string{`otelllm_sdk_dropped_total\{.*"log_line".*\} [1-9]`, `otelllm_sdk_spans_total\{.*"queue_full".*\} [1-9]`} {
		if !regexp.MustCompile(want).MatchString(bodyAt(t, metrics)) {
			t.Errorf("no metric matches %s", want)
		}
	}
	_ = cmd.Process.Signal(syscall.SIGTERM)
	if err := cmd.Wait(); err != nil {
		t.Errorf("it ended with %v", err)
	}
}

func TestIngestDrainsItsOpenRequestsAndNoLonger(t *testing.T) {
	t.Parallel()
	drainIngest(t, "stop", func(conn net.Conn, _ *os.Process) {
		fmt.Fprintln(conn, `{"type":"step","t_start":1,"t_end":1.1,"requests":[{"id":"a","scheduled":8,"new":1,"finish":"stop"}]}`)
	})
	drainIngest(t, "abandoned", func(_ net.Conn, ingest *os.Process) { _ = ingest.Signal(syscall.SIGTERM) })
}

// drainIngest stops an ingest that has an open request, and checks the outcome in its file.
func drainIngest(t *testing.T, outcome string, during func(net.Conn, *os.Process)) {
	t.Helper()
	dir, err := os.MkdirTemp("", "") // short enough for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	cmd := asProcess(t, dir, "ingest --socket s --metrics-addr 127.0.0.1:0 --traces-out t")
	url := startServing(t, cmd, "taking events")[0]
	second := asProcess(t, dir, "ingest --socket s2 --metrics-addr 127.0.0.1:0 --traces-out ./t")
	if out, err := second.CombinedOutput(); err == nil || !strings.Contains(string(out), "being written by another process") {
		t.Errorf("a second ingest on the same file gave %v and %q", err, out)
	}
	conn, err := net.Dial("unix", filepath.Join(dir, "s"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintln(conn, `{"type":"engine","model":"m","t":1}`+"\n"+`{"type":"arrive","t":1,"id":"a","prompt_tokens":8}`)
	waitUntil(t, "it has arrived", func() bool {
		return regexp.MustCompile(`(?m)^otelllm_requests_started_total\{.*\} 1$`).MatchString(bodyAt(t, url+"/metrics"))
	})
	_ = cmd.Process.Signal(syscall.SIGTERM)
	waitUntil(t, "it has stopped listening", func() bool { _, err := os.Stat(filepath.Join(dir, "s")); return err != nil })
	during(conn, cmd.Process)
	if err := cmd.Wait(); err != nil {
		t.Errorf("it ended with %v", err)
	}
	wantAll(t, outputOf(t, "explain", filepath.Join(dir, "t"), "--json"), `"outcome":"`+outcome+`"`)
	// An engine that ingest has left did not crash.
	summary := outputOf(t, "explain", filepath.Join(dir, "t"), "--json", "--summary")
	if regexp.MustCompile(`"kind":"(crash|errors)"`).MatchString(summary) || strings.Contains(summary, "is incomplete") != (outcome == "abandoned") {
		t.Errorf("got %s", summary)
	}
}

func TestRotationFlagsMustAgree(t *testing.T) {
	for flags, want := range map[string]string{
		"--rotate-size 1MB --rotate-total 2MB": "at least three times",
		"--rotate-size 0 --rotate-total 2MB":   "cannot be kept",
		"--rotate-size 100":                    "needs its unit",
		"--rotate-total -1":                    "not a size",
	} {
		if _, _, err := tryOnTraces(t, strings.Fields("ingest "+flags)...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}
