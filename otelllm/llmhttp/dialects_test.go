package llmhttp_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
)

const (
	messages, responses    = "/v1/messages", "/v1/responses"
	transcriptions, speech = "/v1/audio/transcriptions", "/v1/audio/speech"

	prompted = `{"model":"m","prompt":"a"}`
)

// lines returns a handler that writes a line a second, under that content type.
func lines(contentType string, docs ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for _, doc := range docs {
			time.Sleep(time.Second)
			fmt.Fprintln(w, doc)
		}
	}
}

// late returns a handler that answers after a second.
func late(body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Second)
		answer(200, body, header...)(w, r)
	}
}

// A dialectCase wants a rig's summary, and maybe, after a bar, the phases.
type dialectCase struct {
	name, path, request string
	handler             http.HandlerFunc
	want                string
}

func check(t *testing.T, cases []dialectCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rig := newRig(t)
				post(t.Context(), llmhttp.Handler(c.handler, rig.engine("m")), c.path, cmp.Or(c.request, prompted))
				summary, times, hasTimes := strings.Cut(c.want, " | ")
				if rig.want(summary); hasTimes && !t.Failed() && phases(rig.requests[0]) != times {
					t.Errorf("got  %s\nwant %s", phases(rig.requests[0]), times)
				}
			})
		})
	}
}

func TestTheLabelDoesNotDecide(t *testing.T) {
	const piece, last = `{"response":"a","done":false}`, `{"done":true,"done_reason":"length","prompt_eval_count":4,"eval_count":2}`
	check(t, []dialectCase{
		{"lines as JSON", "/api/generate", "", lines("application/json", piece, piece, last), "length 4/?/2 x2 | ttft 1s, decode 1s"},
		{"lines as events", "/api/generate", "", lines("text/event-stream", piece, piece, last), "length 4/?/2 x2 | ttft 1s, decode 1s"},
		{"events after a comment", chatPath, "", lines("text/plain", ": wait\n", "data: "+token+"\n", "data: "+withUsage(stop, 4, 1)+"\n"), "stop 4/?/1 x1"},
		{"one document as events", chatPath, "", lines("text/event-stream", withUsage(stop, 4, 2)), "stop 4/?/2 x0 ~"},
		{"an error as events", chatPath, "", lines("text/event-stream", `{"error":"x"}`), "error ?/?/? x0 error_in_reply"},
		{"an indented document as lines", "/api/chat", "", lines("application/x-ndjson", "{", last[1:]), "length 4/?/2 x0 ~"},
		{"blank lines before a document", chatPath, "", lines("application/json", "", " ", withUsage(stop, 4, 2), ""), "stop 4/?/2 x0 ~"},
	})
}

func TestRepliesThatBrokeOff(t *testing.T) {
	const broken = "error ?/?/? x0 incomplete_reply"
	check(t, []dialectCase{
		{"Ollama", "/api/generate", "", late(`{"response":"a","done":false}` + "\n"), broken},
		{"Ollama as OpenAI", chatPath, "", late(withUsage(choice(0, `"message":{"content":"a"},"finish_reason":null`), 0, 0)), broken},
		{"but usage shows an end", chatPath, "", late(withUsage(choice(0, `"finish_reason":null`), 4, 2)), "stop 4/?/2 x0 ~"},
		{"Ollama as Anthropic", messages, "", late(`{"type":"message","usage":{"input_tokens":0,"output_tokens":0}}`), broken},
		{"llama.cpp", "/completion", "", late(`{"content":"a","stop":false}`), broken},
		{"SGLang", "/generate", "", late(`{"text":"a","meta_info":{"finish_reason":null}}`), broken},
		{"Responses", responses, "", late(`{"status":"in_progress"}`), broken},
		{"half a document", chatPath, "", late(`{"choices":[{"mess`), broken + ", response_body_malformed"},
		{"no body", chatPath, "", late(""), broken},
		{"audio short of its length", speech, "", late("RIFFRIFF", "Content-Length", "99"), broken},
		{"a bad event long before", chatPath, "", stream("{", token), "error ?/?/1 x1 incomplete_reply ~, response_body_malformed"},
		{"TGI", "/generate_stream", "", stream(`{"token":{"text":"a"},"generated_text":null}`), "error ?/?/1 x1 incomplete_reply ~"},
		{"Groq", chatPath, "", stream(`{"choices":[],"x_groq":{"error":"over_capacity"}}`, "[DONE]"), "error ?/?/? x0 error_in_reply"},
		{"a bare error between events", chatPath, "", lines("", "data: "+token+"\n", `{"error":"x"}`), "error ?/?/1 x1 error_in_reply ~"},
		{"SGLang refuses in a stream", "/generate", "", stream(`{"meta_info":{"finish_reason":{"type":"abort","status_code":400}}}`), "error ?/?/? x0 error_in_reply"},
		{"DeepSeek cuts a reply off", chatPath, "", stream(token, choice(0, `"finish_reason":"aborted"`), "[DONE]"), "abort ?/?/1 x1 ~"},
		{"SGLang is interrupted", chatPath, "", stream(token, choice(0, `"finish_reason":"server_interrupted"`), "[DONE]"), "abort ?/?/1 x1 ~"},
		{"SGLang fails", "/generate", "", late(`{"meta_info":{"finish_reason":{"type":"abort","status_code":500}}}`), "error ?/?/? x0 error_in_reply"},
	})
}

func TestCallsThatAreNoInference(t *testing.T) {
	const bare = `{"model":"m"}`
	check(t, []dialectCase{
		{"a streamed load", "/api/chat", bare, lines("application/x-ndjson", `{"done":true,"done_reason":"load"}`), ""},
		{"an older Ollama's", "/api/generate", `{"prompt":""}`, late(`{"response":"","done":true}`), ""},
		{"SGLang's", "/api/generate", bare, late(`{"response":"","done":true,"done_reason":"stop"}`), ""},
		{"a tokenizer", "/v1/token/encode", `{"text":"a"}`, late(`{"tokens":[1]}`), ""},
		{"on OpenAI's route", "/v1/completions", `{"prompt":""}`, late(choice(0, `"text":"","finish_reason":"load"`)), ""},
		{"of an embedding model", "/api/embed", bare, late(`{"model":"m","embeddings":[]}`), ""},
		{"on the older route", "/api/embeddings", bare, late(`{"embedding":[]}`), ""},
		{"a job for the background", responses, `{"input":"a","background":true}`, late(`{"status":"queued"}`), ""},
		{"another service's route", "/key/generate", `{"models":["m"]}`, late(`{"key":"k"}`), ""},
		{"but a prefix is allowed", "/sglang/generate", `{"text":"a"}`, late(`{"text":"a"}`), "stop ?/?/? x0"},
		{"and the reply decides", "/api/chat", bare, lines("", `{"response":"a","done":false}`, `{"done":true,"eval_count":1}`), "stop ?/?/1 x1 | ttft 1s, decode 0s"},
		{"as does a refusal", "/api/chat", bare, answer(404, `{"error":"x"}`), "rejected ?/?/? x0 404"},
	})
}

func TestUsageInOddPlaces(t *testing.T) {
	usage := func(members string) http.HandlerFunc { return stream(token, stop, `{"usage":{`+members+`}}`) }
	const start = `{"type":"message_start","message":{"usage":{"input_tokens":2,"cache_creation_input_tokens":5,"cache_read_input_tokens":10}}}`
	end := func(members string) http.HandlerFunc {
		return stream(start, `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":3,`+members+`}}`)
	}
	check(t, []dialectCase{
		{"Moonshot", chatPath, "", stream(token, choice(0, `"finish_reason":"stop","usage":{"prompt_tokens":9,"completion_tokens":2,"cached_tokens":4}`)), "stop 9/4/2 x1"},
		{"DeepSeek", chatPath, "", usage(`"prompt_tokens":9,"completion_tokens":2,"prompt_cache_hit_tokens":4`), "stop 9/4/2 x1"},
		{"xAI", chatPath, "", usage(`"prompt_tokens":9,"completion_tokens":2,"total_tokens":31,"completion_tokens_details":{"reasoning_tokens":20}`), "stop 9/?/22 x1"},
		{"zeros say nothing", chatPath, "", usage(`"prompt_tokens":0,"prompt_tokens_details":{"cached_tokens":0}`), "stop ?/?/1 x1 ~"},
		{"Anthropic repeats a part", messages, "", end(`"input_tokens":4`), "stop 19/10/3 x0 ~"},
		{"or resets one", messages, "", end(`"input_tokens":4,"cache_creation_input_tokens":0`), "stop 14/10/3 x0 ~"},
		{"or a gateway sends zeros", messages, "", end(`"input_tokens":0,"cache_read_input_tokens":0`), "stop 17/10/3 x0 ~"},
		{"SGLang fills a required field", responses, "", late(`{"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":0}}}`, "Server", "uvicorn"), "stop 9/?/? x0"},
		{"where vLLM means it", responses, "", late(`{"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":0},"output_tokens_details":{"tool_output_tokens":0}}}`,
			"Server", "uvicorn"), "stop 9/0/? x0"},
		{"in an error event", chatPath, "", lines("", "event: error\ndata: "+withUsage(`{"code":1}`, 9, 2)+"\n"), "error 9/?/2 x0 error_in_reply ~"},
		{"in a failed response", responses, "", late(`{"status":"failed","error":{"code":"x"},"usage":{"input_tokens":9,"output_tokens":2}}`), "error 9/?/2 x0 error_in_reply ~"},
		{"in Ollama's error", "/api/chat", "", late(`{"error":"x","prompt_eval_count":9,"eval_count":2}`), "error 9/?/2 x0 error_in_reply ~"},
		{"under a status of 500", chatPath, "", answer(500, withUsage(`{"error":"x"}`, 9, 2)), "error 9/?/2 x0 500"},
	})
}

func TestTheServersTimes(t *testing.T) {
	const vllm = `"metrics":{"queue_time_ms":0,"time_to_first_token_ms":200,"generation_time_ms":300}`
	const sglang = `{"meta_info":{"finish_reason":{"type":"stop"},"completion_tokens":2,"num_retractions":%d,"queue_time":0.1,` +
		`"forward_entry_time":1798194375,"prefill_finished_time":1798194375.25,"request_finished_ts":1798194375.75}}`
	const split = "stop ?/?/? x0 ~ | queue 100ms, prefill 200ms, ttft 300ms, decode 700ms"
	notice := func(text string) string { return `{"choices":[{"delta":{"reasoning_content":"` + text + `"}}]}` }
	check(t, []dialectCase{
		{"vLLM streams", chatPath, "", stream(time.Second, token, 300*ms, token, stop, withUsage("{"+vllm+"}", 9, 2)),
			"stop 9/?/2 x2 | queue 0s, prefill 200ms, ttft 1s, decode 300ms"},
		{"newer llama.cpp, beside a stream's last response", responses, "", stream(time.Second, `{"type":"response.output_text.delta","delta":"a"}`, 300*ms,
			`{"type":"response.output_text.delta","delta":"b"}`, `{"type":"response.completed","response":{"status":"completed","usage":{"input_tokens":9,"output_tokens":2,`+
				`"input_tokens_details":{"cached_tokens":4}}},"timings":{"cache_n":4,"prompt_n":5,"prompt_ms":200,"predicted_n":2,"predicted_ms":300}}`),
			"stop 9/4/2 x2 ~ | queue 800ms, prefill 200ms, ttft 1s, decode 300ms"},
		{"LM Studio", chatPath, "", late(`{"stats":{"time_to_first_token":0.3,"generation_time":0.6}}`), "stop ?/?/? x0 ~ | queue 100ms, prefill 300ms, ttft 400ms, decode 600ms"},
		{"whose generation may hold the prefill", chatPath, "", late(`{"stats":{"time_to_first_token":0.3,"generation_time":1}}`),
			"stop ?/?/? x0 ~ | queue 0s, prefill 300ms, ttft 300ms, decode 700ms"},
		{"its own API", "/api/v1/chat", "", late(`{"stats":{"input_tokens":9,"total_output_tokens":6,"tokens_per_second":10,"time_to_first_token_seconds":0.2,"model_load_time_seconds":0.3}}`),
			"stop 9/?/6 x0 ~ | model_load 300ms, queue 0s, prefill 200ms, ttft 500ms, decode 500ms"},
		{"a first token alone", chatPath, "", late(`{"usage":{"completion_tokens":9,"time_to_first_token":0.3}}`), "stop ?/?/9 x0 ~ | ttft 300ms, decode 700ms"},
		{"a queue alone", chatPath, "", stream(time.Second, token, withUsage(`{"metrics":{"queue_time_ms":800}}`, 9, 1), "[DONE]"),
			"stop 9/?/1 x1 | queue 800ms, prefill 200ms, ttft 1s, decode 0s"},
		{"llama-swap loads", chatPath, "", stream(notice("━━━━━"), notice("llama-swap loading model: m"), time.Second, notice("Done!"), 100*ms, `{"id":"a",`+token[1:], stop),
			"stop ?/?/1 x1 ~ | model_load 1s, ttft 1.1s, decode 0s"},
		{"a call that is streamed", chatPath, "", stream(time.Second, toolCall, 300*ms, toolCall, withUsage("{"+vllm+"}", 9, 2), "[DONE]"),
			"stop 9/?/2 x2 | queue 0s, prefill 200ms, ttft 1s, decode 300ms"},
		{"one that is held, with no times", chatPath, "", stream(time.Second, toolCall, withUsage(stop, 9, 50)), "stop 9/?/50 x0 ~ | "},
		{"Dynamo", chatPath, "", late(`{"usage":{"completion_tokens":9},"nvext":{"timing":{"prefill_wait_time_ms":1,"prefill_time_ms":299,"ttft_ms":300}}}`),
			"stop ?/?/9 x0 ~ | ttft 300ms, decode 700ms"},
		{"Fireworks", chatPath, "", late(`{"usage":{"completion_tokens":9},"perf_metrics":{"prefill-queue-duration":0.1,"server-time-to-first-token":0.3}}`),
			"stop ?/?/9 x0 ~ | queue 100ms, prefill 200ms, ttft 300ms, decode 700ms"},
		{"mistral.rs", chatPath, "", late(`{"usage":{"total_prompt_time_sec":0.2,"total_completion_time_sec":0.7}}`), split},
		{"LocalAI", chatPath, "", late(`{"usage":{"timing_prompt_processing":200,"timing_token_generation":700}}`), split},
		{"FastFlowLM", chatPath, "", late(`{"usage":{"prefill_duration_ttft":0.2,"decoding_duration":0.7}}`), split},
		{"Cerebras", chatPath, "", late(`{"time_info":{"queue_time":0.1,"prompt_time":0.2,"completion_time":0.7}}`), split},
		{"vLLM has none", chatPath, "", late(`{"metrics":{"queue_time_ms":null}}`), "stop ?/?/? x0 | "},
		{"Groq", chatPath, "", late(`{"usage":{"completion_tokens":2,"queue_time":0.1,"prompt_time":0.2,"completion_time":0.3}}`),
			"stop ?/?/2 x0 ~ | queue 100ms, prefill 200ms, ttft 700ms, decode 300ms"},
		{"TGI", "/generate", "", late(`[{"generated_text":"a"}]`, "X-Generated-Tokens", "2", "X-Queue-Time", "100", "X-Inference-Time", "500"),
			"stop ?/?/2 x0 ~ | queue 100ms"},
		{"SGLang", "/generate", "", late(fmt.Sprintf(sglang, 0)), "stop ?/?/2 x0 ~ | queue 100ms, prefill 250ms, ttft 500ms, decode 500ms"},
		{"SGLang after a retraction", "/generate", "", late(fmt.Sprintf(sglang, 1)), "stop ?/?/2 x0 ~ | "},
		{"Ollama as OpenAI", chatPath, "", late(`{"system_fingerprint":"fp_ollama","timings":{"prompt_ms":200,"predicted_ms":300}}`),
			"stop ?/?/? x0 ~ | prefill 200ms, ttft 700ms, decode 300ms"},
		{"Ollama without a load time", "/api/chat", "", late(`{"done":true,"done_reason":"stop","prompt_eval_duration":2e8,"eval_duration":3e8}`),
			"stop ?/?/? x0 ~ | prefill 200ms, ttft 700ms, decode 300ms"},
	})
}

func TestNativeAndOtherRoutes(t *testing.T) {
	sglang := func(index, tokens int, reason string) string {
		return fmt.Sprintf(`{"index":%d,"text":"a","meta_info":{"finish_reason":%s,"prompt_tokens":9,"completion_tokens":%d}}`, index, reason, tokens)
	}
	const stopped, twice = `{"type":"stop"}`, `{"text":"a","sampling_params":{"n":2}}`
	check(t, []dialectCase{
		{"SGLang ends with no new token", "/generate", "", stream(sglang(0, 2, "null"), sglang(0, 2, stopped), "[DONE]"), "stop 9/?/2 x1"},
		{"SGLang with n", "/generate", twice, late("[" + sglang(0, 2, stopped) + "," + sglang(1, 3, `{"type":"length"}`) + "]"), "stop 9/?/2 x0 ~, length 9/?/3 x0 ~"},
		{"TGI streams", "/generate_stream", "", stream(`{"index":1,"token":{"text":"a"},"generated_text":null,"details":null}`,
			`{"index":2,"token":{"text":"b"},"generated_text":"ab","details":{"finish_reason":"eos_token","generated_tokens":2,"input_length":9}}`), "stop 9/?/2 x2"},
		{"older TGI numbers its tokens", chatPath, "", stream(choice(1, `"text":"a"`), choice(2, `"text":"a"`), choice(3, `"text":"a","finish_reason":"length"`)), "length ?/?/3 x3 ~"},
		{"Triton", "/v2/models/m/generate_stream", `{"text_input":"a"}`, stream(`{"text_output":"a"}`, `{"text_output":"b"}`), "stop ?/?/2 x2 ~"},
		{"with counts", "/v2/models/m/generate_stream", `{"text_input":"a"}`, stream(`{"text_output":"a","num_output_tokens":2}`, `{"text_output":"b","num_output_tokens":2}`,
			`{"text_output":"","finish_reason":"length","num_input_tokens":9}`), "length 9/?/4 x2"},
		{"unstreamed", "/v2/models/m/generate", `{"text_input":"a"}`, late(`{"text_output":"a"}`), "stop ?/?/? x0"},
		{"LM Studio", "/api/v1/chat", "", stream(`{"type":"chat.start"}`, `{"type":"message.delta","content":"a"}`,
			`{"type":"chat.end","result":{"stats":{"input_tokens":9,"total_output_tokens":1}}}`), "stop 9/?/1 x1"},
		{"vLLM's example server", "/generate", "", lines("", `{"text":["a"]}`, `{"text":["ab"]}`), "stop ?/?/2 x2 ~"},
		{"vLLM's tokens", "/inference/v1/generate", `{"token_ids":[1]}`, stream(choice(0, `"token_ids":[5]`), withUsage(stop, 9, 1)), "stop 9/?/1 x1"},
		{"Jina's rerank", "/rerank", "", late(`{"usage":{"total_tokens":9}}`), "stop 9/?/? x0"},
		{"Cohere's", "/v2/rerank", "", late(`{"meta":{"tokens":{"input_tokens":9}}}`), "stop 9/?/? x0"},
		{"SGLang's", "/v1/rerank", "", late(`[{"meta_info":{"prompt_tokens":4}},{"meta_info":{"prompt_tokens":5}}]`), "stop 9/?/? x0"},
		{"TEI's", "/rerank", "", late(`[{"index":0,"score":1}]`, "X-Compute-Tokens", "9"), "stop 9/?/? x0"},
		{"TEI's classes", "/predict", `{"inputs":"a"}`, late(`[{"label":"a","score":1}]`, "X-Compute-Tokens", "9"), "stop 9/?/? x0"},
		{"SGLang's embedding", "/encode", `{"text":"a"}`, late(`{"embedding":[1],"meta_info":{"prompt_tokens":9}}`), "stop 9/?/? x0"},
		{"a transcript as text", transcriptions, "", late("[Music] a", "Content-Type", "text/plain"), "stop ?/?/? x0"},
		{"of silence", transcriptions, "", late(""), "stop ?/?/? x0"},
		{"streamed", transcriptions, "", stream(`{"type":"transcript.text.delta","delta":"a"}`,
			`{"type":"transcript.text.done","text":"a","usage":{"input_tokens":9,"output_tokens":2}}`), "stop 9/?/2 x1"},
		{"streamed by vLLM", "/v1/audio/translations", "", stream(token, withUsage(stop, 9, 2), "[DONE]"), "stop 9/?/2 x1"},
		{"speech as audio", speech, "", late("{\x00\x01\x02\x03\x04\x05", "Content-Type", "audio/pcm"), "stop ?/?/? x0"},
		{"as events", speech, "", stream(`{"type":"speech.audio.delta","audio":"a"}`,
			`{"type":"speech.audio.done","usage":{"input_tokens":9,"output_tokens":2}}`), "stop 9/?/2 x1"},
	})
}

func TestTimePerTokenLeavesOutHiddenReasoning(t *testing.T) {
	const (
		text    = `{"type":"response.output_text.delta","delta":"a"}`
		done    = `{"type":"response.completed","response":{"status":"completed","usage":{"output_tokens":101,"output_tokens_details":{"reasoning_tokens":99}}}}`
		thought = `{"type":"content_block_start","content_block":{"type":"thinking","thinking":""}}`
		said    = `{"type":"content_block_delta","delta":{"text":"a"}}`
		ended   = `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":101%s}}`
	)
	for _, c := range []struct {
		name, path string
		handler    http.HandlerFunc
		want       time.Duration // 0 if unknown
	}{
		{"Responses", responses, stream(text, time.Second, text, done), time.Second},
		{"streamed", responses, stream(`{"type":"response.reasoning_text.delta","delta":"a"}`, time.Second, text, done), 10 * ms},
		{"Anthropic", messages, stream(thought, said, time.Second, said, fmt.Sprintf(ended, `,"output_tokens_details":{"thinking_tokens":99}`)), time.Second},
		{"not counted", messages, stream(thought, said, time.Second, said, fmt.Sprintf(ended, "")), 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			rig := newRig(t)
			post(t.Context(), llmhttp.Handler(c.handler, rig.engine("m")), c.path, prompted)
			if got, _ := rig.requests[0].TimePerToken(); got != c.want || rig.requests[0].OutputTokens.Value != 101 {
				t.Errorf("%s: got %v a token and %s, want %v and 101 tokens", c.name, got, rig.summary(), c.want)
			}
		})
	}
}

func TestTheServersOwnReasonIsKept(t *testing.T) {
	for _, c := range []struct{ path, reply, want string }{
		{responses, `{"status":"incomplete","incomplete_details":{"reason":"content_filter"}}`, "stop content_filter"},
		{chatPath, choice(0, `"finish_reason":"MAX_TOKENS"`), "length MAX_TOKENS"},
		{"/generate", `{"text_output":"a","finish_reason":"None"}`, "stop "},
		{"/completion", `{"stop":true,"stop_type":"word"}`, "stop word"},
		{"/generate", `{"generated_text":"","details":{"finish_reason":"stop_sequence"}}`, "stop stop_sequence"},
		{"/generate", `{"meta_info":{"finish_reason":"FINISH_MATCHED_STR: the user's text"}}`, "stop "},
	} {
		rig := newRig(t)
		post(t.Context(), llmhttp.Handler(answer(200, c.reply), rig.engine("m")), c.path, prompted)
		if got := fmt.Sprint(rig.requests[0].Outcome, " ", rig.requests[0].FinishReason); got != c.want {
			t.Errorf("%s: got %q, want %q", c.reply, got, c.want)
		}
	}
}
