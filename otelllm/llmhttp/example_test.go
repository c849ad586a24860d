package llmhttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
	"github.com/otelllm/otelllm-go/spans"
)

// printer is a sink that prints each request.
type printer struct{}

func (printer) Step(*spans.Step) {}

func (printer) Request(r *spans.Request) {
	fmt.Printf("%s: %s, %d tokens in, %d out\n", r.Engine.Model, r.Outcome, r.PromptTokens.Value, r.OutputTokens.Value)
}

// complete is a handler that knows nothing of otelllm.
func complete(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, `{"choices":[{"text":"Hi","finish_reason":"stop"}],"usage":{"prompt_tokens":5,"completion_tokens":1}}`)
}

func ExampleHandler() {
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b"}, otelllm.WithSinks(printer{}))
	defer engine.Close()
	handler := llmhttp.Handler(http.HandlerFunc(complete), engine)

	request := httptest.NewRequest("POST", "/v1/completions", strings.NewReader(`{"prompt":"Hello"}`))
	handler.ServeHTTP(httptest.NewRecorder(), request)
	// Output: llama-3-8b: stop, 5 tokens in, 1 out
}

func ExampleHandlerByModel() {
	handler := llmhttp.HandlerByModel(http.HandlerFunc(complete), func(model string) *otelllm.Engine {
		return otelllm.NewEngine(otelllm.EngineInfo{Model: model}, otelllm.WithSinks(printer{}))
	})

	request := httptest.NewRequest("POST", "/v1/completions", strings.NewReader(`{"model":"qwen3","prompt":"Hello"}`))
	handler.ServeHTTP(httptest.NewRecorder(), request)
	// Output: qwen3: stop, 5 tokens in, 1 out
}

func ExampleOptions() {
	engine := otelllm.NewEngine(otelllm.EngineInfo{Model: "llama-3-8b"})
	defer engine.Close()
	handler := llmhttp.Options{TenantHeader: "X-Team"}.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println(otelllm.FromContext(r.Context()).Stats().Tenant)
		complete(w, r)
	}), engine)

	request := httptest.NewRequest("POST", "/v1/completions", strings.NewReader(`{"prompt":"Hello"}`))
	request.Header.Set("X-Team", "search")
	handler.ServeHTTP(httptest.NewRecorder(), request)
	// Output: search
}
