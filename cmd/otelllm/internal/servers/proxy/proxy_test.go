package proxy

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	sdkrig "github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/llmhttp"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

const (
	chatPath = "/v1/chat/completions"
	question = `{"model":"m","stream":true}`
	token    = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n"
	answer   = `{"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":12,"completion_tokens":30}}`
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A rig is a proxy before a test's own upstream.
type rig struct {
	*httptest.Server
	t        *testing.T
	upstream *httptest.Server
	tel      *setup.Telemetry
	spans    *tracetest.InMemoryExporter
	log      bytes.Buffer
}

func newRig(t *testing.T, upstream http.HandlerFunc, opts ...setup.Option) *rig {
	r := &rig{t: t, upstream: httptest.NewServer(upstream), spans: tracetest.NewInMemoryExporter()}
	r.tel = must(setup.New(t.Context(), append(opts, setup.WithSpanExporter(r.spans))...))
	r.Server = httptest.NewServer(New(r.config(), r.tel))
	r.Client().Transport.(*http.Transport).DisableCompression = true
	t.Cleanup(func() {
		r.Close()
		r.upstream.Close()
		_ = r.tel.Shutdown(context.Background())
	})
	return r
}

func (r *rig) config() Config {
	return Config{Upstream: must(ParseUpstream(r.upstream.URL)), MaxRequests: 100, DrainTimeout: time.Hour, ErrorLog: log.New(&r.log, "", 0)}
}

// reconfigure replaces the proxy, before its first request.
func (r *rig) reconfigure(change func(*Config)) {
	config := r.config()
	change(&config)
	r.Close()
	r.Server = httptest.NewServer(New(config, r.tel))
}

// request returns a POST, with the header's name and value pairs.
func (r *rig) request(target, body string, header ...string) *http.Request {
	request := must(http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.URL+target, strings.NewReader(body)))
	for i := 0; i < len(header); i += 2 {
		request.Header.Add(header[i], header[i+1])
	}
	return request
}

func (r *rig) do(request *http.Request) (status int, body string) {
	response, err := r.Client().Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (r *rig) metrics() sdkrig.Samples { return sdkrig.Read(r.t, r.tel) }

// settle waits for the proxy's handlers to return, and for their spans.
func (r *rig) settle() {
	r.Close()
	if err := r.tel.Flush(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
}

// wantSums checks sums of series, each chosen by a name and maybe a label.
func (r *rig) wantSums(want map[string]float64) {
	r.t.Helper()
	metrics := r.metrics()
	for selector, want := range want {
		name, label, _ := strings.Cut(selector, " ")
		sum := 0.0
		for series, value := range metrics {
			if n, labels, _ := strings.Cut(series, "{"); n == name && strings.Contains(labels, label) {
				sum += value
			}
		}
		if sum != want {
			r.t.Errorf("%s: got %v, want %v", selector, sum, want)
		}
	}
}

func TestAClientThatLeavesCancelsTheUpstreamCall(t *testing.T) {
	cancelled := make(chan struct{})
	rig := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, token, token)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		close(cancelled)
	})
	response, err := rig.Client().Do(rig.request(chatPath, question))
	if err != nil {
		t.Fatal(err)
	}
	must(io.ReadFull(response.Body, make([]byte, 2*len(token))))
	rig.wantSums(map[string]float64{"vllm:num_requests_running": 1, "vllm:time_to_first_token_seconds_count": 1})
	response.Body.Close()
	<-cancelled

	rig.settle()
	rig.wantSums(map[string]float64{
		"otelllm_requests_total":                 1,
		"otelllm_requests_total outcome=abort":   1,
		"vllm:num_requests_running":              0,
		"vllm:e2e_request_latency_seconds_count": 0,
	})
	if rig.log.Len() > 0 {
		t.Errorf("got log %q, want none", &rig.log)
	}
}

func TestAnUpstreamThatDiesBreaksTheStream(t *testing.T) {
	rig := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, token)
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	response, err := rig.Client().Do(rig.request(chatPath, question))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); string(body) != token || err == nil {
		t.Errorf("got %q, %v; want the chunk and an error", body, err)
	}
	rig.settle()
	rig.wantSums(map[string]float64{"otelllm_requests_total outcome=error": 1})
}

func TestAnUpstreamThatIsDownGivesA502(t *testing.T) {
	rig := newRig(t, nil)
	rig.upstream.Close()
	status, body := rig.do(rig.request(chatPath, question))
	if want := "no reply from the upstream " + rig.upstream.URL; status != http.StatusBadGateway || !strings.Contains(body, want) {
		t.Errorf("got %d %s, want 502 with %q", status, body, want)
	}
	rig.settle()
	rig.wantSums(map[string]float64{"otelllm_requests_total outcome=error": 1})
}

func TestTheUpstreamGetsItsOwnHostAndTheRestAsSent(t *testing.T) {
	rig := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Host != r.Context().Value(http.LocalAddrContextKey).(net.Addr).String() {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, r.RequestURI, r.Header["Authorization"], r.Header["Accept-Encoding"], r.ContentLength, " ", string(must(io.ReadAll(r.Body))))
	})
	request := rig.request(chatPath+"?b=1;a=%zz", question, "Authorization", "Bearer k")
	request.Host = "llm.example"
	want := chatPath + "?b=1;a=%zz[Bearer k] [] 27 " + question
	if status, got := rig.do(request); status != http.StatusOK || got != want {
		t.Errorf("got %d %s, want 200 %s", status, got, want)
	}
}

func TestAReplyOutlivesTheRequestBody(t *testing.T) {
	rig := newRig(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	request, w := rig.request("/api/pull", question), httptest.NewRecorder()
	request.Body = io.NopCloser(io.MultiReader(request.Body, iotest.ErrReader(http.ErrBodyReadAfterClose)))
	if rig.Config.Handler.ServeHTTP(w, request); w.Body.String() != question {
		t.Errorf("got %q, want %q", w.Body, question)
	}
}

func TestGzipPassesUnchanged(t *testing.T) {
	var zipped bytes.Buffer
	z := gzip.NewWriter(&zipped)
	fmt.Fprint(z, answer)
	z.Close()
	rig := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		fmt.Fprint(w, &zipped)
	})
	if _, got := rig.do(rig.request(chatPath, question, "Accept-Encoding", "gzip")); got != zipped.String() {
		t.Errorf("got %q, want %q", got, &zipped)
	}
	rig.settle()
	rig.wantSums(map[string]float64{
		"vllm:prompt_tokens_total":                12,
		"vllm:generation_tokens_total":            30,
		"vllm:e2e_request_latency_seconds_count":  1,
		"vllm:time_to_first_token_seconds_count":  0,
		"vllm:request_prefill_time_seconds_count": 0,
		"vllm:prefix_cache_queries_total":         0,
	})
}

func TestTraceContextIsPassedOn(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	const caller = "00-" + traceID + "-b7ad6b7169203331-01"
	for _, c := range []struct{ name, path, traceparent, want string }{
		{"continued", chatPath, caller, "00-" + traceID + "-OUR_SPAN-01 [a=1,b=2]"},
		{"restarted after a bad header", chatPath, "00-bad", "00-OUR_TRACE-OUR_SPAN-01 [ot=th:0]"},
		{"untouched on other routes", "/api/pull", caller, caller + " [a=1 b=2]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			rig := newRig(t, func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprintln(w, r.Header.Get("Traceparent"), r.Header["Tracestate"])
			})
			_, got := rig.do(rig.request(c.path, question, "Traceparent", c.traceparent, "Tracestate", "a=1", "Tracestate", "b=2"))
			rig.settle()
			want := c.want + "\n"
			for _, span := range rig.spans.GetSpans() {
				if c.path != chatPath {
					t.Errorf("got span %s, want none", span.Name)
				}
				ours := span.SpanContext
				want = strings.NewReplacer("OUR_TRACE", ours.TraceID().String(), "OUR_SPAN", ours.SpanID().String()).Replace(want)
			}
			if got != want {
				t.Errorf("the upstream got %q, want %q", got, want)
			}
		})
	}
}

func TestNoKeyPromptOrCompletionIsRecorded(t *testing.T) {
	const secret = "s3cret"
	rig := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"choices\":[{\"text\":%q}]}\n\ndata: %[1]s\n\n", secret)
		fmt.Fprintf(w, "data: {\"error\":{\"message\":%q,\"type\":%[1]q}}\n\n", secret)
	})
	ask := func() {
		rig.do(rig.request("/"+secret+chatPath+"?key="+secret, `{"model":"m","user":"`+secret+`","prompt":"`+secret+`"}`,
			"Authorization", "Bearer "+secret, "X-Api-Key", secret))
	}
	ask()
	rig.upstream.Close()
	ask()
	rig.settle()
	rig.wantSums(map[string]float64{"otelllm_requests_total outcome=error": 2})
	for where, text := range map[string]string{
		"spans": fmt.Sprintf("%+v", rig.spans.GetSpans()), "metrics": fmt.Sprint(rig.metrics()), "log": rig.log.String(),
	} {
		if strings.Contains(text, secret) || len(text) < 20 {
			t.Errorf("the %s should exist and lack the secret:\n%s", where, text)
		}
	}
}

func TestWrongModelNamesStopMakingSeries(t *testing.T) {
	rig := newRig(t, http.NotFound, setup.WithSampleRatio(0))
	// The upstream is called directly: 10,000 round trips would take seconds.
	handler := llmhttp.HandlerByModel(rig.upstream.Config.Handler, func(model string) *otelllm.Engine { return rig.tel.Engine(otelllm.EngineInfo{Model: model}) })
	ask := func(from, to int) (series int) {
		for i := from; i < to; i++ {
			handler.ServeHTTP(httptest.NewRecorder(), rig.request(chatPath, fmt.Sprintf(`{"model":"wrong-%d"}`, i)))
		}
		return len(rig.metrics())
	}
	if early, late := ask(0, 100), ask(100, 10_000); early != late {
		t.Errorf("got %d series after 100 names, and %d after 10,000", early, late)
	}
	rig.wantSums(map[string]float64{
		"otelllm_requests_total outcome=rejected": 10_000,
		"otelllm_requests_total model_name=other": 10_000 - 16,
	})
}

func TestMetricsAtListen(t *testing.T) {
	for ours, want := range map[bool]string{false: "upstream /metrics", true: "vllm:num_requests_running"} {
		rig := newRig(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "upstream ", r.RequestURI) })
		rig.reconfigure(func(c *Config) { c.ServeMetrics = ours })
		rig.do(rig.request(chatPath, question))
		for path, want := range map[string]string{"/metrics": want, "/healthz": "upstream /healthz", "//a/../metrics": "upstream //a/../metrics"} {
			if _, got := rig.do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, rig.URL+path, nil))); !strings.Contains(got, want) {
				t.Errorf("ServeMetrics %v, %s: got %.80q, want %q", ours, path, got, want)
			}
		}
	}
}

func TestParseUpstream(t *testing.T) {
	for address, want := range map[string]string{
		"localhost:11434":            "http://localhost:11434",
		"HTTPS://llm.example/a/":     "https://llm.example/a/",
		"":                           "want an http or https URL",
		":8080":                      "want an http or https URL",
		"grpc://llm.example":         "want an http or https URL",
		"http://me:key@llm.example":  "the URL cannot hold credentials",
		"http://llm.example?key=key": "the URL cannot hold credentials",
	} {
		u, err := ParseUpstream(address)
		got := fmt.Sprint(err)
		if err == nil {
			got = u.String()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("ParseUpstream(%q) gives %q, want %q", address, got, want)
		}
	}
}

func TestAProxyThatWouldCallItselfIsFoundOut(t *testing.T) {
	for _, c := range []struct {
		upstream, listen string
		want             bool
	}{
		{"127.0.0.1:8400", "127.0.0.1:8400", true},
		{"localhost:8400", "127.0.0.1:8400", true},
		{"127.0.0.1:8400", "[::]:8400", true},
		{"0.0.0.0:8400", "127.0.0.1:8400", true},
		{"127.0.0.1:8000", "127.0.0.1:8400", false},
		{"127.0.0.2:8400", "127.0.0.1:8400", false},
		{"192.0.2.1:8400", "[::]:8400", false},
	} {
		if got := Loops(must(ParseUpstream(c.upstream)), must(net.ResolveTCPAddr("tcp", c.listen))); got != c.want {
			t.Errorf("upstream %s, listening at %s: got %v, want %v", c.upstream, c.listen, got, c.want)
		}
	}
}
