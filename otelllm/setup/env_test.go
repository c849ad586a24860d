package setup_test

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func TestWithNoEndpointThereAreMetricsAndNoSpans(t *testing.T) {
	tel, engine := start(t)
	serve(engine, 3)
	if _, span := tel.TracerProvider().Tracer("test").Start(t.Context(), "any"); span.IsRecording() {
		t.Error("a span is being recorded")
	}
	samples := rig.Read(t, tel)
	samples.Want(t, exact(3))
	samples.Want(t, rig.Samples{"otelllm_sdk_spans_produced_total{exporter=otlp}": rig.Absent})
}

func TestVariablesDecideWhatIsExported(t *testing.T) {
	for _, c := range []struct {
		name    string
		env     []string
		opts    []setup.Option
		spans   int
		metrics bool
	}{
		{name: "by default, every span and no metric", spans: 20},
		{name: "sampler off", env: []string{"OTEL_TRACES_SAMPLER", "always_off"}},
		{name: "ratio 0", env: []string{"OTEL_TRACES_SAMPLER", " ParentBased_TraceIDRatio", "OTEL_TRACES_SAMPLER_ARG", "0"}},
		{name: "bad ratio", env: []string{"OTEL_TRACES_SAMPLER", "traceidratio", "OTEL_TRACES_SAMPLER_ARG", "1%"}, spans: 20},
		{name: "unknown sampler", env: []string{"OTEL_TRACES_SAMPLER", "xray"}, spans: 20},
		{name: "an option wins", env: []string{"OTEL_TRACES_SAMPLER", "always_off"}, opts: []setup.Option{setup.WithSampleRatio(1)}, spans: 20},
		{name: "no trace exporter", env: []string{"OTEL_TRACES_EXPORTER", "none"}},
		{name: "unknown protocol", env: []string{"OTEL_EXPORTER_OTLP_PROTOCOL", "pigeon"}, spans: 20},
		{name: "pushed metrics", env: []string{"OTEL_METRICS_EXPORTER", "prometheus, otlp"}, spans: 20, metrics: true},
		{name: "disabled", env: []string{"OTEL_SDK_DISABLED", "TRUE", "OTEL_METRICS_EXPORTER", "otlp"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			receiver := startReceiver(t, nil)
			for pair := range slices.Chunk(c.env, 2) {
				t.Setenv(pair[0], pair[1])
			}
			tel, engine := start(t, c.opts...)
			serve(engine, 10)
			if err := tel.Shutdown(t.Context()); err != nil {
				t.Error(err)
			}
			if pushed := slices.Contains(receiver.metrics, "vllm:prompt_tokens_total"); receiver.received() != c.spans || pushed != c.metrics {
				t.Errorf("got %d spans and metrics %v, want %d and %v", receiver.received(), pushed, c.spans, c.metrics)
			}
			if off := c.name == "disabled"; (engine == nil) != off {
				t.Errorf("the engine is %v", engine)
			}
		})
	}
}

func TestTLSHeadersAndResource(t *testing.T) {
	// httptest has a certificate for loopback.
	https := httptest.NewTLSServer(nil)
	https.Close()
	certificate := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: https.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	receiver := startReceiver(t, nil, grpc.Creds(credentials.NewServerTLSFromCert(&https.TLS.Certificates[0])))
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "https://"+receiver.addr)
	t.Setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", certificate)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=a%20b")
	t.Setenv("OTEL_SERVICE_NAME", "chat")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "zone=z1")
	tel, engine := start(t, setup.WithDefaultServiceName("fallback"))
	serve(engine, 1)
	if err := tel.Flush(t.Context()); err != nil || receiver.received() != 2 {
		t.Fatalf("got %d spans, %v", receiver.received(), err)
	}
	if res := receiver.resource; res["service.name"] != "chat" || res["zone"] != "z1" || res["service.instance.id"] == nil || !slices.Equal(receiver.headers["x-tenant"], []string{"a b"}) {
		t.Errorf("got resource %v and headers %v", res, receiver.headers)
	}
}

func TestEndpointWithoutAScheme(t *testing.T) {
	receiver := startReceiver(t, nil)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.addr)
	t.Setenv("OTEL_EXPORTER_OTLP_INSECURE", "true")
	tel, engine := start(t)
	serve(engine, 1)
	if err := tel.Flush(t.Context()); err != nil || receiver.received() != 2 {
		t.Errorf("over gRPC, got %d spans, %v", receiver.received(), err)
	}
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
	var logged error
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logged = err }))
	defer otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	if start(t); logged == nil || !strings.Contains(logged.Error(), "http://") {
		t.Errorf("over HTTP, New logged %v", logged)
	}
}

func TestHTTPProtocols(t *testing.T) {
	for protocol, contentType := range map[string]string{"http/protobuf": "application/x-protobuf", "http/json": "application/json"} {
		got := make(chan string, 1)
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			got <- r.URL.Path + " " + r.Header.Get("Content-Type")
		}))
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
		t.Setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", protocol)
		tel, engine := start(t)
		serve(engine, 1)
		if err := tel.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
		if request := <-got; request != "/v1/traces "+contentType {
			t.Errorf("%s gave a request to %s", protocol, request)
		}
		server.Close()
	}
}

func TestSpansOutlastAnHTTPReceiverThatIsUnavailable(t *testing.T) {
	var back atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !back.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", server.URL+"/v1/traces")
	t.Setenv("OTEL_BSP_EXPORT_TIMEOUT", "300")
	tel, engine := start(t)
	serve(engine, 1)
	if err := tel.Flush(t.Context()); err == nil {
		t.Error("a flush to an unavailable receiver gave no error")
	}
	back.Store(true)
	_ = tel.Shutdown(t.Context())
	rig.Read(t, tel).Want(t, spanCounts(2, 2, 0, 0))
}

func TestAnEndpointForHTTPNeedsNoProtocol(t *testing.T) {
	var got atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { got.Add(1) }))
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", server.URL+"/v1/traces")
	tel, engine := start(t)
	serve(engine, 1)
	if err := tel.Flush(t.Context()); err != nil || got.Load() != 1 {
		t.Errorf("with OTLP's path, got %d exports and %v", got.Load(), err)
	}

	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", server.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "100")
	tel, engine = start(t)
	serve(engine, 1)
	if err := tel.Flush(t.Context()); err == nil || !strings.Contains(err.Error(), "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf") {
		t.Errorf("with no sign of HTTP, got %v, want the variable to set", err)
	}
}

func TestCallersDecisionAndWeight(t *testing.T) {
	state, err := trace.ParseTraceState("otelllm=1000000,vendor=x")
	if err != nil {
		t.Fatal(err)
	}
	// A ratio samples the traces whose ids end in high bytes.
	caller := trace.SpanContextConfig{TraceID: trace.TraceID{9: 0xc0}, SpanID: trace.SpanID{1}, TraceState: state, Remote: true}
	for _, c := range []struct {
		sampler string
		flags   trace.TraceFlags
		weight  float64
	}{
		{"parentbased_traceidratio", trace.FlagsSampled, 1},
		{"parentbased_traceidratio", 0, 0},
		{"traceidratio", 0, 4},
	} {
		t.Setenv("OTEL_TRACES_SAMPLER", c.sampler)
		t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.25")
		caller.TraceFlags = c.flags
		ctx, r := rig.New(t).Engine.StartRequest(trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(caller)), otelllm.RequestInfo{})
		if got := r.Stats().Weight; got != c.weight || trace.SpanContextFromContext(ctx).TraceState().Get("vendor") != "x" {
			t.Errorf("%s with flags %v gives weight %v, want %v and the vendor's state", c.sampler, c.flags, got, c.weight)
		}
	}
}

func TestStepsHaveARatioOfTheirOwn(t *testing.T) {
	g := rig.New(t, setup.WithSampleRatio(0), setup.WithStepSampleRatio(1))
	r := g.Queue("r", 1, 0)
	g.Decode(0, 1, r)
	r.Abort()
	g.Shutdown()
	if len(g.Spans("")) != 2 || len(g.Span("step").Links) != 0 {
		t.Errorf("got spans %v, want a window and its step, with no link", g.Spans(""))
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	if _, err := setup.New(t.Context(), setup.WithSampleRatio(1.5)); err == nil {
		t.Error("a ratio of 1.5 was taken")
	}
}

func TestClosedEnginesAreLetGo(t *testing.T) {
	tel, _ := start(t)
	closed := tel.Engine(otelllm.EngineInfo{Model: "closed"})
	closed.Close()
	tel.Engine(otelllm.EngineInfo{Model: "m"}).StartRequest(t.Context(), otelllm.RequestInfo{})
	handle := weak.Make(closed)
	// The runtime drops a stopped timer in its own time.
	for i := 0; i < 1000 && handle.Value() != nil; i++ {
		runtime.GC()
	}
	if err := tel.Shutdown(t.Context()); err != nil || handle.Value() != nil {
		t.Errorf("Shutdown returned %v, and the closed engine is held: %v", err, handle.Value() != nil)
	}
	rig.Read(t, tel).Want(t, rig.Samples{"otelllm_requests_total{outcome=abandoned}": 1})
}

func TestVariablesThatAreNotFollowedAreLogged(t *testing.T) {
	for _, c := range []struct{ env, want string }{
		{"OTEL_TRACES_EXPORTER=otpl", `OTEL_TRACES_EXPORTER="otpl"`},
		{"OTEL_METRICS_EXPORTER=otpl", `OTEL_METRICS_EXPORTER="otpl"`},
		{"OTEL_TRACES_EXPORTER=otlp,console", `nothing is sent to "console"`},
		{"OTEL_SDK_DISABLED=yes", `OTEL_SDK_DISABLED="yes"`},
		{"OTEL_METRICS_EXPORTER=otlp OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "http/json is not followed for metrics"},
		{"OTEL_TRACES_EXPORTER=None OTEL_METRICS_EXPORTER=prometheus OTEL_SDK_DISABLED=FALSE", ""},
	} {
		t.Run(c.env, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			t.Cleanup(server.Close)
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
			for variable := range strings.FieldsSeq(c.env) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			var logged string
			defer otel.SetErrorHandler(otel.GetErrorHandler())
			otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logged += err.Error() }))
			start(t)
			if !strings.Contains(logged, c.want) || c.want == "" && logged != "" {
				t.Errorf("logged %q, want %q", logged, c.want)
			}
		})
	}
}
