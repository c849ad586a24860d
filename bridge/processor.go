package bridge

import (
	"context"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelllm/otelllm-go/spans"
)

// SpanProcessor returns a processor that decodes otelllm's spans as they end,
// and gives them to [Bridge.Add]. Its metrics are exact only if every span is
// sampled. A malformed span is counted as dropped.
func (b *Bridge) SpanProcessor() sdktrace.SpanProcessor { return processor{b} }

type processor struct {
	bridge *Bridge
}

func (p processor) OnEnd(s sdktrace.ReadOnlySpan) {
	if !spans.Decodable(s.Name()) {
		return
	}
	record, err := spans.Decode(&spans.Span{
		Ref:        spans.Ref{TraceID: s.SpanContext().TraceID(), SpanID: s.SpanContext().SpanID()},
		Name:       s.Name(),
		Start:      s.StartTime(),
		End:        s.EndTime(),
		Attributes: s.Attributes(),
		TraceState: s.SpanContext().TraceState().String(),
	})
	if err != nil {
		p.bridge.Fault(spans.Fault{Reason: "malformed_span", Count: 1})
		return
	}
	p.bridge.Add(record)
}

func (processor) OnStart(context.Context, sdktrace.ReadWriteSpan) {}
func (processor) ForceFlush(context.Context) error                { return nil }
func (processor) Shutdown(context.Context) error                  { return nil }
