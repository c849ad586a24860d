//go:build unix

package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/recorder"
)

// startLive starts the command as a process, which the test's end stops.
func startLive(t *testing.T, dir, args, ready string) (urls []string) {
	t.Helper()
	cmd := asProcess(t, dir, args+" --metrics-addr 127.0.0.1:0 --sample 0.01")
	urls = startServing(t, cmd, ready)
	t.Cleanup(func() { _ = cmd.Wait() }) // for the kill that comes with the test's end
	return urls
}

func TestIngestTellsOfAFrozenEngine(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	url := startLive(t, dir, "ingest --socket s --history otelllm", "taking events")[0]
	engine, err := net.Dial("unix", filepath.Join(dir, "s"))
	if err != nil {
		t.Fatal(err)
	}
	defer engine.Close()
	fmt.Fprintf(engine, `{"type":"engine","format":2,"model":"m","max_num_seqs":1,"wall_origin":%d}`+"\n", time.Now().Unix()-3)
	for _, id := range []string{"done", "stuck", "behind"} {
		fmt.Fprintf(engine, `{"type":"arrive","t":0,"id":%[1]q,"prompt_tokens":1,"tenant":"acme"}`+"\n"+`{"type":"queued","t":0,"id":%[1]q}`+"\n", id)
	}
	for i := range 300 {
		member := map[bool]string{true: `"id":"done"`, false: `"id":"stuck"`}[i <= 100]
		if i == 100 {
			member += `,"finish":"stop"`
		}
		fmt.Fprintf(engine, `{"type":"step","t_start":%g,"t_end":%g,"requests":[{%s,"scheduled":1,"new":1}]}`+"\n", float64(i)/100, float64(i+1)/100, member)
	}

	waitUntil(t, "top says that the engine has stopped", func() bool {
		return strings.Contains(outputOf(t, "top", url), "The engine has stopped stepping: no step for")
	})
	cmd := asProcess(t, dir, "top --json")
	cmd.Env = append(cmd.Env, "OTELLLM_URL="+url)
	lines, err := cmd.Output()
	want := regexp.MustCompile(`^{"id":"behind","state":"waiting","age_s":[\d.]+,"tenant":"acme","cause":"stall".*\n{"id":"stuck","state":"running".*"cause":"stall".*\n$`)
	if err != nil || !want.Match(lines) {
		t.Errorf("got %v, and:\n%s", err, lines)
	}
	wantAll(t, outputOf(t, "explain", url, "--request", "behind"), "It is waiting; at present its time goes to a stall", "waiting for a free slot")
	wantAll(t, outputOf(t, "explain", url, "--request", "done"), "Took 1.01 s")
	wantAll(t, outputOf(t, "metrics", url), `vllm:e2e_request_latency_seconds_count{engine="0",model_name="m"} 1`)

	// Without an address, the process is found through its history.
	wantAll(t, outputOf(t, "top", filepath.Join(dir, "otelllm")), "The engine has stopped stepping", "acme    stuck")
	cmd = asProcess(t, dir, "top --json")
	cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+dir)
	if t.Failed() {
		return // It would dial the default address.
	}
	if lines, err := cmd.Output(); err != nil || !want.Match(lines) {
		t.Errorf("from the history, got %v, and:\n%s", err, lines)
	}
	wantAll(t, outputOf(t, "top", t.TempDir()), "No engine is reporting")
}

func TestAnAddressKeepsItsQuery(t *testing.T) {
	rec := recorder.New(recorder.Options{})
	guarded := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("key") == "secret" {
			rec.ServeHTTP(w, r)
		}
	}))
	defer guarded.Close()
	if text := outputOf(t, "top", guarded.URL+"?key=secret"); strings.Contains(text, "secret") || !strings.Contains(text, "No engine") {
		t.Errorf("got:\n%s", text)
	}
}

func TestAnEmptySessionHeaderIsNotTakenForTheDefault(t *testing.T) {
	_, _, err := tryOnTraces(t, "proxy", "--upstream", "http://127.0.0.1:1", "--listen", "no port", "--session-header", "")
	if !strings.Contains(fmt.Sprint(err), "only a header's name") {
		t.Errorf("got %v", err)
	}
}

func TestTheProxyServesItsRecorderOnlyAtTheMetricsAddress(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: {\"choices\":[{\"text\":\"a\"}]}\n\n")
		if w.(http.Flusher).Flush(); r.Method == http.MethodPost {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(upstream.Close)
	args := "proxy --listen 127.0.0.1:0 --metrics-at-listen --upstream " + upstream.URL
	urls := startLive(t, t.TempDir(), args, "forwarding")
	metrics, proxy := urls[0], urls[len(urls)-2]
	reply, err := http.Post(proxy+"/v1/completions", "application/json", strings.NewReader(`{"model":"m","stream":true}`))
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	wantAll(t, outputOf(t, "top", metrics, "--json"), `"state":"running"`, `"model":"m"`)
	if body := bodyAt(t, proxy+recorder.Path); !strings.HasPrefix(body, "200 data:") {
		t.Errorf("the inference port answered, in place of the upstream: %.200s", body)
	}

	off := startLive(t, t.TempDir(), args+" --recorder-size 0", "forwarding")[0]
	if _, _, err := tryOnTraces(t, "top", off); err == nil || !strings.Contains(err.Error(), "turned off, by --recorder-size 0") {
		t.Errorf("without a recorder, got %v", err)
	}
}
