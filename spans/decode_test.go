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
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// fill gives every field a value, so that one which the codec forgets is noticed.
func fill(v reflect.Value, random *rand.Rand) {
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = time.Unix(1e9, random.Int64N(1e14))
		return
	case *time.Duration:
		*p = time.Duration(1 + random.Int64N(1e14))
		return
	case *spans.Ref, *spans.State:
		return
	case *spans.StepRange:
		*p = spans.StepRange{First: 5, Last: 5 + random.Int64N(2)}
		return
	case *map[string]string:
		*p = map[string]string{"a": "b=c"}
		return
	}
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(1 + random.Int64N(1000))
	case reflect.Float64:
		v.SetFloat(random.Float64())
	case reflect.String:
		v.SetString("stop")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), random)
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), random)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fallthrough
	default:
		for i := range v.Len() {
			fill(v.Index(i), random)
		}
	}
}

func filled[T any](seed uint64) *T {
	record := new(T)
	fill(reflect.ValueOf(record).Elem(), rand.New(rand.NewPCG(seed, 0)))
	return record
}

func requestSpan(r *spans.Request) *spans.Span {
	span := &spans.Span{Name: semconv.SpanRequest, Start: r.Arrived, End: r.Ended, Attributes: r.AppendAttributes(nil)}
	for event := range r.Events(nil) {
		event.Attributes = slices.Clone(event.Attributes)
		span.Events = append(span.Events, event)
	}
	return span
}

func TestEveryFieldComesBackInAnyOrder(t *testing.T) {
	for seed := range uint64(50) {
		r, s, e := filled[spans.Request](seed), filled[spans.Step](seed), filled[spans.Engine](seed)
		r.Ended = r.Arrived.Add(time.Hour)
		r.State, r.WaitingFor, r.FinishReason = spans.StateDone, "", "tool_calls"
		r.Engine.CacheConfig, s.Engine.CacheConfig = nil, nil
		s.Engine.MaxSequences, s.Engine.MaxStepTokens, s.Engine.KVBlocks, s.Engine.BlockSize = 0, 0, 0, 0
		for i := range r.Stages {
			r.Stages[i].Rank = spans.Optional[int]{}
		}
		for want, span := range map[spans.Record]*spans.Span{
			r: requestSpan(r),
			s: {Name: semconv.SpanStep, Start: s.Start, End: s.End, Attributes: s.AppendAttributes(nil), Events: []spans.Event{{Name: semconv.EventCacheReset}}},
			e: {Name: semconv.SpanScheduler, Attributes: e.AppendAttributes(nil)},
		} {
			span.Attributes = append(span.Attributes, attribute.String("users.own", "x"))
			attrs := span.Attributes
			rand.New(rand.NewPCG(seed, 1)).Shuffle(len(attrs)*int(seed%2), func(i, j int) { attrs[i], attrs[j] = attrs[j], attrs[i] })
			got, err := spans.Decode(span)
			if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
				t.Fatalf("seed %d, %s: %v (-want +got):\n%s", seed, span.Name, err, diff)
			}
		}
	}
}

func TestMalformedAttributesAreNamed(t *testing.T) {
	for _, bad := range []attribute.KeyValue{
		semconv.InputTokens.Int(-3),
		semconv.InputTokens.String("3"),
		semconv.EndToEnd.Float64(math.NaN()),
		semconv.EndToEnd.Float64(1e300),
		semconv.Weight.Float64(-1),
		semconv.Weight.Float64(math.Inf(1)),
		semconv.Outcome.String("done"),
		semconv.TallyGapTotals.Float64Slice([]float64{1}),
		semconv.CauseSeconds.Float64Slice([]float64{1}),
		semconv.CauseBy.StringSlice([]string{"a"}),
		semconv.StageDurations.Float64Slice(nil),
	} {
		span := requestSpan(filled[spans.Request](1))
		span.Attributes[slices.IndexFunc(span.Attributes, func(kv attribute.KeyValue) bool { return kv.Key == bad.Key })] = bad
		if record, err := spans.Decode(span); record != nil || err == nil || !strings.Contains(err.Error(), string(bad.Key)) {
			t.Errorf("%s = %s gives %v", bad.Key, bad.Value.String(), err)
		}
	}
}

func TestOthersSpansHoldNoRecord(t *testing.T) {
	for _, span := range []spans.Span{
		{Name: "llm_request", Attributes: []attribute.KeyValue{semconv.RequestID.String("vLLM's own"), semconv.EndToEnd.Int(3)}},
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
	r, s := filled[spans.Request](1), filled[spans.Step](1)
	for original, clone := range map[any]any{r: r.Clone(), s: s.Clone()} {
		if !cmp.Equal(original, clone) || shared(reflect.ValueOf(original).Elem(), reflect.ValueOf(clone).Elem()) {
			t.Errorf("the clone of a %T differs from it, or shares a slice", original)
		}
	}
}
