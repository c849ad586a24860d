package spans_test

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/internal/testkit/records"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

func requestSpan(r *spans.Request) *spans.Span {
	span := &spans.Span{Ref: r.Span, Name: semconv.SpanRequest, Start: r.Arrived, End: r.Ended, Attributes: r.AppendAttributes(nil)}
	for event := range r.Events(nil) {
		event.Attributes = slices.Clone(event.Attributes)
		span.Events = append(span.Events, event)
	}
	return span
}

func TestEveryFieldComesBackInAnyOrder(t *testing.T) {
	for seed := range uint64(50) {
		r, s, e := records.Request(seed), records.Step(seed), records.Engine(seed)
		s.CacheReset = true
		for want, span := range map[spans.Record]*spans.Span{
			r: requestSpan(r),
			s: {Ref: s.Span, Name: semconv.SpanStep, Start: s.Start, End: s.End, Attributes: s.AppendAttributes(nil), Events: []spans.Event{{Name: semconv.EventCacheReset}}},
			e: {Name: semconv.SpanScheduler, Attributes: e.AppendAttributes(nil)},
		} {
			span.Attributes = append(span.Attributes, attribute.String("users.own", "x"))
			attrs := span.Attributes
			rand.New(rand.NewPCG(seed, 1)).Shuffle(len(attrs)*int(seed%2), func(i, j int) { attrs[i], attrs[j] = attrs[j], attrs[i] })
			got, err := spans.Decode(span)
			if diff := records.Diff(want, got); err != nil || diff != "" {
				t.Fatalf("seed %d, %s: %v (-want +got):\n%s", seed, span.Name, err, diff)
			}
		}
	}
}

func TestMalformedAttributesAreNamed(t *testing.T) {
	for _, bad := range []attribute.KeyValue{
		semconv.InputTokens.Int(-3),
		semconv.InputTokens.String("three"),
		attribute.Float64("gen_ai.latency.e2e", math.NaN()),
		attribute.Float64("gen_ai.latency.e2e", 1e300),
		semconv.Weight.Float64(-1),
		semconv.Weight.Float64(math.Inf(1)),
		semconv.Outcome.String("done"),
		attribute.Float64Slice("otelllm.tally.gaps.totals", make([]float64, 9)),
		attribute.Float64Slice("otelllm.causes.seconds", make([]float64, 9)),
		attribute.StringSlice("otelllm.causes.by", make([]string, 9)),
		attribute.Float64Slice("otelllm.stages.durations", nil),
	} {
		span := requestSpan(records.Request(0))
		span.Attributes[slices.IndexFunc(span.Attributes, func(kv attribute.KeyValue) bool { return kv.Key == bad.Key })] = bad
		if record, err := spans.Decode(span); record != nil || err == nil || !strings.Contains(err.Error(), string(bad.Key)) {
			t.Errorf("%s = %s gives %v", bad.Key, bad.Value.String(), err)
		}
		if record, leftOut, err := spans.Salvage(span); bad.Key != semconv.Outcome && (record == nil || len(leftOut) != 1) {
			t.Errorf("with %s = %s, salvage leaves out %v, and fails with %v", bad.Key, bad.Value.String(), leftOut, err)
		}
	}
}

func TestAListWithAMalformedItemIsLeftOutWhole(t *testing.T) {
	step := &spans.Step{Engine: &spans.Engine{Run: "run"}}
	span := &spans.Span{Name: semconv.SpanStep, Attributes: append(step.AppendAttributes(nil), attribute.IntSlice("otelllm.step.accepted_at", []int{3, -2, 1}))}
	if got, leftOut, _ := spans.Salvage(span); len(leftOut) != 1 || got.(*spans.Step).Speculation.AcceptedAt != nil {
		t.Errorf("got %+v, and left out %v", got, leftOut)
	}
}

func TestCacheReadCountsEveryCache(t *testing.T) {
	r := records.Request(0)
	r.CachedTokens, r.TransferredTokens = spans.Known(2), 6
	span := requestSpan(r)
	if !slices.Contains(span.Attributes, attribute.Int("gen_ai.usage.cache_read.input_tokens", 8)) {
		t.Errorf("2 local and 6 external tokens give %v", span.Attributes)
	}
	// Files of earlier releases have only the local tokens, under the convention's name.
	span.Attributes = slices.DeleteFunc(span.Attributes, func(kv attribute.KeyValue) bool { return kv.Key == "otelllm.local_cached_tokens" })
	span.Attributes = append(span.Attributes, attribute.Int("gen_ai.usage.cache_read.input_tokens", 2))
	if got, err := spans.Decode(span); err != nil || records.Diff(r, got) != "" {
		t.Errorf("%v (-want +got):\n%s", err, records.Diff(r, got))
	}
}

func TestAnOpenRequestIsOnlySalvaged(t *testing.T) {
	r := records.Request(0)
	r.Outcome, r.Ended, r.State, r.WaitingFor = "", time.Time{}, spans.StateWaiting, spans.CauseKV
	span := requestSpan(r)
	span.End = r.Arrived.Add(time.Second)
	if record, err := spans.Decode(span); record != nil || err == nil {
		t.Errorf("a metric could count %v", record)
	}
	if got, _, err := spans.Salvage(span); err != nil || records.Diff(r, got) != "" {
		t.Errorf("%v (-want +got):\n%s", err, records.Diff(r, got))
	}
}

func TestOthersSpansHoldNoRecord(t *testing.T) {
	for _, span := range []spans.Span{
		{Name: "llm_request", Attributes: []attribute.KeyValue{semconv.RequestID.String("vLLM's own"), attribute.Int("gen_ai.latency.e2e", 3)}},
		{Name: "step"},
		{Name: "decode", Attributes: []attribute.KeyValue{semconv.EngineRun.String("1")}},
	} {
		if record, err := spans.Decode(&span); record != nil || err != nil {
			t.Errorf("%v gives %v, %v", span, record, err)
		}
	}
}

func TestClonesShareNoSlice(t *testing.T) {
	var shared func(a, b reflect.Value) bool
	shared = func(a, b reflect.Value) bool {
		if a.Kind() == reflect.Slice {
			return a.Pointer() == b.Pointer()
		}
		for i := 0; a.Kind() == reflect.Struct && i < a.NumField(); i++ {
			if shared(a.Field(i), b.Field(i)) {
				return true
			}
		}
		return false
	}
	r, s := records.Request(0), records.Step(0)
	for original, clone := range map[any]any{r: r.Clone(), s: s.Clone()} {
		if !cmp.Equal(original, clone) || shared(reflect.ValueOf(original).Elem(), reflect.ValueOf(clone).Elem()) {
			t.Errorf("the clone of a %T differs from it, or shares a slice", original)
		}
	}
}
