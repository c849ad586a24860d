package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// countingPrompt is one that the model goes on with for as long as it may.
const countingPrompt = "1, 2, 3, 4,"

func TestLlamaExampleCountsTokensAsLlamaCppDoes(t *testing.T) {
	ours := startLlamaExample(t)
	theirs := harness.FreeAddr(t)
	host, port, _ := strings.Cut(theirs, ":")
	// Without Jinja, llama-server lays out a chat by the call that the example uses.
	harness.Start(t, harness.Command(harness.Path(".tools", "llama", "bin", "llama-server"), []string{"MKL_NUM_THREADS=1"},
		"--model", harness.Path(".tools", "smollm2.gguf"), "--host", host, "--port", port, "--threads", "1", "--ctx-size", "512",
		"--no-jinja", "--no-cache-prompt", "--metrics", "--offline"), "http://"+theirs+"/health")

	type reply struct {
		text, ending   string
		prompt, output int64
	}
	ask := func(addr, text string, maxTokens int64) reply {
		client := openai.NewClient(option.WithBaseURL("http://"+addr+"/v1"), option.WithAPIKey("none"), option.WithMaxRetries(0))
		got, err := client.Chat.Completions.New(t.Context(), openai.ChatCompletionNewParams{
			Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)}, MaxTokens: openai.Int(maxTokens), Temperature: openai.Float(0),
		})
		if err != nil {
			t.Fatal(err)
		}
		return reply{got.Choices[0].Message.Content, got.Choices[0].FinishReason, got.Usage.PromptTokens, got.Usage.CompletionTokens}
	}
	for _, test := range []struct {
		text, ending string
		maxTokens    int64
	}{
		{"What is the capital of France? Answer in one word.", "stop", 30},
		{"Grüße aus Köln 😀! Describe the city.", "length", 4},
	} {
		got, want := ask(ours.addr, test.text, test.maxTokens), ask(theirs, test.text, test.maxTokens)
		if got != want || got.ending != test.ending {
			t.Errorf("%q: got %+v, and from llama.cpp %+v; want both to end with %s", test.text, got, want, test.ending)
		}
	}
	for name, theirName := range map[string]string{
		"vllm:prompt_tokens_total":     "llamacpp:prompt_tokens_total",
		"vllm:generation_tokens_total": "llamacpp:tokens_predicted_total",
	} {
		if got, want := ours.metric(name), sumSeries(t, theirs, theirName, ""); got != want || got == 0 {
			t.Errorf("%s is %d, and %s is %d", name, got, theirName, want)
		}
	}
}

func TestLlamaExampleNamesWhatWasPlanted(t *testing.T) {
	e := startLlamaExample(t, "-slots", "2")
	sentences := func(n int) string { return strings.Repeat("The ship sailed on through the rain. ", n) }

	// Ordinary traffic, from which the SDK learns what a step takes.
	for i := range 4 {
		first := e.stream(fmt.Sprint("first-", i), "chat", countingPrompt, 20)
		e.stream(fmt.Sprint("second-", i), "chat", sentences(3*i)+countingPrompt, 8).readAll()
		first.readAll()
	}

	victim := e.stream("behind-long", "chat", countingPrompt, 0)
	e.stream("long", "batch", sentences(90), 1).readAll()
	e.awaitTokens(2)
	victim.leave()
	e.awaitIdle()

	holders := []llamaStream{e.stream("holder-a", "batch", countingPrompt, 0), e.stream("holder-b", "batch", countingPrompt, 0)}
	var waiter sync.WaitGroup
	waiter.Go(func() { e.stream("behind-holders", "chat", countingPrompt, 2).readAll() })
	e.await("vllm:num_requests_waiting", func(got int64) bool { return got == 1 })
	e.awaitTokens(120)
	for _, holder := range holders {
		holder.leave()
	}
	waiter.Wait()
	e.awaitIdle()

	victim = e.stream("paused", "chat", countingPrompt, 0)
	const pause = 3 * time.Second
	e.pause(pause)
	e.awaitTokens(2)
	victim.leave()
	e.awaitIdle()

	got := e.stopAndExplain()
	for _, want := range []struct {
		id, cause, by, tenant string
		seconds               float64
	}{
		{id: "behind-long", cause: "prefill", by: "long", tenant: "batch"},
		{id: "behind-holders", cause: "slots", by: "holder-", tenant: "batch"},
		{id: "paused", cause: "stall", seconds: 0.8 * pause.Seconds()},
	} {
		others := slices.DeleteFunc(got[want.id].Causes, func(c llamaCause) bool { return c.Cause == "own" })
		if len(others) == 0 {
			t.Fatalf("%s has no cause but its own work", want.id)
		}
		if c := others[0]; c.Cause != want.cause || !strings.HasPrefix(c.By, want.by) || c.ByTenant != want.tenant || c.Seconds < want.seconds {
			t.Errorf("want first %+v, and got %+v:\n%s", want, others, e.explain("--request", want.id))
		}
	}
	if victim := got["behind-long"]; victim.Culprit != "long" || victim.Outcome != "abort" {
		t.Errorf("got %+v, want an abort whose culprit is long", victim)
	}
}

func TestCPUHogBesideLlamaExampleIsASlowdownAndNoTenantsFault(t *testing.T) {
	e := startLlamaExample(t)
	core := e.pinToOneCore()
	together := func(name string, tokens int64) {
		streams := []llamaStream{e.stream(name+"-chat", "chat", countingPrompt, 0), e.stream(name+"-search", "search", countingPrompt, 0)}
		e.awaitTokens(2 * tokens)
		for _, stream := range streams {
			stream.leave()
		}
		e.awaitIdle()
	}
	e.stream("alone", "chat", countingPrompt, 24).readAll()
	together("before", 40)
	for range 3 {
		harness.Start(t, exec.Command("taskset", "--cpu-list", core, "sh", "-c", "while :; do :; done"), "")
	}
	together("slowed", 48)

	got := e.stopAndExplain()["slowed-chat"]
	seconds := map[string]float64{}
	for _, c := range got.Causes {
		seconds[c.Cause] = c.Seconds
	}
	others := slices.DeleteFunc(got.Causes, func(c llamaCause) bool { return c.Cause == "own" })
	if others[0].Cause != "slowdown" || others[0].ByTenant != "" || seconds["batch"]+seconds["prefill"] > seconds["slowdown"]/2 {
		t.Errorf("want mostly a slowdown, by nobody:\n%s", e.explain("--request", "slowed-chat"))
	}
}

func TestLlamaExampleSaysWhatIsWrongWithItsFiles(t *testing.T) {
	model := harness.Path(".tools", "smollm2.gguf")
	cut := func(size int64) string {
		file, err := os.Open(model)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		start, err := io.ReadAll(io.LimitReader(file, size))
		if err != nil {
			t.Fatal(err)
		}
		return harness.WriteFile(t, "cut.gguf", string(start))
	}
	for _, test := range []struct {
		name, want string
		args       []string
	}{
		{"no model", "want -model", nil},
		{"missing", "no such file", []string{"-model", "missing.gguf"}},
		{"folder", "is a folder", []string{"-model", harness.Path(".tools", "smollm2")}},
		{"safetensors", "not a GGUF file", []string{"-model", harness.Path(".tools", "smollm2", "model.safetensors")}},
		{"empty", "not a GGUF file", []string{"-model", cut(0)}},
		{"cut in the header", "cut short", []string{"-model", cut(300)}},
		{"cut in the weights", "cut short", []string{"-model", cut(4 << 20)}},
		{"no library", "want the libraries of llama.cpp", []string{"-model", model, "-lib", t.TempDir()}},
		{"no slots", "-slots must be", []string{"-model", model, "-slots", "0"}},
	} {
		cmd := llamaCommand(t, append(test.args, "-listen", "127.0.0.1:0")...)
		output, _ := cmd.CombinedOutput()
		if status := cmd.ProcessState.ExitCode(); status != 1 || !strings.Contains(string(output), test.want) {
			t.Errorf("%s: got status %d and %q, want 1 and %q", test.name, status, output, test.want)
		}
	}
}
