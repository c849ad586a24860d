package llmhttp_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
)

func TestAMissIsFoundInThePartThatChanged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	for range 3000 {
		fmt.Fprint(&text, random.IntN(1000), " ")
	}
	// In each request, NOW stands for what differs from turn to turn, and TEXT for a long text.
	const chat, cachedNone = `"messages":[{"role":"system","content":"NOW"},{"role":"user","content":"TEXT"}]`, `,"cached_tokens":0`
	for _, c := range []struct{ name, request, cached, want string }{
		{"a clock", chat, cachedNone, "changed the system message"},
		{"as Anthropic has it", `"system":[{"type":"text","text":"NOW"}],"messages":[{"role":"user","content":"TEXT"}]`, cachedNone, "changed the system message"},
		{"tools", `"messages":[{"role":"system","content":"a"},{"role":"user","content":"TEXT"}],"tools":[{"name":"NOW"}]`, cachedNone, "changed the tools"},
		{"a picture", `"messages":[{"content":"a"},{"content":[{"type":"image_url","image_url":{"url":"NOW"}},{"type":"text","text":"TEXT"}]}]`, cachedNone, "changed message 2"},
		{"a call", `"messages":[{"content":"a"},{"content":null,"tool_calls":[{"id":"NOW"}]},{"content":"TEXT"}]`, cachedNone, "changed message 2"},
		{"Ollama's picture", `"messages":[{"images":["NOW"],"content":"a"},{"content":"TEXT"}]`, cachedNone, "changed message 1"},
		{"a marker that moves", `"messages":[{"content":[{"type":"text","text":"TEXT","cache_control":"NOW"}]}]`, cachedNone, "evicted "},
		{"a hit", `"prompt":"TEXT NOW"`, `,"cached_tokens":2990`, " "},
		{"no count", chat, "", " "},
		{"another salt", `"cache_salt":"NOW","prompt":"TEXT"`, cachedNone, " "},
		{"another model", `"model":"NOW","prompt":"TEXT"`, cachedNone, " "},
		{"no use of the cache", `"cache_prompt":false,` + chat, cachedNone, " "},
		{"the same line in another file", `"input_prefix":"NOW TEXT","prompt":"if err != nil {"`, cachedNone, " "},
		{"a prompt that the server holds part of", `"previous_response_id":"NOW","input":"TEXT"`, cachedNone, " "},
	} {
		synctest.Test(t, func(t *testing.T) {
			rig := newRig(t)
			handler := llmhttp.Handler(late(`{"usage":{"prompt_tokens":3000,"completion_tokens":1`+c.cached+`}}`), rig.engine("m"))
			for _, now := range []string{"10:00", "10:01"} {
				request := httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader("{"+strings.NewReplacer("NOW", now, "TEXT", text.String()).Replace(c.request)+"}"))
				request.Header.Set("X-Session-Id", "talk")
				handler.ServeHTTP(httptest.NewRecorder(), request)
				time.Sleep(time.Second)
			}
			got := rig.requests[1]
			if string(got.Cache.Reason)+" "+got.Cache.Part != c.want || got.Session != "talk" {
				t.Errorf("%s: got %+v in session %q, want %q", c.name, got.Cache, got.Session, c.want)
			}
		})
	}
}
