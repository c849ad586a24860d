package pdataspan

import (
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// fill gives most fields a value, so a field that a metric comes to need is tested
// without a word here.
func fill(v reflect.Value, random *rand.Rand) {
	if random.IntN(4) == 0 && v.Kind() != reflect.Pointer && v.Type() != reflect.TypeFor[spans.Outcome]() && v.Kind() != reflect.Struct {
		return
	}
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = pick(random, time.Time{}, time.Unix(1e9, random.Int64N(1e10)), time.Unix(1e9, random.Int64N(1e10)))
	case *time.Duration:
		*p = time.Duration(random.Int64N(1e10))
	case *spans.Outcome:
		*p = pick(random, append(spans.Outcomes(), spans.Stop, spans.Stop, spans.Stop)...)
	case *spans.Role:
		*p = pick(random, spans.Whole, spans.Parent, spans.Sequence)
	case *spans.Cause:
		*p = pick(random, spans.Causes()...)
	case *spans.SLOResult:
		*p = pick(random, spans.SLOMet, spans.SLOMissed)
	case *spans.Objective:
		*p = pick(random, spans.ObjectiveTTFT, spans.ObjectiveEndToEnd)
	case *map[string]string:
		*p = map[string]string{"a": "b=c"}
	case *bool:
		*p = true
	case *int:
		*p = pick(random, 0, 1, 2, random.IntN(50))
	case *float64:
		*p = 4 * random.Float64()
	case *string:
		*p = pick(random, "a", "b")
	default:
		fillParts(v, random)
	}
}

func fillParts(v reflect.Value, random *rand.Rand) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), random)
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, random)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			fill(v.Index(i), random)
		}
	}
}

// randomSpan returns one span in both forms.
func randomSpan(t *testing.T, random *rand.Rand) (*spans.Span, ptrace.Span) {
	var records struct {
		Request spans.Request
		Step    spans.Step
	}
	fill(reflect.ValueOf(&records).Elem(), random)
	r, s := &records.Request, &records.Step
	r.Engine.Run, s.Engine.Run, r.Arrived, s.Start = "run", "run", time.Unix(1e9, 0), time.Unix(1e9, 0)
	for _, intervals := range [][]spans.Interval{r.Stages, s.Phases} {
		for i := range intervals {
			intervals[i].Start = r.Arrived
		}
	}
	span := pick(random,
		&spans.Span{Name: semconv.SpanRequest, Attributes: r.AppendAttributes(nil)},
		&spans.Span{Name: semconv.SpanStep, Attributes: s.AppendAttributes(nil)},
		&spans.Span{Name: semconv.SpanScheduler, Attributes: s.Engine.AppendAttributes(nil)})
	span.TraceID[0], span.SpanID[0], span.TraceState = 1, 2, pick(random, "", "ot=th:0", "ot=th:c")
	span.Start, span.End = r.Arrived.UTC(), r.Arrived.Add(time.Duration(random.Int64N(1e10)-1e9)).UTC()
	random.Shuffle(len(span.Attributes), reflect.Swapper(span.Attributes))

	converted := ptrace.NewSpan()
	converted.SetName(span.Name)
	converted.SetTraceID(pcommon.TraceID(span.TraceID))
	converted.SetSpanID(pcommon.SpanID(span.SpanID))
	converted.TraceState().FromRaw(span.TraceState)
	converted.SetStartTimestamp(pcommon.NewTimestampFromTime(span.Start))
	converted.SetEndTimestamp(pcommon.NewTimestampFromTime(span.End))
	for _, kv := range span.Attributes {
		raw := kv.Value.AsInterface()
		if items := reflect.ValueOf(raw); items.Kind() == reflect.Slice {
			var list []any
			for _, item := range items.Seq2() {
				list = append(list, item.Interface())
			}
			raw = list
		}
		if err := converted.Attributes().PutEmpty(string(kv.Key)).FromRaw(raw); err != nil {
			t.Fatal(err)
		}
	}
	return span, converted
}

func TestMetricsAreThoseOfTheWholeRecord(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var decoder Decoder
	for range 2 {
		whole, _ := bridge.New()
		partial, _ := bridge.New()
		for range 500 {
			span, converted := randomSpan(t, random)
			want, err := spans.Decode(span)
			if err != nil {
				t.Fatal(err)
			}
			got, err := decoder.Decode(converted)
			if err != nil {
				t.Fatal(err)
			}
			whole.Add(want)
			partial.Add(got)
		}
		want, _ := whole.Produce(t.Context())
		got, _ := partial.Produce(t.Context())
		sameLabels := cmp.Comparer(func(a, b attribute.Set) bool { return a.Equals(&b) })
		if diff := cmp.Diff(want, got, sameLabels, cmpopts.IgnoreTypes(time.Time{}, metricdata.Extrema[float64]{})); diff != "" {
			t.Fatalf("(-whole records +ours):\n%.4000s", diff)
		}
	}
}

// A spoilt attribute is an error or, if no metric needs it, makes no difference.
func TestSpoiltAttributeNeverGivesAnotherRecord(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	refused := 0
	for range 30 {
		_, span := randomSpan(t, random)
		want, _ := new(Decoder).Decode(span)
		for key, value := range span.Attributes().All() {
			for _, bad := range []any{nil, -1, math.NaN(), 1e300, map[string]any{}, []any{nil}, []any{nil, nil}} {
				original := value.AsRaw()
				_ = value.FromRaw(bad)
				got, err := new(Decoder).Decode(span)
				_ = value.FromRaw(original)
				if err != nil {
					refused++
				} else if key != string(semconv.EngineRun) && !reflect.DeepEqual(got, want) {
					t.Fatalf("%s = %v gives (-want +got):\n%s", key, bad, cmp.Diff(want, got))
				}
			}
		}
	}
	if refused == 0 {
		t.Error("nothing was refused")
	}
}
