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

func TestDecodingLeavesNothingOfTheRecordBefore(t *testing.T) {
	rich, bare := &spans.Engine{Run: "a", Model: "m", MaxModelLen: 8, CacheConfig: map[string]string{"k": "v"}}, &spans.Engine{Run: "b"}
	tally := spans.Tally{OutputTokens: 2, Gaps: []spans.Gaps{{Count: 1, Total: time.Second}}}
	var request spans.Request
	var step spans.Step
	notInAttributes := cmp.Options{cmpopts.IgnoreTypes(spans.Export{}, spans.State(0)), cmpopts.IgnoreFields(spans.Engine{}, "CacheConfig")}
	for _, test := range []struct {
		name   string
		record interface {
			AppendAttributes([]attribute.KeyValue) []attribute.KeyValue
		}
	}{
		{semconv.SpanScheduler, rich},
		{semconv.SpanStep, &spans.Step{Engine: rich, BatchSize: 3, KVUsage: spans.Known(0.5), Tally: tally}},
		{semconv.SpanStep, &spans.Step{Engine: bare}},
		{semconv.SpanStep, &spans.Step{Engine: &spans.Engine{Run: "c"}}},
		{semconv.SpanStep, &spans.Step{Engine: &spans.Engine{Run: "c", MaxAdapters: 1}}},
		{semconv.SpanRequest, &spans.Request{Engine: rich, Outcome: spans.Stop, Adapter: "x", Steps: []spans.StepRange{{First: 1, Last: 2}}, Tally: tally}},
		{semconv.SpanRequest, &spans.Request{Engine: bare, Outcome: spans.Abort}},
		{semconv.SpanScheduler, bare},
	} {
		span := &spans.Span{Name: test.name, Attributes: test.record.AppendAttributes(nil)}
		// Others' attributes change nothing.
		for i := range 20 {
			span.Attributes = append(span.Attributes, attribute.Int("user.attribute."+strconv.Itoa(i), i), attribute.Int("", i))
		}
		got, err := spans.DecodeInto(span, &request, &step)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(test.record, got, cmpopts.EquateEmpty(), notInAttributes); diff != "" {
			t.Errorf("%s (-want +got):\n%s", test.name, diff)
		}
		if engine, _, _ := spans.Extent(got); (engine.CacheConfig != nil) != (test.record == rich) {
			t.Errorf("%s has the settings %v", test.name, engine.CacheConfig)
		}
	}
}
