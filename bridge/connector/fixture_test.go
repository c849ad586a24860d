package connector

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/connector/connectortest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/semconv"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// An export is what a run of the SDK gave: its batches of spans, and its own metrics.
type export struct {
	batches []ptrace.Traces
	live    []metricdata.ScopeMetrics
}

func exportOf(t testing.TB, run func(*setup.Telemetry), opts ...setup.Option) (e export) {
	t.Helper()
	t.Setenv("OTEL_TRACES_EXPORTER", "none") // lest it reach the developer's own backend
	t.Setenv("OTEL_METRICS_EXPORTER", "none")
	var file bytes.Buffer
	tel, err := setup.New(t.Context(), append(opts, setup.WithOffline(), setup.WithSpanWriter(&file))...)
	check(t, err)
	run(tel)
	check(t, tel.Shutdown(t.Context()))
	e.live, err = tel.Produce(t.Context())
	check(t, err)
	for line := range bytes.Lines(file.Bytes()) {
		batch, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(line)
		check(t, err)
		e.batches = append(e.batches, batch)
	}
	return e
}

func recordingPath(name string) string {
	return "../../testdata/recordings/" + name + ".events.jsonl.gz"
}

func replayed(t testing.TB, path string, opts ...setup.Option) export {
	t.Helper()
	return exportOf(t, func(tel *setup.Telemetry) {
		_, err := replay.File(t.Context(), tel, path, func(err error) { t.Error(err) })
		check(t, err)
	}, opts...)
}

// serve runs one request, whose first token takes 0.1 s and which stops at 0.3 s.
func serve(t testing.TB, engine *otelllm.Engine) {
	arrival := engine.Now().Add(-time.Second)
	at := func(ms time.Duration) otelllm.CallOption { return otelllm.At(arrival.Add(ms * time.Millisecond)) }
	_, request := engine.StartRequest(t.Context(), otelllm.RequestInfo{PromptTokens: 10}, at(0))
	request.Output(1, at(100))
	request.Output(1, at(300))
	request.Finish(otelllm.Stop, at(300))
	request.End(at(300))
}

// oneRequest returns the spans of a request that a replica served.
func oneRequest(t testing.TB, replica, model string) ptrace.Traces {
	t.Helper()
	batch := exportOf(t, func(tel *setup.Telemetry) { serve(t, tel.Engine(otelllm.EngineInfo{Model: model})) }).batches[0]
	resource := batch.ResourceSpans().At(0).Resource().Attributes()
	resource.PutStr("service.name", "llm")
	resource.PutStr("service.instance.id", replica)
	return batch
}

func spansOf(batches ...ptrace.Traces) (all []ptrace.Span) {
	for _, batch := range batches {
		for _, resource := range batch.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					all = append(all, span)
				}
			}
		}
	}
	return all
}

func requestSpan(batch ptrace.Traces) ptrace.Span {
	all := spansOf(batch)
	return all[slices.IndexFunc(all, func(s ptrace.Span) bool { return s.Name() == semconv.SpanRequest })]
}

// A rig is a running connector, and what it has sent on.
type rig struct {
	connector.Traces
	t    *testing.T
	sink *consumertest.MetricsSink
}

func start(t *testing.T, config *Config) *rig {
	t.Helper()
	return startAs(t, "", config)
}

func startAs(t *testing.T, collectorID string, config component.Config) *rig {
	t.Helper()
	factory := NewFactory()
	settings := connectortest.NewNopSettings(factory.Type())
	settings.Resource.Attributes().PutStr("service.instance.id", collectorID)
	r := &rig{t: t, sink: new(consumertest.MetricsSink)}
	var err error
	r.Traces, err = factory.CreateTracesToMetrics(t.Context(), settings, config, r.sink)
	check(t, err)
	check(t, r.Start(t.Context(), componenttest.NewNopHost()))
	t.Cleanup(func() { check(t, r.Shutdown(context.Background())) })
	return r
}

func (r *rig) feed(batches ...ptrace.Traces) {
	for _, batch := range batches {
		batch.MarkReadOnly() // as it is when another component shares it
		if err := r.ConsumeTraces(r.t.Context(), batch); err != nil {
			r.t.Error(err)
		}
	}
}

// finish shuts the connector down, and returns what that flushed.
func (r *rig) finish() []pmetric.Metrics {
	r.t.Helper()
	r.sink.Reset()
	check(r.t, r.Shutdown(r.t.Context()))
	return r.sink.AllMetrics()
}

// samples maps a series, as in name{label=value,...}, to its value.
type samples map[string]float64

// samplesOf flattens counters and histograms. Resource attributes become labels,
// and buckets are not cumulative.
func samplesOf(all ...pmetric.Metrics) samples {
	out := samples{}
	for _, metrics := range all {
		resource := metrics.ResourceMetrics().At(0)
		for _, m := range resource.ScopeMetrics().At(0).Metrics().All() {
			switch m.Type() {
			case pmetric.MetricTypeSum:
				for _, p := range m.Sum().DataPoints().All() {
					out[m.Name()+labels(resource.Resource(), p.Attributes())] = p.DoubleValue()
				}
			case pmetric.MetricTypeHistogram:
				for _, p := range m.Histogram().DataPoints().All() {
					set := labels(resource.Resource(), p.Attributes())
					out[m.Name()+"_count"+set], out[m.Name()+"_sum"+set] = float64(p.Count()), p.Sum()
					for i, n := range p.BucketCounts().All() {
						out[fmt.Sprintf("%s_bucket%d%s", m.Name(), i, set)] = float64(n)
					}
				}
			}
		}
	}
	return out
}

func labels(resource pcommon.Resource, point pcommon.Map) string {
	all := resource.Attributes().AsRaw()
	maps.Copy(all, point.AsRaw())
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(all)) {
		fmt.Fprintf(&text, "%s=%v,", name, all[name])
	}
	return "{" + text.String() + "}"
}

// total adds up the series of a name that have all the labels, given as name=value.
func (s samples) total(name string, labels ...string) (sum float64) {
	for series, value := range s {
		lacks := func(label string) bool { return !strings.Contains(series, label+",") }
		if strings.HasPrefix(series, name+"{") && !slices.ContainsFunc(labels, lacks) {
			sum += value
		}
	}
	return sum
}

func (s samples) expect(t *testing.T, want float64, name string, labels ...string) {
	t.Helper()
	if got := s.total(name, labels...); got != want {
		t.Errorf("%s%v = %v, want %v", name, labels, got, want)
	}
}
