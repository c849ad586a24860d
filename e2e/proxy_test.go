package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// Both servers know the model by two names. Cancelled requests use the second,
// since a server reports no usage for them to be compared with.
const tinyModel, tinyAlias = "tiny", "tiny:latest"

// startLlamaServer serves a model in .tools, and returns the address.
func startLlamaServer(t *testing.T, model string, flags ...string) string {
	addr := harness.FreeAddr(t)
	host, port, _ := strings.Cut(addr, ":")
	program := harness.Path(".tools", "llama", "bin", "llama-server")
	if _, err := os.Stat(program); err != nil {
		program = "llama-server"
	}
	flags = append(flags, "--model", harness.Path(".tools", model), "--host", host, "--port", port, "--threads", "1", "--offline")
	// Each connection takes a thread, even while it idles. With the five of a small machine,
	// one request of a burst can wait seconds to be read.
	flags = append(flags, "--threads-http", "16")
	harness.Start(t, harness.Command(program, []string{"MKL_NUM_THREADS=1"}, flags...), "http://"+addr+"/health")
	return addr
}

// startOllama returns a proxy before Ollama, and a function that runs Ollama's
// own client through that.
func startOllama(t *testing.T, settings ...string) (p *proxyRun, client func(args ...string)) {
	addr, home := harness.FreeAddr(t), t.TempDir()
	ollama := harness.Tool(t, "ollama")
	env := append([]string{"HOME=" + home, "OLLAMA_MODELS=" + home + "/models", "OLLAMA_HOST=" + addr, "OLLAMA_NO_CLOUD=1"}, settings...)
	harness.Start(t, harness.Command(ollama, env, "serve"), "http://"+addr)
	p = startProxy(t, addr)
	return p, func(args ...string) {
		harness.Run(t, harness.Command(ollama, append(env, "OLLAMA_HOST="+p.addr), args...))
	}
}

func TestProxyBeforeLlamaCpp(t *testing.T) {
	addr := startLlamaServer(t, "tiny.gguf", "--alias", tinyModel, "--metrics")
	p := startProxy(t, addr)

	// llama.cpp's own counter leaves out the cached tokens.
	p.drive(0)
	if got, want := p.sum("vllm:prompt_tokens_total")-p.sum("vllm:prompt_tokens_cached_total"), sumSeries(t, addr, "llamacpp:prompt_tokens_total", ""); got != want {
		t.Errorf("got %v computed prompt tokens, and llama.cpp has %v", got, want)
	}
	// It counts a generation when that finishes, so the cancelled ones did not.
	p.drive(4)
	harness.Eventually(t, "llama.cpp is idle", func() error {
		if n := sumSeries(t, addr, "llamacpp:requests_processing", ""); n > 0 {
			return fmt.Errorf("it has %v requests", n)
		}
		return nil
	})
	if got, want := p.sum("vllm:generation_tokens_total"), sumSeries(t, addr, "llamacpp:tokens_predicted_total", ""); got != want {
		t.Errorf("got %v generated tokens, and llama.cpp has %v", got, want)
	}
	if got := p.sum("vllm:request_prefill_time_seconds_count"); got == 0 {
		t.Error("no prefill time was taken from llama.cpp's timings")
	}
	p.stopAndExplain()
}

func TestProxyBeforeOllama(t *testing.T) {
	p, ollama := startOllama(t, "OLLAMA_NUM_PARALLEL=4")
	modelfile := fmt.Sprintf("FROM %q\nPARAMETER num_thread 1\nPARAMETER num_predict 8\n", harness.Path(".tools", "tiny.gguf"))
	ollama("create", tinyModel, "-f", harness.WriteFile(t, "Modelfile", modelfile))
	ollama("run", tinyAlias, "Hello")
	p.requests++
	p.await("vllm:generation_tokens_total", tinyAlias, 8)
	p.await("vllm:request_prefill_time_seconds_count", tinyAlias, 1)
	p.await("otelllm_stage_duration_seconds_count", "model_load", 1)

	p.drive(4)
	reply, err := p.client.Embeddings.New(t.Context(), openai.EmbeddingNewParams{
		Model: tinyModel, Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: []string{"one", "two words"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	p.requests++
	p.await("vllm:prompt_tokens_total", tinyModel, p.prompt+reply.Usage.PromptTokens)
	p.stopAndExplain()
}

// A proxyRun is a running otelllm proxy, with what its clients were told.
type proxyRun struct {
	*harness.Process
	cmd                       *exec.Cmd
	t                         *testing.T
	addr, metricsAddr, traces string
	client                    openai.Client

	mu                                  sync.Mutex
	requests, cancelled, prompt, output int64
}

func startProxy(t *testing.T, upstream string) *proxyRun {
	p := &proxyRun{t: t, addr: harness.FreeAddr(t), metricsAddr: harness.FreeAddr(t), traces: harness.WriteFile(t, "traces.jsonl", "")}
	p.cmd = harness.Command(harness.Build(t, "cmd/otelllm"), nil, "proxy", "--upstream", "http://"+upstream,
		"--listen", p.addr, "--metrics-addr", p.metricsAddr, "--traces-out", p.traces, "--tenant-header", "X-Tenant")
	p.Process = harness.Start(t, p.cmd, "http://"+p.addr+"/v1/models")
	p.client = openai.NewClient(option.WithBaseURL("http://"+p.addr+"/v1"), option.WithAPIKey("unused"), option.WithMaxRetries(0))
	return p
}

// drive sends sixteen requests of four kinds at once, with some more that it
// cancels, and checks the proxy's totals against the usage in the replies.
func (p *proxyRun) drive(cancellations int) {
	var clients sync.WaitGroup
	for i := range int64(4) {
		for _, call := range []func(string, int64) (prompt, output int64, err error){p.chat, p.streamChat, p.complete, p.streamResponse} {
			clients.Go(func() {
				prompt, output, err := call(strings.Repeat("word ", int(1+3*i)), 5+10*i)
				if err != nil || prompt == 0 || output == 0 {
					p.t.Errorf("got usage of %d and %d, and error %v", prompt, output, err)
				}
				p.mu.Lock()
				defer p.mu.Unlock()
				p.prompt, p.output = p.prompt+prompt, p.output+output
			})
		}
	}
	for range cancellations {
		clients.Go(p.cancelChat)
	}
	clients.Wait()
	if p.t.Failed() {
		p.t.FailNow()
	}
	p.requests, p.cancelled = p.requests+16+int64(cancellations), p.cancelled+int64(cancellations)

	p.await("otelllm_requests_total", "", p.requests)
	p.await("otelllm_requests_total", "abort", p.cancelled)
	p.await("otelllm_requests_total", "error", 0)
	p.await("vllm:num_requests_running", "", 0)
	p.await("vllm:prompt_tokens_total", tinyModel, p.prompt)
	p.await("vllm:generation_tokens_total", tinyModel, p.output)
	p.await("otelllm_sdk_dropped_total", "", 0)
}

func chatParams(model, text string, maxTokens int64) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: model, MaxTokens: openai.Int(maxTokens),
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)},
	}
}

func (p *proxyRun) chat(text string, maxTokens int64) (prompt, output int64, err error) {
	reply, err := p.client.Chat.Completions.New(p.t.Context(), chatParams(tinyModel, text, maxTokens))
	if err != nil {
		return 0, 0, err
	}
	return reply.Usage.PromptTokens, reply.Usage.CompletionTokens, nil
}

func (p *proxyRun) streamChat(text string, maxTokens int64) (prompt, output int64, err error) {
	params := chatParams(tinyModel, text, maxTokens)
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := p.client.Chat.Completions.NewStreaming(p.t.Context(), params)
	defer stream.Close()
	var usage openai.CompletionUsage
	for stream.Next() {
		usage = stream.Current().Usage
	}
	return usage.PromptTokens, usage.CompletionTokens, stream.Err()
}

func (p *proxyRun) complete(text string, maxTokens int64) (prompt, output int64, err error) {
	reply, err := p.client.Completions.New(p.t.Context(), openai.CompletionNewParams{
		Model: tinyModel, MaxTokens: openai.Int(maxTokens), Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String(text)},
	})
	if err != nil {
		return 0, 0, err
	}
	return reply.Usage.PromptTokens, reply.Usage.CompletionTokens, nil
}

func (p *proxyRun) streamResponse(text string, maxTokens int64) (prompt, output int64, err error) {
	stream := p.client.Responses.NewStreaming(p.t.Context(), responses.ResponseNewParams{
		Model: tinyModel, MaxOutputTokens: openai.Int(maxTokens), Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(text)},
	})
	defer stream.Close()
	var usage responses.ResponseUsage
	for stream.Next() {
		usage = stream.Current().Response.Usage
	}
	return usage.InputTokens, usage.OutputTokens, stream.Err()
}

func (p *proxyRun) cancelChat() {
	ctx, cancel := context.WithCancel(p.t.Context())
	defer cancel()
	stream := p.client.Chat.Completions.NewStreaming(ctx, chatParams(tinyAlias, "Go on", 4000))
	defer stream.Close()
	for range 3 {
		if !stream.Next() {
			p.t.Errorf("the stream ended early: %v", stream.Err())
		}
	}
}

// stopAndExplain checks that SIGTERM flushes a span for every request.
func (p *proxyRun) stopAndExplain() {
	if err := p.Stop(); err != nil {
		p.t.Errorf("the proxy exited with %v", err)
	}
	lines := harness.Run(p.t, harness.Command(harness.Build(p.t, "cmd/otelllm"), nil, "explain", p.traces, "--json"))
	if got := int64(strings.Count(lines, "\n")); got != p.requests {
		p.t.Errorf("explain found %d requests, want %d", got, p.requests)
	}
}

// await waits for a sum of series, since a client can have its reply just before
// the proxy counts it.
func (p *proxyRun) await(name, labelValue string, want int64) {
	p.t.Helper()
	harness.Eventually(p.t, fmt.Sprintf("%s{%s} is %d", name, labelValue, want), func() error {
		if got := sumSeries(p.t, p.metricsAddr, name, labelValue); got != want {
			return fmt.Errorf("it is %d", got)
		}
		return nil
	})
}

func (p *proxyRun) sum(name string) int64 { return sumSeries(p.t, p.metricsAddr, name, tinyModel) }

// sumSeries scrapes addr, and sums a metric's series that have the label value,
// or all of them if that is empty.
func sumSeries(t *testing.T, addr, name, labelValue string) (sum int64) {
	t.Helper()
	text, err := harness.Get("http://" + addr + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.SplitSeq(string(text), "\n") {
		rest, ok := strings.CutPrefix(line, name)
		if !ok || strings.IndexAny(rest, "{ ") != 0 || labelValue != "" && !strings.Contains(rest, strconv.Quote(labelValue)) {
			continue
		}
		value, err := strconv.ParseFloat(rest[strings.LastIndex(rest, " ")+1:], 64)
		if err != nil {
			t.Fatal(err)
		}
		sum += int64(value)
	}
	return sum
}
