package connector

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/connector/connectortest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/goleak"

	testrig "github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/semconv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMetricsEqualTheEnginesOwnInAnyOrder(t *testing.T) {
	for _, name := range []string{"mixed", "cut_midflight"} {
		t.Run(name, func(t *testing.T) {
			e := replayed(t, testrig.WithTenants(t, recordingPath(name)), setup.WithEngineOptions(otelllm.WithSLO(otelllm.SLO{TTFT: 50 * time.Millisecond})))
			rand.New(rand.NewPCG(1, 2)).Shuffle(len(e.batches), func(i, j int) { e.batches[i], e.batches[j] = e.batches[j], e.batches[i] })
			config := defaultConfig()
			config.ResourceAttributes = nil
			r := start(t, config)
			var senders sync.WaitGroup
			for _, batch := range e.batches {
				senders.Go(func() { r.feed(batch) })
			}
			senders.Wait()

			got, want := samplesOf(r.finish()...), samplesOf(toPdata(e.live, *attribute.EmptySet(), ""))
			maps.DeleteFunc(want, func(series string, _ float64) bool { return strings.HasPrefix(series, "otelllm_sdk_") })
			if want.total("vllm:generation_tokens_total") == 0 || want.total("otelllm_request_cause_seconds_total", "cause=prefill") == 0 ||
				want.total("otelllm_tenant_delay_caused_seconds_total", "tenant=t1") == 0 {
				t.Fatal("the engine counted no tokens, or no delay by prefill or by a tenant")
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-engine +connector):\n%s", diff)
			}
		})
	}
}

func TestSampledSpansAreScaledByTheirWeight(t *testing.T) {
	const requests = 1000
	for _, ratio := range []float64{1, 0.25, 0.01} {
		e := exportOf(t, func(tel *setup.Telemetry) {
			engine := tel.Engine(otelllm.EngineInfo{Model: "m"})
			for range requests {
				serve(t, engine)
			}
		}, setup.WithSampleRatio(ratio))
		sampled := 0.0
		for _, span := range spansOf(e.batches...) {
			if span.Name() == semconv.SpanRequest {
				sampled++
			}
		}
		if spread := 6 * math.Sqrt(requests*ratio*(1-ratio)); math.Abs(sampled-requests*ratio) > spread {
			t.Fatalf("%v of %d requests were sampled at ratio %v", sampled, requests, ratio)
		}
		r := start(t, defaultConfig())
		r.feed(e.batches...)
		got, estimate := samplesOf(r.finish()...), sampled/ratio
		got.expect(t, estimate, "otelllm_requests_total", "outcome=stop")
		got.expect(t, estimate, "vllm:time_to_first_token_seconds_count")
		got.expect(t, 10*estimate, "vllm:prompt_tokens_total")
	}
}

func TestSpanCountsByTheThresholdOfALaterSampler(t *testing.T) {
	batch := oneRequest(t, "a", "m")
	requestSpan(batch).TraceState().FromRaw("ot=th:c")
	r := start(t, defaultConfig())
	r.feed(batch)
	samplesOf(r.finish()...).expect(t, 4, "otelllm_requests_total")
}

// Counting them would make failures look commoner than they are.
func TestSpansThatWereOnlyKeptAddNothing(t *testing.T) {
	e := exportOf(t, func(tel *setup.Telemetry) {
		_, request := tel.Engine(otelllm.EngineInfo{Model: "m"}).StartRequest(t.Context(), otelllm.RequestInfo{})
		request.Fail("out_of_memory")
	}, setup.WithSampleRatio(0))
	if len(e.batches) == 0 {
		t.Fatal("the failed request was not kept")
	}
	r := start(t, defaultConfig())
	r.feed(e.batches...)
	samplesOf(r.finish()...).expect(t, 0, "otelllm_requests_total")
}

func TestSpanThatEndsBeforeItStartsIsCountedButNotTimed(t *testing.T) {
	batch := oneRequest(t, "a", "m")
	span := requestSpan(batch)
	span.SetEndTimestamp(span.StartTimestamp() - pcommon.Timestamp(time.Millisecond))
	r := start(t, defaultConfig())
	r.feed(batch)

	got := samplesOf(r.finish()...)
	got.expect(t, 1, "otelllm_requests_total", "outcome=stop")
	got.expect(t, 0, "vllm:e2e_request_latency_seconds_count")
	got.expect(t, 0, "otelllm_request_duration_seconds_count")
	got.expect(t, 0, "gen_ai.server.request.duration_count")
	got.expect(t, 1, "otelllm_sdk_dropped_total", "reason=negative_duration")
}

func TestMalformedSpanCostsOnlyItself(t *testing.T) {
	for name, spoil := range map[string]func(pcommon.Map){
		"wrong type":      func(m pcommon.Map) { m.PutStr(string(semconv.InputTokens), "ten") },
		"negative count":  func(m pcommon.Map) { m.PutInt("otelllm.tally.output_tokens", -3) },
		"weight of NaN":   func(m pcommon.Map) { m.PutDouble(string(semconv.Weight), math.NaN()) },
		"negative weight": func(m pcommon.Map) { m.PutDouble(string(semconv.Weight), -1) },
		"no outcome":      func(m pcommon.Map) { m.Remove(string(semconv.Outcome)) },
	} {
		t.Run(name, func(t *testing.T) {
			batch := oneRequest(t, "a", "m")
			spoil(requestSpan(batch).Attributes())
			oneRequest(t, "a", "m").ResourceSpans().MoveAndAppendTo(batch.ResourceSpans())
			r := start(t, defaultConfig())
			r.feed(batch)

			got := samplesOf(r.finish()...)
			got.expect(t, 1, "otelllm_requests_total")
			got.expect(t, 1, "otelllm_sdk_dropped_total", "reason=malformed_span")
		})
	}
}

func TestOtherServicesGetNoSeries(t *testing.T) {
	batch := ptrace.NewTraces()
	foreign := batch.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for _, name := range []string{"GET /", semconv.SpanRequest, semconv.SpanStep, semconv.SpanScheduler} {
		span := foreign.AppendEmpty()
		span.SetName(name)
		span.Attributes().PutStr(string(semconv.Model), "m")
	}
	r := start(t, defaultConfig())
	r.feed(batch)
	if got := r.finish(); len(got) > 0 {
		t.Errorf("got metrics of %d replicas, want none", len(got))
	}
}

func TestPointsAreCumulativeAndLeadToTraces(t *testing.T) {
	batch := oneRequest(t, "a", "m")
	r := start(t, defaultConfig())
	r.feed(batch)
	byName := map[string]pmetric.Metric{}
	for _, m := range r.finish()[0].ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
		byName[m.Name()] = m
	}

	for _, name := range []string{"vllm:num_requests_running", "vllm:num_requests_waiting", "otelllm_stalled_seconds"} {
		if _, served := byName[name]; served {
			t.Errorf("%s is served, though spans cannot tell it", name)
		}
	}
	if sum := byName["vllm:prompt_tokens_total"].Sum(); !sum.IsMonotonic() || sum.AggregationTemporality() != pmetric.AggregationTemporalityCumulative {
		t.Error("vllm:prompt_tokens_total is not a cumulative counter")
	}
	point := byName["vllm:time_to_first_token_seconds"].Histogram().DataPoints().At(0)
	if point.StartTimestamp() == 0 || point.StartTimestamp() > point.Timestamp() {
		t.Errorf("the point runs from %v to %v", point.StartTimestamp(), point.Timestamp())
	}
	if point.Count() != 1 || point.Sum() != 0.1 || point.ExplicitBounds().At(7) != 0.1 || point.BucketCounts().At(7) != 1 {
		t.Errorf("got counts %v for bounds %v and sum %v, want one sample of 0.1", point.BucketCounts().AsRaw(), point.ExplicitBounds().AsRaw(), point.Sum())
	}
	span, exemplar := requestSpan(batch), point.Exemplars().At(0)
	if exemplar.TraceID() != span.TraceID() || exemplar.SpanID() != span.SpanID() || exemplar.DoubleValue() != 0.1 {
		t.Errorf("the exemplar is %v in span %v, want 0.1 in span %v", exemplar.DoubleValue(), exemplar.SpanID(), span.SpanID())
	}
}

func TestShutdown(t *testing.T) {
	refusal := errors.New("refused")
	factory := NewFactory()
	c, err := factory.CreateTracesToMetrics(t.Context(), connectortest.NewNopSettings(factory.Type()), factory.CreateDefaultConfig(), consumertest.NewErr(refusal))
	check(t, err)
	if err := c.Shutdown(t.Context()); err != nil {
		t.Errorf("before Start: got %v, want nil", err)
	}
	check(t, c.Start(t.Context(), componenttest.NewNopHost()))
	check(t, c.ConsumeTraces(t.Context(), oneRequest(t, "a", "m")))
	if err := c.Shutdown(t.Context()); !errors.Is(err, refusal) {
		t.Errorf("with a last flush that fails: got %v, want %v", err, refusal)
	}
	if err := c.Shutdown(t.Context()); err != nil {
		t.Errorf("a second time: got %v, want nil", err)
	}
}
