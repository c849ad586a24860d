package e2e

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/e2e/harness"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/semconv"
)

// Three engines replay through a gateway whose backend hangs, so that all it
// keeps is in its disk queue. It is killed and started again with Jaeger as its
// backend, and the same engines replay some more.
func TestGatewayCountsAsTheEnginesDoAndSurvivesAKill(t *testing.T) {
	jaeger, g := harness.StartJaeger(t), newGateway(t)
	g.start(t, hungBackend(t), "KEEP_PERCENT=100")
	recordings := []string{"mixed", "aborts", "spec_decode"}
	var engines []*fleetEngine
	for range recordings {
		engines = append(engines, startFleetEngine(t, g.otlpAddr, otelllm.SLO{TTFT: 50 * time.Millisecond}))
	}
	prometheus := startFleetPrometheus(t, engines, g)
	replayAll := func() {
		for i, e := range engines {
			e.replay(t, recordings[i])
		}
	}

	replayAll()
	beforeKill := awaitEqualCounts(t, prometheus, engines, "", nil)
	queued := prometheus.Value(t, `otelcol_exporter_queue_size > 0 and changes(otelcol_exporter_queue_size[4s]) == 0`)
	t.Logf("killing the gateway with %.0f bytes in its queue", queued)
	g.kill(t)

	g.start(t, jaeger.OTLPAddr, "KEEP_PERCENT=100")
	awaitSpans(t, jaeger, engines...)
	replayAll()
	awaitEqualCounts(t, prometheus, engines, "", beforeKill)
	awaitSpans(t, jaeger, engines...)

	for _, job := range []string{"engines", "gateways"} {
		exemplar := prometheus.Exemplars(t, `otelllm_time_to_first_token_seconds_bucket{job="`+job+`"}`)[0]
		if len(jaeger.Trace(t, exemplar.Labels["trace_id"]).Named(semconv.SpanRequest)) == 0 {
			t.Errorf("the exemplar %v of job %s leads to no request", exemplar, job)
		}
	}
}

// awaitEqualCounts waits until every counter and histogram of the gateways equals
// that of the engines, less what those had counted before. Series that differ
// only in the label to ignore are added up. It returns the engines' values.
func awaitEqualCounts(t *testing.T, p *harness.Prometheus, engines []*fleetEngine, ignore string, before map[string]float64) (own map[string]float64) {
	t.Helper()
	counts := func(job string) map[string]float64 {
		return queryVector(t, p, fmt.Sprintf(`sum without (%s) (label_replace(
			{job=%q, __name__=~"(vllm|otelllm|gen_ai).*_(total|bucket|sum|count)", __name__!~"otelllm_sdk_.*|vllm:tokens_total|.*_emitted_.*"},
			"name", "$1", "__name__", "(.*)"))`, "job, service, gateway, "+ignore, job))
	}
	requests := 0
	for _, e := range engines {
		requests += e.requests
	}
	p.Value(t, `sum(otelllm_requests_total{job="engines"}) == `+strconv.Itoa(requests))
	harness.Eventually(t, "the gateways' metrics equal the engines'", func() error {
		// On a busy machine every scrape can time out, which leaves both jobs empty.
		if own = counts("engines"); len(own) < 500 {
			return fmt.Errorf("the engines have only %d series", len(own))
		}
		want := maps.Clone(own)
		for series, value := range before {
			want[series] -= value
		}
		// The margin is for the rounding of sums of seconds.
		if diff := cmp.Diff(want, counts("gateways"), cmpopts.EquateApprox(1e-12, 0)); diff != "" {
			return fmt.Errorf("(-engines +gateways):\n%.4000s", diff)
		}
		return nil
	})
	t.Logf("%d series are equal", len(own))
	return own
}

func TestGatewayKeepsBadRequestsWholeAndAShareOfTheRest(t *testing.T) {
	jaeger, g := harness.StartJaeger(t), newGateway(t)
	g.start(t, jaeger.OTLPAddr, "KEEP_PERCENT=10")
	e := startFleetEngine(t, g.otlpAddr, otelllm.SLO{})
	prometheus := startFleetPrometheus(t, []*fleetEngine{e}, g)
	withoutSLO := e.Engine(otelllm.EngineInfo{Model: "a"})
	withSLO := e.Engine(otelllm.EngineInfo{Model: "b"}, otelllm.WithSLO(otelllm.SLO{TTFT: time.Second}))
	finish := func(r *otelllm.Request) { r.Finish(otelllm.Stop); r.End() }

	kinds := []struct {
		name   string
		n      int
		engine *otelllm.Engine
		ttft   time.Duration
		end    func(*otelllm.Request)
	}{
		{"ordinary", 1000, withSLO, 0, finish},
		{"failed", 50, withoutSLO, 0, func(r *otelllm.Request) { r.Fail("out_of_memory") }},
		{"abandoned", 10, withoutSLO, 0, func(r *otelllm.Request) { r.End() }},
		{"missed its SLO", 10, withSLO, 2 * time.Second, finish},
		{"slow", 10, withoutSLO, 20 * time.Second, finish},
	}
	kindOf := map[string]string{}
	var ends []func()
	for _, kind := range kinds {
		for range kind.n {
			ctx, r := kind.engine.StartRequest(t.Context(), otelllm.RequestInfo{PromptTokens: 1}, otelllm.At(time.Now().Add(-kind.ttft)))
			_, early := e.TracerProvider().Tracer("test").Start(ctx, "authorize")
			early.End()
			r.Queued()
			r.Scheduled()
			r.Output(1)
			kindOf[trace.SpanContextFromContext(ctx).TraceID().String()] = kind.name
			ends = append(ends, func() { kind.end(r) })
		}
	}
	// So the gateway meets each trace before there is any sign of how it ends.
	e.flush(t)
	for _, end := range ends {
		end()
	}
	e.flush(t)

	sent := map[string]int{}
	for _, span := range e.sent.GetSpans() {
		sent[span.SpanContext.TraceID().String()]++
	}
	kept := map[string]int{}
	harness.Eventually(t, "every bad request is in Jaeger, and every trace there is whole", func() (err error) {
		clear(kept)
		for _, found := range fleetTraces(t, jaeger) {
			id := strings.Repeat("0", 32-len(found.TraceID)) + found.TraceID
			kept[kindOf[id]]++
			if len(found.Spans) != sent[id] {
				err = fmt.Errorf("a trace (%s) has %d of its %d spans", kindOf[id], len(found.Spans), sent[id])
			}
		}
		for _, kind := range kinds[1:] {
			if kept[kind.name] != kind.n {
				err = errors.Join(err, fmt.Errorf("%s: %d of %d are there", kind.name, kept[kind.name], kind.n))
			}
		}
		return err
	})
	if n := kept["ordinary"]; n < 50 || n > 160 { // over five standard deviations
		t.Errorf("%d of 1000 ordinary requests were kept, want about 100", n)
	}
	fromKept := runOtelllm(t, "metrics", "--jaeger", jaeger.URL)
	for series, want := range map[string]int{`model_name="b",outcome="stop"`: 10*kept["ordinary"] + 10, `model_name="a",outcome="error"`: 50} {
		var got float64
		if match := regexp.MustCompile(`(?m)^otelllm_requests_total\{.*` + series + `\} (.*)`).FindStringSubmatch(fromKept); match != nil {
			got, _ = strconv.ParseFloat(match[1], 64)
		}
		if math.Abs(got/float64(want)-1) > 0.05 {
			t.Errorf("by their weights, the kept traces stand for %v requests with %s, want %d", got, series, want)
		}
	}
	prometheus.Value(t, `sum(vllm:time_to_first_token_seconds_count{job="gateways"}) == `+strconv.Itoa(len(ends)))
	prometheus.Value(t, `sum(otelllm_requests_total{job="gateways", outcome="stop"}) == 1020`)
}

// A second Jaeger stands in for Tempo, which takes the same OTLP.
func TestStockConfigFeedsBothBackends(t *testing.T) {
	jaeger, tempo := harness.StartJaeger(t), harness.StartJaeger(t)
	otlpAddr, _ := startAgent(t, fleetFile("stock.yaml"), "JAEGER_ADDR="+jaeger.OTLPAddr, "TEMPO_ADDR="+tempo.OTLPAddr)
	e := startFleetEngine(t, otlpAddr, otelllm.SLO{})
	e.replay(t, "lora")
	awaitSpans(t, jaeger, e)
	awaitSpans(t, tempo, e)
}
