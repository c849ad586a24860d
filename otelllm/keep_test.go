package otelllm_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

func TestWhatMissesItsSLOIsKeptWhole(t *testing.T) {
	slo := otelllm.SLO{TTFT: time.Second, WorstGap: 3 * time.Second, TimePerToken: 2 * time.Second, EndToEnd: 7 * time.Second}
	finish := func(r *otelllm.Request) { r.Finish(otelllm.Stop); r.End() }
	for _, c := range []struct {
		name    string
		outputs []float64
		end     func(*otelllm.Request)
		want    spans.Verdict
	}{
		{"at the limit", []float64{1, 3}, finish, spans.Verdict{Result: spans.SLOMet}},
		{"slow first token", []float64{1.1, 2}, finish, spans.Verdict{Result: spans.SLOMissed, Missed: []spans.Objective{"ttft"}}},
		{"one long gap", []float64{1, 4.5, 4.6}, finish, spans.Verdict{Result: spans.SLOMissed, Missed: []spans.Objective{"worst_gap"}}},
		{"slow throughout", []float64{1, 3.5, 6, 8.5}, finish, spans.Verdict{Result: spans.SLOMissed, Missed: []spans.Objective{"time_per_token", "end_to_end"}}},
		{"early abort", []float64{0.5}, func(r *otelllm.Request) { r.Abort() }, spans.Verdict{}},
		{"abort after a long wait", nil, func(r *otelllm.Request) { r.Abort(otelllm.At(rig.Time(2))) }, spans.Verdict{Result: spans.SLOMissed, Missed: []spans.Objective{"ttft"}}},
		{"refusal", nil, func(r *otelllm.Request) { r.Reject("full") }, spans.Verdict{}},
		{"error", []float64{0.5, 1}, func(r *otelllm.Request) { r.Fail("oom") }, spans.Verdict{Result: spans.SLOFailed}},
		{"abandoned", []float64{0.5, 1}, func(r *otelllm.Request) { r.End() }, spans.Verdict{Result: spans.SLOFailed}},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := rig.New(t, setup.WithSampleRatio(0), setup.WithEngineOptions(otelllm.WithSLO(slo)))
			r := g.Queue("r", 10, 0)
			for _, at := range c.outputs {
				g.Decode(at-0.1, at, r)
			}
			c.end(r)
			if got := r.Stats().Verdict; got.Result != c.want.Result || !slices.Equal(got.Missed, c.want.Missed) {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
			wantSpans, goodput := 0, 0.0
			switch c.want.Result {
			case spans.SLOMet:
				goodput = 2
			case spans.SLOMissed, spans.SLOFailed:
				wantSpans = 2 + min(len(c.outputs), 2)
				if root := g.Span("llm_request"); attr(root.Attributes, semconv.Weight).String() != "0" || !root.SpanContext.IsSampled() {
					t.Errorf("the kept span has attributes %v and flags %v", root.Attributes, root.SpanContext.TraceFlags())
				}
				g.Want(rig.Samples{"otelllm_slo_requests_total{result=" + string(c.want.Result) + "}": 1})
			}
			g.Shutdown()
			if got := len(g.Spans("")); got != wantSpans {
				t.Errorf("got %d spans, want %d", got, wantSpans)
			}
			g.Want(rig.Samples{"otelllm_goodput_tokens_total": goodput})
			checkTrees(t, g.Spans(""))
		})
	}
}

func TestKeptSequenceBringsItsParent(t *testing.T) {
	g := rig.New(t, setup.WithSampleRatio(0))
	_, parent := g.Engine.StartParent(t.Context(), otelllm.RequestInfo{N: 2})
	g.Start(otelllm.RequestInfo{Parent: parent}, 0).Fail("oom")
	g.Start(otelllm.RequestInfo{Parent: parent}, 0).Abort()
	if got := len(g.Spans("")); got != 2 {
		t.Errorf("got %d spans, want the failed sequence and its parent", got)
	}
	checkTrees(t, g.Spans(""))
}

func TestKeepingIsRateLimitedByTheEnginesClock(t *testing.T) {
	g := rig.New(t, setup.WithSampleRatio(0))
	for _, at := range []float64{0, 3} {
		for range 200 {
			g.Start(otelllm.RequestInfo{}, at).Fail("overload")
		}
	}
	if kept := len(g.Spans("llm_request")); kept != 100+30 {
		t.Errorf("%d were kept, want a burst of 100 and 10 for each second", kept)
	}
	g.Want(rig.Samples{"otelllm_sdk_dropped_total{reason=keep_rate_limit}": 270, "otelllm_requests_total{outcome=error}": 400})
}

func TestSamplingLeavesMetricsExactAndWeightsUnbiased(t *testing.T) {
	const requests, ratio = 3000, 0.1
	g := rig.New(t, setup.WithSampleRatio(ratio), setup.WithEngineOptions(otelllm.WithSLO(otelllm.SLO{TTFT: time.Second})))
	for i := range requests {
		at := float64(i * 10)
		r := g.Queue("", 10, at)
		firstToken := at + 0.5 + float64(i%2)
		g.Decode(at, firstToken, r)
		g.Decode(firstToken, firstToken+float64(i%100)/100, r)
		r.Finish(otelllm.Stop)
		r.End()
	}
	g.Shutdown()
	g.Want(rig.Samples{"otelllm_requests_total{outcome=stop}": requests, "vllm:time_to_first_token_seconds_count": requests})
	exported := g.Spans("")
	checkTrees(t, exported)

	derived, err := bridge.New()
	if err != nil {
		t.Fatal(err)
	}
	traces := map[trace.TraceID]bool{}
	for _, span := range exported.Snapshots() {
		derived.SpanProcessor().OnEnd(span)
		traces[span.SpanContext().TraceID()] = true
	}
	// Trace ids are not seeded, so this allows six standard deviations. Counting
	// the kept half would be off by 1,350 or more.
	estimates, slack := rig.Read(t, derived), 6*math.Sqrt(requests*(1-ratio)/ratio)
	for _, name := range []string{"otelllm_requests_total{outcome=stop}", "vllm:inter_token_latency_seconds_count"} {
		if math.Abs(estimates[name]-requests) > slack {
			t.Errorf("weighted spans put %s at %v, want about %d", name, estimates[name], requests)
		}
	}

	scopes, err := g.Tel.Produce(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	exemplars := map[string]int{}
	for _, m := range scopes[0].Metrics {
		histogram, _ := m.Data.(metricdata.Histogram[float64])
		for _, point := range histogram.DataPoints {
			for _, x := range point.Exemplars {
				exemplars[m.Name]++
				if bucket, _ := slices.BinarySearch(point.Bounds, x.Value); !traces[trace.TraceID(x.TraceID)] || point.BucketCounts[bucket] == 0 {
					t.Errorf("%s has an exemplar of %v whose trace was not exported, or whose bucket is empty", m.Name, x.Value)
				}
			}
		}
	}
	for _, name := range []string{"vllm:time_to_first_token_seconds", "vllm:inter_token_latency_seconds", "vllm:e2e_request_latency_seconds", "gen_ai.server.request.duration"} {
		if exemplars[name] < 2 {
			t.Errorf("%s has %d exemplars", name, exemplars[name])
		}
	}
}

func TestUnsampledSpanKeepsItsIdsAndWhatWasWrittenToIt(t *testing.T) {
	g := rig.New(t, setup.WithSampleRatio(0))
	ctx, kept := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{})
	span := trace.SpanFromContext(ctx)
	promised := span.SpanContext()
	span.SetAttributes(attribute.String("users.own", "x"))
	_, child := span.TracerProvider().Tracer("user").Start(ctx, "child")
	if got := child.SpanContext(); got.TraceID() != promised.TraceID() || got.SpanID() == promised.SpanID() {
		t.Errorf("a child has ids %v under %v", got, promised)
	}
	kept.Fail("oom", g.At(1))

	ctx, dropped := g.Engine.StartRequest(t.Context(), otelllm.RequestInfo{})
	dropped.Abort()
	if trace.SpanFromContext(ctx).SetName("late"); trace.SpanFromContext(ctx).IsRecording() {
		t.Error("the span of an ended request is still recording")
	}

	got := g.Span("llm_request")
	if got.SpanContext.SpanID() != promised.SpanID() || got.SpanContext.TraceID() != promised.TraceID() ||
		!got.StartTime.Equal(rig.Time(0)) || got.SpanKind != trace.SpanKindServer || got.Attributes[0].Key != "users.own" {
		t.Errorf("the kept span is %+v, want the ids %v", got, promised)
	}
}

func TestKeptRequestIsAnExemplarThoughAScrapeCameBeforeItsEnd(t *testing.T) {
	g := rig.New(t, setup.WithSampleRatio(0), setup.WithEngineOptions(otelllm.WithSLO(otelllm.SLO{TTFT: time.Second})))
	r := g.Queue("slow", 10, 0)
	g.Decode(2, 3, r)
	r.Finish(otelllm.Stop)
	rig.Read(t, g.Tel)
	r.End()

	scopes, err := g.Tel.Produce(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	i := slices.IndexFunc(scopes[0].Metrics, func(m metricdata.Metrics) bool { return m.Name == "vllm:time_to_first_token_seconds" })
	exemplars := scopes[0].Metrics[i].Data.(metricdata.Histogram[float64]).DataPoints[0].Exemplars
	if len(exemplars) != 1 || trace.SpanID(exemplars[0].SpanID) != g.Span("llm_request").SpanContext.SpanID() {
		t.Errorf("the exemplars are %v, want the kept span", exemplars)
	}
}
