package spans_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

func TestDecoderLeavesNothingOfTheRecordBefore(t *testing.T) {
	rich, bare := &spans.Engine{Run: "a", Model: "m", MaxModelLen: 8, CacheConfig: map[string]string{"k": "v"}}, &spans.Engine{Run: "b"}
	tally := spans.Tally{OutputTokens: 2, Gaps: []spans.Gaps{{Count: 1, Total: time.Second}}}
	var decoder spans.Decoder
	for _, test := range []struct {
		name   string
		record interface {
			AppendAttributes([]attribute.KeyValue) []attribute.KeyValue
		}
	}{
		{semconv.SpanScheduler, rich},
		{semconv.SpanStep, &spans.Step{Engine: rich, BatchSize: 3, KVUsage: spans.Known(0.5), Tally: tally}},
		{semconv.SpanStep, &spans.Step{Engine: bare}},
		{semconv.SpanRequest, &spans.Request{Engine: rich, Outcome: spans.Stop, Adapter: "x", Steps: []spans.StepRange{{First: 1, Last: 2}}, Tally: tally}},
		{semconv.SpanRequest, &spans.Request{Engine: bare, Outcome: spans.Abort}},
		{semconv.SpanScheduler, bare},
	} {
		span := &spans.Span{Name: test.name, Attributes: test.record.AppendAttributes(nil)}
		want, err := spans.Decode(span)
		if err != nil || want == nil {
			t.Fatalf("Decode(%v) = %v, %v", span, want, err)
		}
		// Others' attributes change nothing.
		for i := range 20 {
			span.Attributes = append(span.Attributes, attribute.Int("user.attribute."+strconv.Itoa(i), i), attribute.Int("", i))
		}
		got, err := decoder.DecodeFrom(span, nil)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-fresh +reused):\n%s", test.name, diff)
		}
	}
}
