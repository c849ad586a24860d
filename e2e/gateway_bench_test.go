package e2e

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/e2e/harness"
	"github.com/otelllm/otelllm-go/otelllm"
)

// These give the figures that docs/deployment.md sizes a fleet from. They are
// read from the gateway's own account of its process.

// BenchmarkGatewaySpans is the cost of a span to gateway.yaml as it stands.
func BenchmarkGatewaySpans(b *testing.B) {
	g := newGateway(b)
	g.settings = nil
	g.start(b, harness.StartJaeger(b).OTLPAddr)
	e := startFleetEngine(b, g.otlpAddr, otelllm.SLO{})
	idleCPU := g.health(b, "process_cpu_seconds")
	for b.Loop() {
		e.replay(b, "basic")
		e.sent.Reset()
	}
	spans := g.health(b, "receiver_accepted_spans")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((g.health(b, "process_cpu_seconds")-idleCPU)*1e6/spans, "cpu-µs/span")
}

// BenchmarkGatewayHeld is the memory of a span that waits in the tail sampler.
func BenchmarkGatewayHeld(b *testing.B) {
	g := newGateway(b)
	g.settings = []string{"processors::tail_sampling::decision_wait_after_root_received=2m"}
	g.start(b, hungBackend(b), "KEEP_PERCENT=0")
	e := startFleetEngine(b, g.otlpAddr, otelllm.SLO{})
	idleMemory := g.health(b, "process_memory_rss")
	for b.Loop() {
		e.replay(b, "basic")
		e.sent.Reset()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((g.health(b, "process_memory_rss")-idleMemory)/g.health(b, "receiver_accepted_spans"), "rss-B/span")
}

// BenchmarkGatewayBytes is the size of a span as protobuf, which is how it lies in
// the disk queue and, unless compressed, how it travels.
func BenchmarkGatewayBytes(b *testing.B) {
	g := newGateway(b)
	g.start(b, hungBackend(b), "KEEP_PERCENT=100")
	e := startFleetEngine(b, g.otlpAddr, otelllm.SLO{})
	for b.Loop() {
		e.replay(b, "basic")
	}
	queued := 0.0
	for last := -1.0; queued != last; queued, last = g.health(b, "exporter_queue_size"), queued {
		time.Sleep(time.Second)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(queued/g.health(b, "receiver_accepted_spans"), "B/span")
}

// BenchmarkGatewayReplicas is the cost of holding a replica's series, and of
// flushing and scraping them every 15 seconds.
func BenchmarkGatewayReplicas(b *testing.B) {
	const replicas, interval = 1000, 15 * time.Second
	g := newGateway(b)
	g.settings = nil
	g.start(b, hungBackend(b), "KEEP_PERCENT=0")
	idleMemory := g.health(b, "process_memory_rss")
	for range replicas {
		e := startFleetEngine(b, g.otlpAddr, otelllm.SLO{})
		engine := e.Engine(otelllm.EngineInfo{Model: "m", MaxModelLen: 32768})
		_, r := engine.StartRequest(b.Context(), otelllm.RequestInfo{PromptTokens: 8})
		step := engine.StartStep()
		step.Schedule(r, 8)
		step.Cached(r, 4)
		step.Output(r, 2)
		step.Finish(r, otelllm.Stop)
		step.KVUsage(0.5)
		step.End()
		r.End()
		if err := e.Shutdown(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
	time.Sleep(interval)

	var page []byte
	began, ticks := g.health(b, "process_cpu_seconds"), time.Tick(interval)
	for b.Loop() {
		var err error
		if page, err = harness.Get("http://" + g.metricsAddr + "/metrics"); err != nil {
			b.Fatal(err)
		}
		<-ticks
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((g.health(b, "process_cpu_seconds")-began)*1e3/float64(b.N*replicas), "cpu-ms/replica/15s")
	b.ReportMetric((g.health(b, "process_memory_rss")-idleMemory)/replicas, "rss-B/replica")
	b.ReportMetric(float64(bytes.Count(page, []byte("\n"))-bytes.Count(page, []byte("\n#")))/replicas, "series/replica")
}

// health returns the value of one of the Collector's own metrics.
func (g *gateway) health(t testing.TB, name string) float64 {
	t.Helper()
	page, err := harness.Get("http://" + g.healthAddr + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	match := regexp.MustCompile(fmt.Sprintf(`(?m)^otelcol_%s(?:\{.*\})? (\S+)$`, name)).FindSubmatch(page)
	if match == nil {
		t.Fatalf("the Collector has no metric %s:\n%s", name, page)
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	if err != nil {
		t.Fatal(err)
	}
	return value
}
