package e2e

import (
	"slices"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

func TestReplayedRequestIsReadBackFromJaeger(t *testing.T) {
	jaeger := harness.StartJaeger(t)
	env := append(jaeger.Env(), "OTEL_SERVICE_NAME=replayed")
	recording := harness.Path("testdata", "recordings", "preemption.events.jsonl.gz")
	harness.Run(t, harness.Command(harness.Build(t, "cmd/otelllm"), env, "replay", recording))

	linkedBack := 0
	for _, trace := range jaeger.Search(t, "replayed", "preempted", 1) {
		request := wholeRequest(t, trace)
		id := request.Tags.Get("gen_ai.request.id")
		spells := trace.Named("preempted")
		if got := request.Tags.Get("otelllm.preemptions"); got != float64(len(spells)) {
			t.Errorf("request %v counts %v preemptions, and has %d such spans", id, got, len(spells))
		}
		for _, spell := range spells {
			step := linkedStep(t, jaeger, spell)
			if evicted, _ := step.Tags.Get("otelllm.step.preempted").(float64); evicted < 1 || step.StartTime != spell.StartTime {
				t.Errorf("request %v links to a step that did not evict it: %+v", id, step)
			}
			if slices.ContainsFunc(step.Links(), func(link harness.Reference) bool { return link.SpanID == request.SpanID }) {
				linkedBack++
			} else {
				t.Errorf("the step that evicted request %v does not link back to it", id)
			}
		}
	}
	t.Logf("followed the links of %d preemptions, both ways", linkedBack)
}

// linkedStep follows a span's one link into the scheduler's trace.
func linkedStep(t *testing.T, jaeger *harness.Jaeger, span harness.Span) harness.Span {
	t.Helper()
	links := span.Links()
	if len(links) != 1 {
		t.Fatalf("the %s span has the links %v, want one", span.Name, links)
	}
	window := jaeger.Trace(t, links[0].TraceID)
	for _, step := range window.Named("step") {
		if step.SpanID == links[0].SpanID {
			if roots := window.Named("scheduler"); len(roots) != 1 || step.ParentID() != roots[0].SpanID {
				t.Errorf("step %s is not the child of a scheduler span", step.SpanID)
			}
			return step
		}
	}
	t.Fatalf("the link %v dangles", links[0])
	return harness.Span{}
}

// wholeRequest checks that a trace holds one finished request with its phases
// in order, and returns the request's span.
func wholeRequest(t *testing.T, trace harness.Trace) harness.Span {
	t.Helper()
	one := func(name string) harness.Span {
		found := trace.Named(name)
		if len(found) != 1 {
			t.Fatalf("trace %s has %d %s spans, want 1", trace.TraceID, len(found), name)
		}
		return found[0]
	}
	const rounding = 2 // Jaeger cuts times to microseconds
	request := one("llm_request")
	at := request.StartTime
	for _, name := range []string{"queue", "prefill", "decode"} {
		phase := one(name)
		if phase.ParentID() != request.SpanID || phase.StartTime < at-rounding {
			t.Errorf("trace %s: %s is not the request's child, or starts too soon", trace.TraceID, name)
		}
		at = phase.StartTime + phase.Duration
	}
	if at > request.StartTime+request.Duration+rounding {
		t.Errorf("trace %s: decode ends after the request", trace.TraceID)
	}
	var events []any
	for _, event := range request.Events {
		events = append(events, event.Fields.Get("event"))
	}
	for _, want := range []any{"queued", "scheduled", "first_token", "finished"} {
		if !slices.Contains(events, want) {
			t.Errorf("trace %s has the events %v, without %s", trace.TraceID, events, want)
		}
	}
	return request
}
