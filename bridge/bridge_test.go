package bridge_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/otelllm/otelllm-go/bridge"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/internal/text/promtext"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// busyRig has reported everything that an engine can.
func busyRig(t *testing.T, opts ...bridge.Option) *rig.Rig {
	info := otelllm.EngineInfo{Model: "m", MaxAdapters: 1, DraftTokens: 2, CacheConfig: map[string]string{"block_size": "16", "no good": "x"}}
	g := rig.NewEngine(t, info, setup.WithBridgeOptions(opts...))
	r := g.Start(otelllm.RequestInfo{PromptTokens: 10, Adapter: "a", Tenant: "t", Fingerprint: otelllm.Fingerprint{{Tokens: 10}}}, 0)
	r.StartStage("tokenize").End()
	r.Update(otelllm.Facts{Corrupted: true, PromptTokens: -1})
	g.Engine.Dropped("test", 1)
	g.Step(0, 1, func(s otelllm.Step) {
		s.StartPhase("forward")
		s.Schedule(r, 10)
		s.Cached(r, 0)
		s.Output(r, 2)
		s.Lookups(otelllm.ExternalCache, 1, 1)
		s.Lookups(otelllm.MultimodalCache, 1, 1)
		s.Swapped(0, 0)
		s.KVUsage(0.5)
		s.Operator("matmul", 1)
	})
	for i := range 60 { // enough for a step model, and so a speed
		g.Decode(float64(1+i), float64(2+i), r)
	}
	r.Finish(otelllm.Stop)
	r.End()
	return g
}

func served(t *testing.T, g *rig.Rig) map[string]bool {
	scopes, err := g.Tel.Produce(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	names := map[string]bool{}
	for _, m := range scopes[0].Metrics {
		names[m.Name] = true
	}
	return names
}

func TestOptionsChooseFromTheCatalogue(t *testing.T) {
	for name, c := range map[string]struct {
		opts []bridge.Option
		want func(bridge.Metric) bool
	}{
		"all":           {nil, func(bridge.Metric) bool { return true }},
		"no deprecated": {[]bridge.Option{bridge.WithoutDeprecated()}, func(m bridge.Metric) bool { return m.ReplacedBy == "" }},
		"one vocabulary": {[]bridge.Option{bridge.WithVocabularies(semconv.GenAI)}, func(m bridge.Metric) bool {
			return m.Vocabulary == semconv.GenAI || m.Vocabulary == semconv.Health
		}},
	} {
		got := served(t, busyRig(t, c.opts...))
		for _, m := range bridge.Metrics() {
			if got[m.Name] != c.want(m) {
				t.Errorf("%s: %s is served: %v", name, m.Name, got[m.Name])
			}
		}
	}
}

func TestNamesInPrometheus(t *testing.T) {
	var text bytes.Buffer
	if err := promtext.Write(&text, busyRig(t).Tel); err != nil {
		t.Fatal(err)
	}
	for _, m := range bridge.Metrics() {
		name := m.Name
		if m.Vocabulary == semconv.GenAI {
			name = strings.ReplaceAll(name, ".", "_") + "_seconds"
		}
		if line := fmt.Sprintf("# TYPE %s %s\n", name, m.Kind); !strings.Contains(text.String(), line) {
			t.Errorf("there is no line %q", line)
		}
	}
	if line := `vllm:cache_config_info{block_size="16",engine="0"} 1`; !strings.Contains(text.String(), line) {
		t.Errorf("there is no line %q", line)
	}
	problems, err := promlint.New(&text).Lint()
	if err != nil {
		t.Fatal(err)
	}
	for _, problem := range problems {
		if !strings.HasPrefix(problem.Metric, "vllm:") {
			t.Errorf("%s: %s", problem.Metric, problem.Text)
		}
	}
}

func TestBucketsCanBeReplaced(t *testing.T) {
	busyRig(t, bridge.WithBuckets("vllm:time_to_first_token_seconds", 0.999, 1.001), bridge.WithBuckets("vllm:request_prompt_tokens", 12)).Want(rig.Samples{
		"vllm:time_to_first_token_seconds_bucket{le=0.999}": 0,
		"vllm:time_to_first_token_seconds_bucket{le=1.001}": 1,
		"vllm:time_to_first_token_seconds_bucket{le=1}":     rig.Absent,
		"vllm:request_prompt_tokens_bucket{le=12}":          1,
	})
}

func TestBadOptionsAreNamed(t *testing.T) {
	const ttft = "vllm:time_to_first_token_seconds"
	for _, c := range []struct {
		option bridge.Option
		want   string
	}{
		{bridge.WithVocabularies("sglang"), "sglang"},
		{bridge.WithBuckets("vllm:prompt_tokens_total", 1), "no such histogram"},
		{bridge.WithBuckets(ttft, 2, 1), "increasing"},
		{bridge.WithBuckets(ttft, 1, math.NaN()), "increasing"},
		{bridge.WithBuckets(ttft, 1, math.Inf(1)), "finite"},
		{bridge.WithBuckets(ttft), "finite"},
		{bridge.WithMaxEngines(0), "positive"},
	} {
		if _, err := bridge.New(c.option); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error about %q", err, c.want)
		}
	}
}

func finished(engine *spans.Engine) *spans.Request {
	return &spans.Request{
		Engine: engine, Export: spans.Export{Weight: 1}, Outcome: spans.Stop, Operation: "chat",
		Arrived: rig.Time(0), Finished: rig.Time(1), Ended: rig.Time(1),
	}
}

func newBridge(t *testing.T, opts ...bridge.Option) *bridge.Bridge {
	b, err := bridge.New(opts...)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestLabelsFromClientsAreBounded(t *testing.T) {
	b := newBridge(t, bridge.WithMaxEngines(3), bridge.WithMaxLabelValues(5))
	for i := range 10_000 {
		r := finished(&spans.Engine{Model: fmt.Sprint("\xffmodel-", i)})
		r.Adapter, r.Operation, r.Stages = r.Engine.Model, r.Engine.Model, []spans.Interval{{Name: r.Engine.Model}}
		b.Add(r)
	}
	samples := rig.Read(t, b)
	for prefix, series := range map[string]int{
		"otelllm_requests_started_total": 4, "otelllm_adapter_requests_total": 3 + 6,
		"otelllm_stage_duration_seconds_count": 3 + 6, "gen_ai_server_request_duration_seconds_count": 3 + 6,
	} {
		found, total := samples.Matching(prefix), 0.0
		for _, value := range found {
			total += value
		}
		if len(found) != series || total != 10_000 {
			t.Errorf("%s has %d series that count %v, want %d that count 10,000", prefix, len(found), total, series)
		}
	}
}

func TestSpanThatEndsBeforeItStartsIsCountedWithoutItsDuration(t *testing.T) {
	r := finished(&spans.Engine{Model: "m", Name: "0", Run: "1"})
	record, err := spans.Decode(&spans.Span{Name: "llm_request", Start: r.Arrived, End: r.Arrived.Add(-time.Millisecond), Attributes: r.AppendAttributes(nil)})
	if err != nil {
		t.Fatal(err)
	}
	b := newBridge(t)
	b.Add(record)
	rig.Read(t, b).Want(t, rig.Samples{
		"otelllm_requests_total{outcome=stop}":                1,
		"vllm:e2e_request_latency_seconds_count":              0,
		"otelllm_sdk_dropped_total{reason=negative_duration}": 1,
		"vllm:num_requests_running":                           rig.Absent,
	})
}

func TestDecodedRecordsCountByWeightInAnyOrder(t *testing.T) {
	engine, b := &spans.Engine{Model: "m", Name: "0"}, newBridge(t)
	for _, weight := range []float64{2.5, 0, 100} {
		r := finished(engine)
		r.Weight = weight
		b.Add(r)
	}
	for _, end := range []float64{2, 3, 1} {
		b.Add(&spans.Step{Engine: engine, Export: spans.Export{Weight: 10}, Start: rig.Time(0), End: rig.Time(end), KVUsage: spans.Known(end / 10)})
	}
	rig.Read(t, b).Want(t, rig.Samples{
		"otelllm_requests_total{outcome=stop}": 102.5, "vllm:e2e_request_latency_seconds_count": 103,
		"otelllm_step_duration_seconds_sum": 60, "vllm:kv_cache_usage_perc": 0.3,
	})
	b.ForgetIdle(rig.Time(0), time.Minute)
	b.ForgetIdle(rig.Time(59), time.Minute)
	rig.Read(t, b).Want(t, rig.Samples{"otelllm_requests_started_total": 102.5})
	b.ForgetIdle(rig.Time(60), time.Minute)
	rig.Read(t, b).Want(t, rig.Samples{"otelllm_requests_started_total": rig.Absent})
}

func TestReasonsAreBounded(t *testing.T) {
	g := rig.New(t, setup.WithBridgeOptions(bridge.WithMaxLabelValues(2)))
	for i, reason := range []spans.Reason{spans.ReasonCompile, "b", "c", "d"} {
		r := g.Queue("r", 8, float64(i))
		g.Step(float64(i), float64(i)+0.0501, func(s otelllm.Step) {
			g.Engine.Evidence(otelllm.Evidence{Start: rig.Time(float64(i)), End: rig.Time(float64(i) + 0.05), Reason: reason})
			s.Schedule(r, 8)
			s.Output(r, 1)
			s.Finish(r, otelllm.Stop)
		})
		r.End()
	}
	var reasons []string
	for series := range rig.Read(t, g.Tel).Matching("otelllm_request_cause_seconds_total") {
		if _, reason, has := strings.Cut(series, "reason="); has {
			reasons = append(reasons, strings.TrimSuffix(reason, "}"))
		}
	}
	slices.Sort(reasons)
	if want := []string{"_other", "b", "compile"}; !slices.Equal(reasons, want) {
		t.Errorf("the reasons are %q, want %q", reasons, want)
	}
}
