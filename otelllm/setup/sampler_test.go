package setup_test

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

func TestSamplingFollowsTheLast56Bits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, tc := range []struct {
		ratio     float64
		threshold uint64
		state     string
	}{
		{1, 0, "th:0"},
		{0.96875, 0x08000000000000, "th:08"},
		{0.25, 0xc0000000000000, "th:c"},
		{0.01, 0xfd70a3d70a3d70, "th:fd70a3d70a3d7"},
		{0, 1 << 56, ""},
	} {
		sampler := setup.NewSampler(tc.ratio, tc.ratio)
		for i := range uint64(200) {
			randomness := random.Uint64N(1 << 56)
			if i < 2 {
				randomness = (tc.threshold - i) % (1 << 56)
			}
			var id trace.TraceID
			binary.BigEndian.PutUint64(id[8:], random.Uint64()<<56|randomness)
			got := sampler.ShouldSample(sdktrace.SamplingParameters{ParentContext: t.Context(), TraceID: id})
			sampled, state := randomness >= tc.threshold, ""
			if sampled {
				state = tc.state
			}
			if (got.Decision == sdktrace.RecordAndSample) != sampled || got.Tracestate.Get("ot") != state {
				t.Fatalf("ratio %v, trace %s: got %v with %q, want sampled %v with %q", tc.ratio, id, got.Decision, got.Tracestate, sampled, state)
			}
		}
	}
}

// called returns the context of a request from a client that sampled its trace.
func called(t *testing.T, id trace.TraceID, traceState string) context.Context {
	t.Helper()
	state, err := trace.ParseTraceState(traceState)
	if err != nil {
		t.Fatal(err)
	}
	return trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: id, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled, TraceState: state, Remote: true,
	}))
}

// counted returns how many requests the exported spans stand for.
func counted(t *testing.T, exported tracetest.SpanStubs) float64 {
	t.Helper()
	derived, err := bridge.New()
	if err != nil {
		t.Fatal(err)
	}
	for _, span := range exported.Snapshots() {
		derived.SpanProcessor().OnEnd(span)
	}
	return rig.Read(t, derived)["otelllm_requests_started_total"]
}

func TestOwnThresholdReplacesTheCallersAndAgreesWithTheWeight(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "traceidratio")
	for ratio, want := range map[string]float64{"1": 1, "0.25": 4, "0.1": 10, "0.01": 100, "0.001": 1000, "0.00001": 1 / float64(0.00001)} {
		t.Setenv("OTEL_TRACES_SAMPLER_ARG", ratio)
		g := rig.New(t)
		// By its id alone, the trace would not be sampled.
		ctx, server := g.Tel.TracerProvider().Tracer("test").Start(called(t, trace.TraceID{1}, "ot=th:ffffff;rv:ffffffffffffff"), "server")
		_, r := g.Engine.StartRequest(ctx, otelllm.RequestInfo{})
		r.End()
		if got, state := counted(t, g.Spans("")), g.Span("llm_request").SpanContext.TraceState(); got != want || state.String() != server.SpanContext().TraceState().String() {
			t.Errorf("at %s the span has the state %q and counts %v, want its parent's state and %v", ratio, state, got, want)
		}
	}
}

func TestClientsThresholdDoesNotDecideTheWeight(t *testing.T) {
	for name, sampler := range map[string]sdktrace.Sampler{"ours": setup.NewSampler(0.25, 0), "stock": sdktrace.ParentBased(sdktrace.NeverSample())} {
		exporter := tracetest.NewInMemoryExporter()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler), sdktrace.WithSyncer(exporter))
		_, engine := start(t, setup.WithTracerProvider(provider))
		for _, state := range []string{"ot=th:fff;rv:ffffffffffffff,vendor=x", "ot=th:0;th:fff;rv:ffffffffffffff,vendor=x", "ot=th:;th:fff;rv:ffffffffffffff,vendor=x"} {
			direct := called(t, trace.TraceID{1}, state)
			behindMiddleware, _ := provider.Tracer("test").Start(direct, "server")
			for _, ctx := range []context.Context{direct, behindMiddleware} {
				exporter.Reset()
				ctx, r := engine.StartRequest(ctx, otelllm.RequestInfo{})
				r.End()
				passedOn := trace.SpanContextFromContext(ctx).TraceState()
				if got := counted(t, exporter.GetSpans()); got != 1 || passedOn.String() != "ot=rv:ffffffffffffff,vendor=x" {
					t.Errorf("%s sampler, %s: the span counts %v and has the state %q", name, state, got, passedOn)
				}
			}
		}
	}
}
