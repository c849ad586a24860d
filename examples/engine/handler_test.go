package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/examples/internal/openai"
	"github.com/otelllm/otelllm-go/examples/internal/scheduler"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// ended is a sink of the requests that end.
type ended chan *spans.Request

func (e ended) Request(r *spans.Request) { e <- r.Clone() }
func (ended) Step(*spans.Step)           {}

func startServer(t *testing.T) (url string, records ended) {
	config := scheduler.DefaultConfig()
	config.Model = scheduler.Model{Name: "m", PerStep: time.Millisecond}
	records = make(ended, 100)
	engine := otelllm.NewEngine(config.EngineInfo(), otelllm.WithSinks(records))
	s := &server{config: config, engine: engine, scheduler: scheduler.New(config, engine)}
	go s.scheduler.Run(t.Context())
	web := httptest.NewServer(openai.Routes("m", s.complete))
	t.Cleanup(engine.Close)
	t.Cleanup(web.Close)
	return web.URL, records
}

func post(t *testing.T, url, body string) (status int, reply string) {
	t.Helper()
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(data)
}

func TestReplies(t *testing.T) {
	const completions = "/v1/completions"
	url, records := startServer(t)
	for _, tc := range []struct {
		name, path, body string
		status           int
		outcome          spans.Outcome
		want             []string
	}{
		{"completion", completions, `{"prompt":"a b c","max_tokens":2}`, 200, spans.Length,
			[]string{`"text":" This model"`, `"finish_reason":"length"`, `"total_tokens":5`}},
		{"chat", openai.ChatPath, `{"messages":[{"content":"a"},{"content":[{"text":"b"}]},{"content":null}]}`, 200, spans.Stop,
			[]string{`"content":" This model is simulated:`, `"finish_reason":"stop"`, `"prompt_tokens":2`}},
		{"streamed chat", openai.ChatPath, `{"messages":[{"content":"a"}],"max_completion_tokens":2,"stream":true,"stream_options":{"include_usage":true}}`, 200, spans.Length,
			[]string{`"delta":{"content":" This","role":"assistant"}`, `"delta":{"content":" model"}`, `"choices":[],`, `"completion_tokens":2`, "data: [DONE]\n\n"}},
		{"bad JSON", completions, `{`, 400, spans.Rejected, []string{"cannot read the body"}},
		{"no prompt", completions, `{"prompt":" "}`, 400, spans.Rejected, []string{"the prompt is empty"}},
		{"several choices", completions, `{"prompt":"a","n":2}`, 400, spans.Rejected, []string{"n must be 1"}},
		{"endless", completions, `{"prompt":"a","max_tokens":9223372036854775807}`, 400, spans.Rejected, []string{"do not fit"}},
		{"huge body", completions, `{"prompt":"` + strings.Repeat("a", openai.MaxBodyBytes), 413, spans.Rejected, []string{"8 MiB"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			status, reply := post(t, url+tc.path, tc.body)
			if outcome := (<-records).Outcome; status != tc.status || outcome != tc.outcome {
				t.Errorf("got status %d and outcome %s, want %d and %s", status, outcome, tc.status, tc.outcome)
			}
			for _, want := range tc.want {
				if !strings.Contains(reply, want) {
					t.Errorf("the reply lacks %s:\n%s", want, reply)
				}
			}
			if strings.Contains(reply, `"stats"`) {
				t.Errorf("the reply has stats that were not asked for:\n%s", reply)
			}
		})
	}
}

func TestStatsAreReturnedWhenAsked(t *testing.T) {
	url, records := startServer(t)
	_, reply := post(t, url+"/v1/completions", `{"prompt":"a b","max_tokens":3,"return_stats":true}`)
	var got struct{ Stats json.RawMessage }
	if err := json.Unmarshal([]byte(reply), &got); err != nil {
		t.Fatal(err)
	}
	record := <-records
	want, _ := json.Marshal(record.ForClient())
	if string(got.Stats) != string(want) || record.OutputTokens.Value != 3 {
		t.Errorf("stats = %s\nwant the final %s, with 3 tokens", got.Stats, want)
	}
}

func TestClientThatLeavesIsAnAbort(t *testing.T) {
	url, records := startServer(t)
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/completions",
		strings.NewReader(`{"prompt":"a","max_tokens":16000,"stream":true}`))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := bufio.NewReader(response.Body).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	hangUp()
	if got := <-records; got.Outcome != spans.Abort || got.OutputTokens.Value == 0 {
		t.Errorf("got outcome %s after %d tokens, want an abort after some", got.Outcome, got.OutputTokens.Value)
	}
}

func TestAWordIsATokenAndASharedStartIsCached(t *testing.T) {
	url, records := startServer(t)
	for _, tc := range []struct {
		start, rest string
		cached      int
	}{{"a ", "b ", 0}, {"a ", "c ", 512}, {"d ", "b ", 0}} {
		post(t, url+"/v1/completions", `{"max_tokens":1,"prompt":"`+strings.Repeat(tc.start, 512)+strings.Repeat(tc.rest, 88)+`"}`)
		if got := <-records; got.PromptTokens.Value != 600 || got.CachedTokens.Value != tc.cached {
			t.Errorf("%+v: got %d tokens, %d of them cached", tc, got.PromptTokens.Value, got.CachedTokens.Value)
		}
	}
}
