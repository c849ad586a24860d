package connector

import (
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

func TestARequestThatAProxyAndAnEngineSawCountsOnce(t *testing.T) {
	engine, proxy, untraced := oneRequest(t, "engine", "its own name"), oneRequest(t, "proxy", "m"), oneRequest(t, "proxy", "m")
	for _, batch := range []ptrace.Traces{proxy, untraced} {
		requestSpan(batch).Attributes().PutStr("otelllm.server", "unknown")
	}
	requestSpan(engine).SetTraceID(requestSpan(proxy).TraceID())
	requestSpan(engine).SetParentSpanID(requestSpan(proxy).SpanID())
	for _, order := range [][]ptrace.Traces{{engine, proxy}, {proxy, engine}} {
		synctest.Test(t, func(t *testing.T) {
			config := defaultConfig()
			config.FlushInterval = time.Second
			r := start(t, config)
			r.feed(untraced, order[0])
			time.Sleep(5 * time.Second)
			r.feed(order[1])
			time.Sleep(twinWait + 1500*time.Millisecond)
			r.sink.Reset()
			time.Sleep(time.Second)
			got := samplesOf(r.sink.AllMetrics()...)
			got.expect(t, 1, requestsTotal, "service.instance.id=engine")
			got.expect(t, 1, requestsTotal, "service.instance.id=proxy")
			r.finish()
		})
	}
}
