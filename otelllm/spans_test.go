package otelllm_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/internal/testkit/golden"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/semconv"
)

func attr(attrs []attribute.KeyValue, key attribute.Key) attribute.Value {
	set := attribute.NewSet(slices.Clone(attrs)...)
	value, _ := set.Value(key)
	return value
}

// checkTrees checks that every span's parent and links were exported, and that
// it and its events lie within its parent by the wall clock.
func checkTrees(t *testing.T, all tracetest.SpanStubs) {
	t.Helper()
	byID := map[trace.SpanID]tracetest.SpanStub{}
	for _, span := range all {
		byID[span.SpanContext.SpanID()] = span
	}
	within := func(at time.Time, span tracetest.SpanStub) bool {
		return at.UnixNano() >= span.StartTime.UnixNano() && at.UnixNano() <= span.EndTime.UnixNano()
	}
	for _, span := range all {
		parent, found := byID[span.Parent.SpanID()]
		if span.Parent.IsValid() && (!found || !within(span.StartTime, parent) || !within(span.EndTime, parent)) {
			t.Errorf("%s (%v to %v) is not inside its parent %q (%v to %v)", span.Name, span.StartTime, span.EndTime, parent.Name, parent.StartTime, parent.EndTime)
		}
		if !within(span.EndTime, span) {
			t.Errorf("%s ends before it starts", span.Name)
		}
		for _, event := range span.Events {
			if !within(event.Time, span) {
				t.Errorf("event %s is outside %s", event.Name, span.Name)
			}
		}
		for _, link := range span.Links {
			if _, found := byID[link.SpanContext.SpanID()]; !found {
				t.Errorf("%s has a link that dangles", span.Name)
			}
		}
	}
}

func TestSpansOfAPreemptedRequestAndItsSteps(t *testing.T) {
	g := rig.New(t, setup.WithEngineOptions(otelllm.WithSLO(otelllm.SLO{WorstGap: time.Second})))
	victim := g.Start(otelllm.RequestInfo{ID: "victim", PromptTokens: 100, MaxTokens: 3, Adapter: "sql"}, 0)
	victim.StartStage(semconv.StageTokenize).End(g.At(0.1))
	victim.Queued()
	g.Step(0.2, 0.5, func(s otelllm.Step) {
		s.StartPhase(semconv.PhaseSchedule).End(g.At(0.21))
		for rank := range 2 {
			s.StartPhase(semconv.PhaseForward, g.At(0.21)).OnRank(rank).End(g.At(0.4 + 0.05*float64(rank)))
		}
		s.StartPhase(semconv.PhaseSample)
		s.Schedule(victim, 36)
		s.Cached(victim, 64)
		s.Output(victim, 1)
		s.KVUsage(0.5)
	})
	long := g.Queue("long", 900, 0.5)
	g.Step(0.5, 1.5, func(s otelllm.Step) { s.Schedule(victim, 1); s.Output(victim, 1); s.Schedule(long, 900) })
	g.Step(1.5, 1.6, func(s otelllm.Step) { s.Preempt(victim); s.CacheReset(); s.Fail("out_of_memory") })
	long.Fail("out_of_memory")
	g.Step(2, 3, func(s otelllm.Step) { s.Schedule(victim, 102); s.Output(victim, 1); s.Finish(victim, otelllm.Length) })
	victim.End(g.At(3.1))
	g.CheckInvariant()
	checkTrees(t, g.Spans(""))
	golden.Check(t, "testdata/preempted.txt", describe(g.Spans("")))
}

func describe(all tracetest.SpanStubs) string {
	var out strings.Builder
	names := map[trace.SpanID]string{}
	for _, span := range all {
		names[span.SpanContext.SpanID()] = "step " + attr(span.Attributes, semconv.StepNumber).String()
		if span.Name == semconv.SpanRequest {
			names[span.SpanContext.SpanID()] = attr(span.Attributes, semconv.RequestID).AsString()
		}
	}
	since := func(t time.Time) time.Duration { return t.Sub(rig.Time(0)) }
	var write func(parent trace.SpanID, indent string)
	write = func(parent trace.SpanID, indent string) {
		for _, span := range all {
			if span.Parent.SpanID() != parent {
				continue
			}
			fmt.Fprintf(&out, "%s%s %v..%v %v\n", indent, span.Name, since(span.StartTime), since(span.EndTime), span.SpanKind)
			if span.Status.Code == codes.Error {
				fmt.Fprintf(&out, "%s  error: %s\n", indent, span.Status.Description)
			}
			for _, kv := range span.Attributes {
				if kv.Key != semconv.EngineRun {
					fmt.Fprintf(&out, "%s  %s = %s\n", indent, kv.Key, kv.Value.String())
				}
			}
			for _, event := range span.Events {
				set := attribute.NewSet(event.Attributes...)
				fmt.Fprintln(&out, strings.TrimRight(fmt.Sprintf("%s  @%v %s %s", indent, since(event.Time), event.Name, set.Encoded(attribute.DefaultEncoder())), " "))
			}
			for _, link := range span.Links {
				fmt.Fprintf(&out, "%s  -> %s\n", indent, names[link.SpanContext.SpanID()])
			}
			write(span.SpanContext.SpanID(), indent+"    ")
		}
	}
	write(trace.SpanID{}, "")
	return out.String()
}

func TestRequestContinuesItsCallersTraceAndTakesUsersSpans(t *testing.T) {
	g := rig.New(t, setup.WithSampleRatio(0))
	caller := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled, Remote: true})
	ctx, r := g.Engine.StartRequest(trace.ContextWithSpanContext(t.Context(), caller), otelllm.RequestInfo{})
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("tenant", "a"))
	_, own := g.Tel.TracerProvider().Tracer("test").Start(ctx, "own")
	own.End()
	r.Abort()
	span := g.Span("llm_request")
	if !span.Parent.Equal(caller) || attr(span.Attributes, "tenant").AsString() != "a" || g.Span("own").Parent.SpanID() != span.SpanContext.SpanID() {
		t.Errorf("the request has parent %v and attributes %v, and its child has parent %v", span.Parent, span.Attributes, g.Span("own").Parent)
	}
	if weight := attr(span.Attributes, semconv.Weight); weight.Type() != attribute.EMPTY {
		t.Errorf("the caller decided, but the weight is %v", weight)
	}
}

func TestLargeBatchLinksToFewAndCountsAll(t *testing.T) {
	g := rig.New(t)
	var batch []*otelllm.Request
	for range 300 {
		batch = append(batch, g.Queue("", 10, 0))
	}
	g.Decode(0, 1, batch[:299]...)
	g.Decode(1, 2, batch...)
	step := g.Spans("step")[1]
	size, omitted := attr(step.Attributes, semconv.StepBatchSize).AsInt64(), attr(step.Attributes, "otelllm.step.links_omitted").AsInt64()
	if size != 300 || len(step.Links) != 32 || omitted != 268 {
		t.Errorf("got batch size %d, %d links and %d omitted; want 300, 32 and 268", size, len(step.Links), omitted)
	}
	if step.Links[0].SpanContext.SpanID() != batch[299].Stats().Span.SpanID {
		t.Error("the first link is not to the request that was admitted")
	}
	g.Want(rig.Samples{"vllm:generation_tokens_total": 599})
}

func TestWindowsCloseBySizeAndByAge(t *testing.T) {
	g := rig.New(t)
	for i := range 600 {
		g.Decode(float64(i)/1000, float64(i+1)/1000)
	}
	if children := g.Span("scheduler").ChildSpanCount; children != 499 {
		t.Errorf("the first window has %d steps, want 499", children)
	}
	g.Set(6)
	g.Engine.Tick()
	if windows := len(g.Spans("scheduler")); windows != 2 {
		t.Errorf("%d windows have closed after 6 idle seconds, want 2", windows)
	}
	checkTrees(t, g.Spans(""))
}
