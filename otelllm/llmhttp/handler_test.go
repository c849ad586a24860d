package llmhttp_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/llmwire"
	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
	"github.com/otelllm/otelllm-go/spans"
)

const ms = time.Millisecond

func withUsage(doc string, prompt, output int) string {
	return fmt.Sprintf(`%s,"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`, strings.TrimSuffix(doc, "}"), prompt, output)
}

func choice(index int, rest string) string {
	return fmt.Sprintf(`{"choices":[{"index":%d,%s}]}`, index, rest)
}

func TestOutcomesAndTokens(t *testing.T) {
	var leave context.CancelFunc
	leaves := func() { leave() }
	breaks := func() { panic(http.ErrAbortHandler) }
	const text, stopped = `"text":"a"`, `"finish_reason":"stop"`
	for _, c := range []struct {
		name, request string
		handler       http.HandlerFunc
		want          string
	}{
		{"running usage is not added up", question,
			stream(withUsage(token, 10, 2), withUsage(token, 10, 5), withUsage(token, 10, 9), "[DONE]"), "stop 10/?/9 x3"},
		{"usage that comes after the timings", question,
			stream(token, `{"choices":[{"finish_reason":"stop"}],"timings":{"prompt_n":1}}`, withUsage(`{"choices":[]}`, 47, 2)), "stop 47/?/2 x1"},
		{"without usage, chunks are an estimate", question, stream(token, token, stop), "stop ?/?/2 x2 ~"},
		{"an error after outputs", question, stream(token, `{"error":"x"}`), "error ?/?/1 x1 error_in_reply ~"},
		{"the server aborts", question, stream(choice(0, `"finish_reason":"abort"`), "[DONE]"), "abort ?/?/? x0"},
		{"the stream just ends", question, stream(token), "error ?/?/1 x1 incomplete_reply ~"},
		{"the handler breaks off", question, stream(token, breaks), "error ?/?/1 x1 incomplete_reply ~"},
		{"the handler panics at once", question, stream(breaks), "error ?/?/? x0 incomplete_reply"},
		{"the client leaves before the reply", question, stream(leaves), "abort ?/?/? x0"},
		{"the client leaves during it", question, stream(token, token, leaves, breaks), "abort ?/?/2 x2 ~"},
		{"the client leaves after the finish", question, stream(withUsage(stop, 3, 1), leaves, breaks), "stop 3/?/1 x0 ~"},
		{"an error for a client that has left", question, func(w http.ResponseWriter, _ *http.Request) {
			leave()
			w.WriteHeader(http.StatusInternalServerError)
		}, "abort ?/?/? x0"},
		{"half a body for a client that leaves", question, func(w http.ResponseWriter, r *http.Request) {
			answer(200, `{"choi`, "Content-Length", "99")(w, r)
			leave()
		}, "abort ?/?/? x0"},
		{"an unreadable body, and then a hang-up", question, func(w http.ResponseWriter, r *http.Request) {
			answer(200, "hello", "Content-Length", "5")(w, r)
			leave()
		}, "stop ?/?/? x0, response_body_malformed"},
		{"an informational status comes first", question, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusTooManyRequests)
		}, "rejected ?/?/? x0 429"},
		{"an unreadable stream", question, stream("hello"), "stop ?/?/? x0, response_body_malformed"},
		{"a refusal of n sequences is one", `{"n":3}`, answer(400, "{}"), "rejected ?/?/? x0 400"},
		{"n sequences share the usage by their chunks", `{"n":2}`,
			stream(choice(1, text), choice(0, text), choice(1, text), choice(1, stopped), choice(0, stopped), withUsage(`{"choices":[]}`, 5, 6)),
			"stop 5/?/2 x1 ~, stop 5/?/4 x2 ~"},
		{"llama.cpp reports on the first of n alone", `{"n":2}`,
			answer(200, `{"choices":[{"index":0},{"index":1}],"timings":{"prompt_n":5,"predicted_n":2}}`), "stop 5/?/2 x0 ~, stop 5/?/? x0"},
		{"one of n is cut short", `{"n":2}`,
			stream(choice(0, text), choice(1, text), choice(0, stopped), leaves), "stop ?/?/1 x1 ~, abort ?/?/1 x1 ~"},
		{"several prompts are one request", `{"prompt":["a","b"]}`,
			stream(choice(0, text), choice(1, text), choice(0, stopped), choice(1, `"finish_reason":"length"`), withUsage(`{"choices":[]}`, 5, 2)),
			"length 5/?/2 x1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			rig := newRig(t)
			var ctx context.Context
			ctx, leave = context.WithCancel(t.Context())
			defer leave()
			func() {
				defer func() { _ = recover() }()
				post(ctx, llmhttp.Handler(c.handler, rig.engine("m")), chatPath, c.request)
			}()
			rig.want(c.want)
		})
	}
}

func TestErrorEventInASuccessfulStream(t *testing.T) {
	rig := newRig(t)
	post(t.Context(), llmhttp.Handler(stream(`{"error":{"message":"x"}}`, "[DONE]"), rig.engine("m")), chatPath, question)
	rig.want("error ?/?/? x0 error_in_reply")
	if got := phases(rig.requests[0]); got != "" {
		t.Errorf("got times %q, want none", got)
	}
	if got := rig.traces.Ended()[0].Status().Code; got != codes.Error {
		t.Errorf("got span status %v, want an error", got)
	}
}

func TestOnlyChunksWithContentAreOutputs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t)
		post(t.Context(), llmhttp.Handler(stream(
			10*ms, choice(0, `"delta":{"role":"assistant","content":"","tool_calls":[]}`),
			490*ms, choice(0, `"delta":{"reasoning_content":"hm"}`),
			3500*ms, choice(0, `"delta":{"tool_calls":[{"index":0}]}`),
			100*ms, withUsage(`{"choices":[]}`, 10, 7), "[DONE]",
		), rig.engine("m")), chatPath, question)

		rig.want("stop 10/?/7 x2")
		if got, want := phases(rig.requests[0]), "ttft 500ms, decode 3.5s"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if got, want := rig.requests[0].Tally.Gaps, []spans.Gaps{{Count: 1, Total: 3500 * ms}}; !slices.Equal(got, want) {
			t.Errorf("got gaps %v, want %v", got, want)
		}
	})
}

func TestHeldBackOutputIsNotQueueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := newRig(t)
		post(t.Context(), llmhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(10 * time.Second)
			answer(200, `{"message":{"tool_calls":[{}]},"done":true,"load_duration":1e9,"prompt_eval_duration":2e9,"eval_duration":4e9}`+"\n",
				"Content-Type", "application/x-ndjson")(w, r)
		}), rig.engine("m")), "/api/chat", question)
		if got, want := phases(rig.requests[0]), "model_load 1s, queue 3s, prefill 2s, ttft 6s, decode 4s"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestSpansSayWhatIsEstimated(t *testing.T) {
	const timed = `{"choices":[{"finish_reason":"stop"}],"timings":{"prompt_ms":1,"predicted_ms":1,"predicted_n":1}}`
	for want, handler := range map[string]http.HandlerFunc{
		"":                  stream(token, withUsage(stop, 1, 1)),
		"output_tokens":     stream(token, stop),
		"budget":            answer(200, withUsage(stop, 1, 1)),
		"queue":             stream(token, timed),
		"first_token queue": answer(200, timed),
	} {
		rig := newRig(t)
		post(t.Context(), llmhttp.Handler(handler, rig.engine("m")), chatPath, question)
		attributes := attribute.NewSet(rig.traces.Started()[0].Attributes()...)
		value, _ := attributes.Value("otelllm.estimated_values")
		if got := strings.Join(value.AsStringSlice(), " "); got != want {
			t.Errorf("got %q estimated, want %q", got, want)
		}
	}
}

func TestGzipPassesAndIsRead(t *testing.T) {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	_, _ = io.WriteString(z, withUsage(stop, 12, 30))
	_ = z.Close()
	for body, want := range map[string]string{
		b.String():             "stop 12/?/30 x0 ~",
		b.String()[:b.Len()/2]: "stop ?/?/? x0, response_body_encoding",
	} {
		rig := newRig(t)
		w := post(t.Context(), llmhttp.Handler(answer(200, body, "Content-Encoding", "gzip"), rig.engine("m")), chatPath, question)
		rig.want(want)
		if w.Body.String() != body {
			t.Errorf("the client got %q, want %q", w.Body, body)
		}
	}
}

func TestBodiesPastTheLimitPassAndAreCounted(t *testing.T) {
	rig := newRig(t)
	body := `{"model":"m","prompt":"` + strings.Repeat("x", llmwire.MaxBody) + `"}`
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	if w := post(t.Context(), llmhttp.HandlerByModel(echo, rig.engine), chatPath, body); w.Body.String() != body {
		t.Errorf("got %d bytes back, want the same %d", w.Body.Len(), len(body))
	}
	rig.want("stop ?/?/? x0, request_body_too_large, response_body_too_large")
	if got := rig.requests[0].Engine.Model; got != "m" {
		t.Errorf("got model %q, want m", got)
	}
}

func TestTheHandlerSeesAnErrorInTheRequestBody(t *testing.T) {
	var got []byte
	var err error
	body := io.MultiReader(strings.NewReader("{"), iotest.ErrReader(io.ErrUnexpectedEOF))
	llmhttp.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got, err = io.ReadAll(r.Body) }), nil).
		ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, chatPath, body))
	if string(got) != "{" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v; want {, %v", got, err, io.ErrUnexpectedEOF)
	}
}

func TestAHandlerThatReportsIsNotCountedTwice(t *testing.T) {
	generate := func(w http.ResponseWriter, r *http.Request, request *otelllm.Request) {
		request.Update(otelllm.Facts{PromptTokens: 7})
		request.Output(3)
		stream(withUsage(token, 99, 99), stop)(w, r)
		request.Finish(otelllm.Length)
	}
	for _, c := range []struct {
		name    string
		handler func(*otelllm.Engine, http.ResponseWriter, *http.Request)
		want    string
	}{
		{"from the context", func(_ *otelllm.Engine, w http.ResponseWriter, r *http.Request) {
			generate(w, r, otelllm.FromContext(r.Context()))
		}, "length 7/?/3 x1"},
		{"by starting it", func(e *otelllm.Engine, w http.ResponseWriter, r *http.Request) {
			_, request := e.StartRequest(r.Context(), otelllm.RequestInfo{})
			defer request.End()
			generate(w, r, request)
		}, "length 7/?/3 x1"},
		{"as a parent", func(e *otelllm.Engine, w http.ResponseWriter, r *http.Request) {
			ctx, parent := e.StartParent(r.Context(), otelllm.RequestInfo{N: 2})
			for range 2 {
				_, request := e.StartRequest(ctx, otelllm.RequestInfo{Parent: parent})
				generate(w, r, request)
				request.End()
			}
		}, "length 7/?/3 x1, length 7/?/3 x1"},
		{"all but the refusal", func(_ *otelllm.Engine, w http.ResponseWriter, r *http.Request) {
			otelllm.FromContext(r.Context()).Queued()
			w.WriteHeader(http.StatusTooManyRequests)
		}, "rejected ?/?/0 x0 429"},
	} {
		t.Run(c.name, func(t *testing.T) {
			rig := newRig(t)
			engine := rig.engine("m")
			handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.handler(engine, w, r) })
			post(t.Context(), llmhttp.Handler(handler, engine), chatPath, question)
			rig.want(c.want)
		})
	}
}

func TestARequestInFlightIsRunning(t *testing.T) {
	rig := newRig(t)
	var seen []int
	look := func() { seen = append(seen, rig.running()) }
	handler := stream(look, choice(0, `"text":"a"`), choice(1, `"text":"a"`), look)
	post(t.Context(), llmhttp.Handler(handler, rig.engine("m")), chatPath, `{"n":2}`)
	if look(); !slices.Equal(seen, []int{1, 2, 0}) {
		t.Errorf("got %v running before, during and after two sequences, want 1, 2 and 0", seen)
	}
}

func TestEachChunkReachesTheClientAtOnce(t *testing.T) {
	for name, flush := range map[string]func(http.ResponseWriter){
		"Flusher":            func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
		"ResponseController": func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() },
	} {
		t.Run(name, func(t *testing.T) {
			// The handler writes a chunk only when the client has the one before.
			received := make(chan struct{})
			server := httptest.NewServer(llmhttp.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if err := http.NewResponseController(w).SetWriteDeadline(time.Time{}); err != nil {
					t.Error(err)
				}
				for range 3 {
					fmt.Fprintf(w, "%49s\n", "")
					flush(w)
					select {
					case <-received:
					case <-r.Context().Done():
					}
				}
			}), newRig(t).engine("m")))
			defer server.Close()
			client := http.Client{Timeout: time.Minute}
			response, err := client.Post(server.URL+chatPath, "application/json", strings.NewReader(question))
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			chunks := 0
			for lines := bufio.NewScanner(response.Body); lines.Scan(); chunks++ {
				received <- struct{}{}
			}
			if chunks != 3 {
				t.Errorf("got %d chunks, want 3", chunks)
			}
		})
	}
}

func TestTheCallersTraceIsContinued(t *testing.T) {
	const traceID, header, outer = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331", "00f067aa0ba902b7"
	inOuter := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: must(trace.TraceIDFromHex(traceID)), SpanID: must(trace.SpanIDFromHex(outer)), TraceFlags: trace.FlagsSampled,
	}))
	for want, ctx := range map[string]context.Context{header: t.Context(), outer: inOuter} {
		rig := newRig(t)
		request := httptest.NewRequestWithContext(ctx, http.MethodPost, chatPath, strings.NewReader(question))
		request.Header.Set("Traceparent", "00-"+traceID+"-"+header+"-01")
		llmhttp.Handler(stream(stop), rig.engine("m")).ServeHTTP(httptest.NewRecorder(), request)
		if got := rig.traces.Ended()[0].Parent(); got.TraceID().String() != traceID || got.SpanID().String() != want {
			t.Errorf("got parent %s-%s, want %s-%s", got.TraceID(), got.SpanID(), traceID, want)
		}
	}
}

func TestABodyThatIsNeverReadIsLetGo(t *testing.T) {
	rig := newRig(t)
	body := `{"prompt":"` + strings.Repeat("x", 15<<20) + `"}`
	for range 5 { // more than may be held at once
		post(t.Context(), llmhttp.Handler(answer(429, "{}"), rig.engine("m")), chatPath, body)
	}
	if len(rig.faults) > 0 {
		t.Errorf("got %v, want every body inspected", rig.faults)
	}
}
