package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// counting is a prompt that the model goes on with for as long as it may.
const counting = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12,"

func TestProxyBlamesALongPromptBeforeLlamaCpp(t *testing.T) {
	p := startProxy(t, startLlamaServer(t, "smollm2.gguf", "--alias", "smol", "--parallel", "2", "--ctx-size", "4096"))
	const path, endless = "/completion", `{"model":"smol","prompt":"` + counting + `","stream":true,"ignore_eos":true,"n_predict":1500}`
	long := p.interruptStream(path, endless)

	// Two more than the slots. llama.cpp sends no header until it has an output.
	running := []io.Closer{p.openStream(path, endless, "", ""), p.openStream(path, endless, "", "")}
	for _, id := range []string{"third", "fourth"} {
		go func() {
			if reply, err := p.post(path, strings.Replace(endless, "1500", "1", 1), id, ""); err == nil {
				_, _ = io.Copy(io.Discard, reply.Body)
				reply.Body.Close()
			}
		}()
	}
	p.await("vllm:num_requests_waiting", "", 2)
	p.await("vllm:num_requests_running", "", 2)
	for _, stream := range running {
		stream.Close()
	}
	p.await("otelllm_requests_total", "", 6)
	p.await("vllm:num_requests_waiting", "", 0)
	p.wantBlamed(long)
	p.wantCause("third", "slots")
}

func startOllamaWithModel(t *testing.T, settings ...string) *proxyRun {
	p, ollama := startOllama(t, settings...)
	modelfile := fmt.Sprintf("FROM %q\nPARAMETER num_thread 1\nPARAMETER num_ctx 2048\n", harness.Path(".tools", "smollm2.gguf"))
	ollama("create", "smol", "-f", harness.WriteFile(t, "Modelfile", modelfile))
	return p
}

func TestProxyNamesTheSlotsOfDefaultOllama(t *testing.T) {
	const completion = `{"model":"smol","prompt":"Count on: ` + counting + `","temperature":0,"max_tokens":16,"stream":%v}`
	p := startOllamaWithModel(t)
	p.readAll("/api/generate", `{"model":"smol","prompt":"Hi","options":{"num_predict":1}}`, "cold", "")
	p.crowd("native", "/api/generate", `{"model":"smol","prompt":"`+counting+`","raw":true,"options":{"temperature":0,"num_predict":16}}`)
	p.crowd("streamed", "/v1/completions", fmt.Sprintf(completion, true))
	p.crowd("whole", "/v1/completions", fmt.Sprintf(completion, false))
	p.wantSlots("OLLAMA_NUM_PARALLEL", "native", "streamed", "whole")
}

func TestProxyNamesTheSlotsOfUnstreamedLlamaCpp(t *testing.T) {
	const body = `{"model":"smol","prompt":"` + counting + `","ignore_eos":true,"max_tokens":16}`
	p := startProxy(t, startLlamaServer(t, "smollm2.gguf", "--alias", "smol", "--parallel", "1", "--ctx-size", "1024"))
	p.crowd("whole", "/v1/completions", body)
	p.wantSlots("--parallel", "whole")
}

func TestProxyFindsAClockInTheSystemMessageBeforeLlamaCpp(t *testing.T) {
	p := startProxy(t, startLlamaServer(t, "smollm2.gguf", "--alias", "smol", "--parallel", "1", "--ctx-size", "1024"))
	var story strings.Builder
	for i := range 20 {
		fmt.Fprintf(&story, "On day %d the river ran past the old mill and under the bridge. ", i)
	}
	for id, clock := range []string{"10:00", "10:00", "10:01"} {
		p.readAll("/v1/chat/completions", fmt.Sprintf(`{"model":"smol","max_tokens":2,"messages":[{"role":"system","content":"It is %s."},{"role":"user","content":%q}]}`,
			clock, story.String()), fmt.Sprint("turn", id), "")
	}
	if err := p.Stop(); err != nil {
		t.Errorf("the proxy exited with %v", err)
	}
	missed := func(d proxyDelay) bool { return d.Cause == "cache_miss" }
	if first, same := p.explain("turn0"), p.explain("turn1"); slices.ContainsFunc(append(first.Causes, same.Causes...), missed) {
		t.Errorf("got a miss in %+v or %+v", first, same)
	}
	got := p.explain("turn2")
	if t.Log(got.Summary); got.Cause != "cache_miss" || !got.Estimated || !strings.Contains(got.Summary, "the system message") {
		t.Errorf("got %+v, want an estimated miss in the system message", got)
	}
}

// crowd sends a request from four clients at once.
func (p *proxyRun) crowd(name, path, body string) {
	var clients sync.WaitGroup
	for i := range 4 {
		clients.Go(func() { p.readAll(path, body, fmt.Sprint(name, i), "") })
	}
	clients.Wait()
}

// wantSlots stops the proxy, and checks that three of each crowd waited for the one
// slot, and that the overview names the setting.
func (p *proxyRun) wantSlots(setting string, crowds ...string) {
	if err := p.Stop(); err != nil {
		p.t.Errorf("the proxy exited with %v", err)
	}
	for _, name := range crowds {
		var causes []string
		for i := range 4 {
			causes = append(causes, p.explain(fmt.Sprint(name, i)).Cause)
		}
		slices.Sort(causes)
		if causes[0] == "slots" || !slices.Equal(causes[1:], []string{"slots", "slots", "slots"}) {
			p.t.Errorf("%s: got the causes %q, want slots for all but one", name, causes)
		}
	}
	text := harness.Run(p.t, harness.Command(harness.Build(p.t, "cmd/otelllm"), nil, "explain", p.traces))
	if p.t.Log(text); !strings.Contains(text, setting) {
		p.t.Errorf("explain does not name %s", setting)
	}
}

func TestProxyBlamesALongPromptBeforeOllama(t *testing.T) {
	p := startOllamaWithModel(t, "OLLAMA_NUM_PARALLEL=4")
	p.readAll("/api/generate", `{"model":"smol","prompt":"Hi","options":{"num_predict":1}}`, "cold", "")
	p.readAll("/api/generate", `{"model":"smol"}`, "load", "")
	long := p.interruptStream("/api/generate",
		`{"model":"smol","prompt":"`+counting+`","raw":true,"options":{"temperature":0,"repeat_penalty":1,"num_predict":1500}}`)
	p.await("otelllm_requests_total", "", 3) // not the call that only loads
	p.wantBlamed(long)
	p.wantCause("cold", "model_load")
}

func (p *proxyRun) wantCause(id, cause string) {
	if got := p.explain(id); !slices.ContainsFunc(got.Causes, func(d proxyDelay) bool { return d.Cause == cause }) {
		p.t.Errorf("got %+v, want the cause %s", got, cause)
	}
}

// interruptStream sends a long prompt into the middle of an endless stream, whose
// id is "victim". It returns the id in the long prompt's reply.
func (p *proxyRun) interruptStream(path, endless string) (replyID string) {
	victim := p.openStream(path, endless, "victim", "chat")
	defer victim.Close()
	chunks := make(chan struct{}, 2000)
	go func() {
		defer close(chunks)
		for lines := bufio.NewScanner(victim); lines.Scan(); {
			if lines.Text() != "" {
				chunks <- struct{}{}
			}
		}
	}()
	awaitChunks := func(n int) {
		for range n {
			if _, open := <-chunks; !open {
				p.t.Fatal("the endless stream has ended")
			}
		}
	}

	awaitChunks(40) // for the proxy to learn the usual gap
	reply := p.readAll("/v1/chat/completions", fmt.Sprintf(`{"model":"smol","stream":true,"max_tokens":2,"messages":[{"role":"user","content":%q}]}`,
		strings.Repeat("The river runs past the old mill and under the bridge. ", 25)), "", "batch")
	awaitChunks(len(chunks) + 2)
	return regexp.MustCompile(`chatcmpl-\w+`).FindString(reply)
}

// wantBlamed stops the proxy, and checks that the victim names that request.
func (p *proxyRun) wantBlamed(replyID string) {
	if err := p.Stop(); err != nil {
		p.t.Errorf("the proxy exited with %v", err)
	}
	long, victim := p.explain(replyID), p.explain("victim")
	blamed := func(d proxyDelay) bool { return d.Cause == "prefill" && d.By == long.ID && d.ByTenant == "batch" }
	if !slices.ContainsFunc(victim.Causes, blamed) || !victim.Estimated {
		p.t.Errorf("got %+v, want the prefill of %s as an estimated cause", victim, long.ID)
	}
	p.t.Log(harness.Run(p.t, harness.Command(harness.Build(p.t, "cmd/otelllm"), nil, "explain", p.traces, "--request", "victim")))
}

type proxyDelay struct {
	Cause, By string
	ByTenant  string `json:"by_tenant"`
	Seconds   float64
}

type proxyExplanation struct {
	ID, Cause, Summary string
	Causes             []proxyDelay
	Estimated          bool `json:"causes_estimated"`
}

func (p *proxyRun) explain(id string) (e proxyExplanation) {
	text := harness.Run(p.t, harness.Command(harness.Build(p.t, "cmd/otelllm"), nil, "explain", p.traces, "--request", id, "--json"))
	if err := json.Unmarshal([]byte(text), &e); err != nil {
		p.t.Fatalf("explain gave %q for %q: %v", text, id, err)
	}
	return e
}
