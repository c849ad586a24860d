package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelllm/otelllm-go/e2e/harness"
	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/text/lines"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// This file starts the parts of a fleet from the files in collector-config. Only
// their addresses and intervals are changed.

func fleetFile(name string) string { return harness.Path("collector-config", name) }

func readFleetFile(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(fleetFile(name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func collectorProgram(t testing.TB) string {
	t.Helper()
	program, err := exec.LookPath(harness.Path("out", "collector", "otelcol"))
	if err != nil {
		t.Fatalf("the Collector is not built: run make collector (%v)", err)
	}
	return program
}

// startAgent runs a config that has no address for its own health, and returns
// that of its OTLP receiver.
func startAgent(t testing.TB, config string, env ...string) (otlpAddr string, process *harness.Process) {
	t.Helper()
	otlpAddr = harness.FreeAddr(t)
	process = harness.Start(t, harness.Command(collectorProgram(t), append(env, "OTLP_ADDR="+otlpAddr),
		"--config", config, "--set", "service::telemetry::metrics::level=none"), "")
	awaitCollector(t, process)
	return otlpAddr, process
}

func awaitCollector(t testing.TB, process *harness.Process) {
	t.Helper()
	harness.Eventually(t, "the Collector is ready", func() error {
		if log := process.Log(); strings.Contains(log, "Error: ") {
			t.Fatalf("the Collector did not start:\n%s", log)
		} else if !strings.Contains(log, "Everything is ready") {
			return errors.New("it has not said so")
		}
		return nil
	})
}

// A gateway runs gateway.yaml, and keeps its addresses and queue over restarts.
type gateway struct {
	otlpAddr, metricsAddr, healthAddr, queueDir string
	overlays                                    []string
	// settings are for --set. The default makes the connector flush often.
	settings []string

	cmd     *exec.Cmd
	process *harness.Process
}

func newGateway(t testing.TB, overlays ...string) *gateway {
	return &gateway{
		otlpAddr: harness.FreeAddr(t), metricsAddr: harness.FreeAddr(t), healthAddr: harness.FreeAddr(t),
		queueDir: t.TempDir(), overlays: overlays,
		settings: []string{"connectors::otelllm::metrics_flush_interval=500ms"},
	}
}

func (g *gateway) start(t testing.TB, backendAddr string, env ...string) {
	t.Helper()
	_, healthPort, _ := net.SplitHostPort(g.healthAddr)
	env = append(env, "OTLP_ADDR="+g.otlpAddr, "METRICS_ADDR="+g.metricsAddr, "HEALTH_PORT="+healthPort,
		"QUEUE_DIR="+g.queueDir, "BACKEND_ADDR="+backendAddr)
	args := []string{"--config", fleetFile("gateway.yaml"), "--feature-gates", "processor.tailsamplingprocessor.usetracestate"}
	for _, setting := range g.settings {
		args = append(args, "--set", setting)
	}
	for _, overlay := range g.overlays {
		args = append(args, "--config", fleetFile(overlay))
	}
	g.cmd = harness.Command(collectorProgram(t), env, args...)
	g.process = harness.Start(t, g.cmd, "")
	awaitCollector(t, g.process)
}

// kill gives the gateway no chance to flush anything.
func (g *gateway) kill(t testing.TB) {
	t.Helper()
	if err := g.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = g.process.Stop() // only waits, and reports the kill
}

// hungBackend returns an address that takes connections and never answers.
func hungBackend(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

// A fleetEngine is the SDK in this process, with its own /metrics and its own
// connection to a Collector.
type fleetEngine struct {
	*setup.Telemetry
	// addr is that of its /metrics, and is also its service.instance.id.
	addr string
	sent *tracetest.InMemoryExporter
	// requests counts those that it has replayed.
	requests int
}

const fleetService = "fleet"

func startFleetEngine(t testing.TB, otlpAddr string, slo otelllm.SLO) *fleetEngine {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	e := &fleetEngine{addr: server.Listener.Addr().String(), sent: tracetest.NewInMemoryExporter()}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+otlpAddr)
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name="+fleetService+",service.instance.id="+e.addr)
	var err error
	e.Telemetry, err = setup.New(t.Context(), setup.WithOffline(), setup.WithSpanExporter(e.sent), setup.WithEngineOptions(otelllm.WithSLO(slo)))
	if err != nil {
		t.Fatal(err)
	}
	server.Config.Handler = e.MetricsHandler()
	server.Start()
	t.Cleanup(func() {
		server.Close()
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = e.Shutdown(ctx) // its Collector may have been stopped first
	})
	return e
}

func recordingFile(name string) string {
	return harness.Path("testdata", "recordings", name+".events.jsonl.gz")
}

// replay plays a recording as if it had begun two minutes ago, and returns once
// the Collector has taken its spans.
func (e *fleetEngine) replay(t testing.TB, recording string) {
	t.Helper()
	src, err := lines.Open(recordingFile(recording), events.MaxLine)
	if err != nil {
		t.Fatal(err)
	}
	defer src.Close()
	var stream *replay.Stream
	for reader := replay.NewReader(src); ; {
		line, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err := errors.Join(err, line.Fault); err != nil {
			t.Fatal(err)
		}
		switch event := line.Event.(type) {
		case *events.Engine:
			event.WallOrigin = new(events.Seconds(time.Now().Add(-2 * time.Minute).Unix()))
			stream = replay.NewSession(e.Telemetry).Open(event, func(_ replay.Line, err error) { t.Fatal(err) })
			continue
		case *events.Arrive:
			e.requests++
		}
		stream.Take(line)
	}
	e.flush(t)
}

func (e *fleetEngine) flush(t testing.TB) {
	t.Helper()
	if err := e.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// awaitSpans waits until Jaeger has every span that the engines sent.
func awaitSpans(t testing.TB, jaeger *harness.Jaeger, engines ...*fleetEngine) {
	t.Helper()
	var sent tracetest.SpanStubs
	for _, e := range engines {
		sent = append(sent, e.sent.GetSpans()...)
	}
	harness.Eventually(t, "Jaeger has every span", func() error {
		arrived := map[string]bool{}
		for _, trace := range fleetTraces(t, jaeger) {
			for _, span := range trace.Spans {
				arrived[span.SpanID] = true
			}
		}
		missing := slices.DeleteFunc(slices.Clone(sent), func(s tracetest.SpanStub) bool { return arrived[s.SpanContext.SpanID().String()] })
		if len(missing) > 0 {
			return fmt.Errorf("%d of %d are missing, such as a %s", len(missing), len(sent), missing[0].Name)
		}
		return nil
	})
	t.Logf("all %d spans are in Jaeger", len(sent))
}

func fleetTraces(t testing.TB, jaeger *harness.Jaeger) []harness.Trace {
	t.Helper()
	body, err := harness.Get(jaeger.URL + "/api/traces?limit=10000&service=" + fleetService)
	var answer struct{ Data []harness.Trace }
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	if err != nil {
		t.Fatal(err)
	}
	return answer.Data
}

func startFleetPrometheus(t testing.TB, engines []*fleetEngine, gateways ...*gateway) *harness.Prometheus {
	t.Helper()
	var engineAddrs, metricsAddrs, healthAddrs []string
	for _, e := range engines {
		engineAddrs = append(engineAddrs, e.addr)
	}
	for _, g := range gateways {
		metricsAddrs, healthAddrs = append(metricsAddrs, g.metricsAddr), append(healthAddrs, g.healthAddr)
	}
	config := strings.NewReplacer(
		"15s", "1s",
		"host.docker.internal:9464", strings.Join(engineAddrs, ", "),
		"host.docker.internal:8889", strings.Join(metricsAddrs, ", "),
		"host.docker.internal:8888", strings.Join(healthAddrs, ", "),
	).Replace(readFleetFile(t, "prometheus/prometheus.yaml"))
	if strings.Contains(config, "host.docker.internal") {
		t.Fatal("prometheus.yaml has a target that this test does not run")
	}
	path := harness.WriteFile(t, "prometheus.yaml", config)
	for _, rules := range []string{"recording.yaml", "alerts.yaml"} {
		if err := os.Symlink(fleetFile("prometheus/"+rules), filepath.Join(filepath.Dir(path), rules)); err != nil {
			t.Fatal(err)
		}
	}
	addr := harness.FreeAddr(t)
	p := &harness.Prometheus{URL: "http://" + addr}
	p.Process = harness.Start(t, harness.Command(harness.Tool(t, "prometheus"), nil, "--config.file="+path,
		"--storage.tsdb.path="+t.TempDir(), "--web.listen-address="+addr, "--enable-feature=exemplar-storage"), p.URL+"/-/ready")
	return p
}

// queryVector returns a query's values, by their labels as Go prints a map.
func queryVector(t testing.TB, p *harness.Prometheus, query string) map[string]float64 {
	t.Helper()
	body, err := harness.Get(p.URL + "/api/v1/query?query=" + url.QueryEscape(query))
	var answer struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any
			}
		}
	}
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	values := map[string]float64{}
	for _, series := range answer.Data.Result {
		value, parseErr := strconv.ParseFloat(fmt.Sprint(series.Value[1]), 64)
		values[fmt.Sprint(series.Metric)], err = value, errors.Join(err, parseErr)
	}
	if err != nil {
		t.Fatal(err)
	}
	return values
}
