package twins

import (
	"strconv"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelllm/otelllm-go/spans"
)

func TestWhichRecordsAreTwins(t *testing.T) {
	type request = spans.Request
	for _, c := range []struct {
		name   string
		change func(proxy, engine *request)
		twins  bool
	}{
		{"a trace that the proxy began", func(p, _ *request) { p.InCallersTrace = false }, true},
		{"another call in a caller's trace", func(_, _ *request) {}, false},
		{"one model there", func(_, e *request) { e.Engine.Model = "asked" }, true},
		{"an adapter", func(_, e *request) { e.Adapter = "asked" }, true},
		{"the model that answered", func(p, _ *request) { p.ResponseModel = "served" }, true},
		{"a later call", func(p, e *request) { p.ResponseModel, e.Arrived = "served", e.Arrived.Add(time.Minute) }, false},
		{"another trace", func(p, _ *request) { p.InCallersTrace, p.Span.TraceID = false, trace.TraceID{2} }, false},
		{"no trace, but one reply", func(p, e *request) { e.Span, p.ResponseID, e.ResponseID = spans.Ref{}, "a", "a" }, true},
	} {
		of := func(model string) *request {
			r := &request{Engine: &spans.Engine{Model: model}}
			r.Span.TraceID, r.InCallersTrace, r.Arrived = trace.TraceID{1}, true, time.Unix(100, 0)
			return r
		}
		proxy, engine := of("asked"), of("served")
		c.change(proxy, engine)
		for ages := range 3 {
			var f Filter
			passed := false
			f.Hold(proxy, time.Time{}, func() { passed = true })
			f.Note(engine)
			for range ages {
				f.Age()
			}
			if f.Release(time.Time{}); passed == (c.twins && ages < 2) {
				t.Errorf("%s, after %d ages: the proxy's record passed: %v", c.name, ages, passed)
			}
		}
	}
}

func TestATwinIsFoundAmongMany(t *testing.T) {
	var f Filter
	passed := 0
	for i := range 5000 {
		r := &spans.Request{Engine: new(spans.Engine), ResponseID: strconv.Itoa(i), Arrived: time.Unix(100, 0)}
		if i%10 > 0 {
			f.Note(r)
		}
		f.Hold(r, time.Time{}, func() { passed++ })
	}
	if f.Release(time.Time{}); passed != 500 {
		t.Errorf("%d records passed, and 500 have no twin", passed)
	}
}
