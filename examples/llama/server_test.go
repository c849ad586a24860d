package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/otelllm/otelllm-go/examples/internal/openai"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// These tests need what tools/install/model.sh installs. The tiny model has random
// weights, and never ends a reply by itself.
const (
	tinyModel = "../../.tools/tiny.gguf"
	realModel = "../../.tools/smollm2.gguf"
)

func testConfig(model string) config {
	library := cmp.Or(os.Getenv("YZMA_LIB"), "../../.tools/llama/lib")
	return config{model: model, library: library, slots: 2, batchTokens: 16, context: 4096, threads: 1}
}

func mustLoad(t testing.TB, c config) *model {
	t.Helper()
	m, err := loadModel(c)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// start serves a model until stop is called or the test ends.
func start(t testing.TB, c config, m *model, engine *otelllm.Engine) (url string, stop func()) {
	s := newServer(c, m, engine)
	ctx, cancel := context.WithCancel(t.Context())
	var loop sync.WaitGroup
	loop.Go(func() { s.run(ctx) })
	web := httptest.NewServer(openai.Routes(m.name, s.complete))
	stop = func() {
		web.Close()
		cancel()
		loop.Wait()
	}
	t.Cleanup(stop)
	return web.URL, stop
}

type completion struct {
	Choices []struct{ Text string }
	Usage   struct {
		Prompt int `json:"prompt_tokens"`
		Output int `json:"completion_tokens"`
	}
}

func post(url, body string) (*http.Response, error) {
	client := http.Client{Timeout: 5 * time.Minute}
	return client.Post(url, "application/json", strings.NewReader(body))
}

// ask may be called from any goroutine.
func ask(t testing.TB, url, prompt string, maxTokens int) (c completion) {
	response, err := post(url+"/v1/completions", fmt.Sprintf(`{"prompt": %q, "max_tokens": %d}`, prompt, maxTokens))
	if err != nil {
		t.Error(err)
		return c
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&c); err != nil || len(c.Choices) != 1 {
		t.Errorf("%s: got %+v, %v", response.Status, c, err)
	}
	return c
}

// totals is a sink that adds up what an engine was told.
type totals struct {
	computed, largestStep, largestBatch int
	outcomes                            map[spans.Outcome]int
}

func (s *totals) Request(r *spans.Request) { s.outcomes[r.Outcome]++ }

func (s *totals) Step(step *spans.Step) {
	tokens := step.PrefillTokens + step.DecodeTokens
	s.computed += tokens
	s.largestStep, s.largestBatch = max(s.largestStep, tokens), max(s.largestBatch, step.BatchSize)
}

func computedTokens(m *model) int {
	counts := llama.PerfContext(m.context)
	return int(counts.NPEval + counts.NEval)
}

func TestStepsAddUpToWhatLlamaCppComputed(t *testing.T) {
	c := testConfig(tinyModel)
	m := mustLoad(t, c)
	got := totals{outcomes: map[spans.Outcome]int{}}
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: m.name}, otelllm.WithSinks(&got))
	url, stop := start(t, c, m, engine)
	ask(t, url, "Neither of llama.cpp's counters reads right while it is 0.", 2)
	before := computedTokens(m) - got.computed

	// This client leaves after a token, perhaps in the middle of a step.
	response, err := post(url+"/v1/completions", `{"prompt": "Hello", "stream": true}`)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(response.Body).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	var clients sync.WaitGroup
	for i := range 8 {
		clients.Go(func() { ask(t, url, strings.Repeat("word ", 1+5*i), 100) })
	}
	clients.Wait()
	stop()
	engine.Close()

	if want := computedTokens(m) - before; got.computed != want {
		t.Errorf("the steps have %d tokens, and llama.cpp computed %d", got.computed, want)
	}
	if got.largestStep != c.batchTokens || got.largestBatch != c.slots {
		t.Errorf("steps had up to %d tokens and %d requests, want %d and %d", got.largestStep, got.largestBatch, c.batchTokens, c.slots)
	}
	if got.outcomes[spans.Length] != 9 || got.outcomes[spans.Abort] != 1 {
		t.Errorf("got outcomes %v, want 9 of length and an abort", got.outcomes)
	}
}

func TestClientThatLeavesFreesItsSlot(t *testing.T) {
	c := testConfig(tinyModel)
	s := newServer(c, mustLoad(t, c), nil)
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	seq, err := s.newSequence(ctx, &openai.Call{Prompt: "Hello"})
	if err != nil {
		t.Fatal(err)
	}
	s.waiting <- seq
	for _, want := range []int{c.slots - 1, c.slots} {
		s.step()
		s.release()
		if got := c.slots - len(s.running); got != want {
			t.Errorf("got %d free slots, want %d", got, want)
		}
		leave()
	}
}

func TestBatchingChangesNoReply(t *testing.T) {
	c := testConfig(realModel)
	c.batchTokens, c.context = 4, 64
	url, _ := start(t, c, mustLoad(t, c), nil)
	var clients sync.WaitGroup
	for prompt, want := range map[string]string{
		"1, 2, 3, 4, 5,":                   " 6,",
		"Monday, Tuesday, Wednesday,":      " Thursday, Friday",
		"January, February, March, April,": " May, June",
	} {
		clients.Go(func() {
			if got := ask(t, url, prompt, 3).Choices; len(got) == 1 && got[0].Text != want {
				t.Errorf("after %q came %q, want %q", prompt, got[0].Text, want)
			}
		})
	}
	clients.Wait()
}

func TestRefusals(t *testing.T) {
	c := testConfig(tinyModel)
	url, _ := start(t, c, mustLoad(t, c), nil)
	for _, test := range []struct{ path, body, want string }{
		{"/v1/completions", `{`, "cannot read the body"},
		{"/v1/completions", `{}`, "empty"},
		{"/v1/completions", `{"prompt": "a\u0000b"}`, "NUL"},
		{"/v1/completions", `{"prompt": "a", "n": 2}`, "n must be 1"},
		{"/v1/completions", `{"prompt": "a", "max_tokens": -1}`, "negative"},
		{"/v1/completions", `{"prompt": "` + strings.Repeat("a", c.context) + `"}`, "from 1 to 4095"},
		{openai.ChatPath, `{"prompt": "a"}`, "empty"},
		{openai.ChatPath, `{"messages": [{"role": "\u0000", "content": "a"}]}`, "NUL"},
		{openai.ChatPath, `{"messages": [{"role": "user", "content": "a"}]}`, "chat template"},
	} {
		response, err := post(url+test.path, test.body)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != http.StatusBadRequest || !strings.Contains(string(got), test.want) {
			t.Errorf("%.50s: got %s %s, want 400 with %q", test.body, response.Status, got, test.want)
		}
	}
}
