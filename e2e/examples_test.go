package e2e

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// startExampleEngine returns the engine's host:port.
func startExampleEngine(t *testing.T, env []string) string {
	addr := harness.FreeAddr(t)
	harness.Start(t, harness.Command(harness.Build(t, "examples/engine"), env, "-listen", addr), "http://"+addr+"/health")
	return addr
}

// sendLoad sends n equal requests, gapMs apart, and waits for their replies.
func sendLoad(t *testing.T, addr string, n, gapMs, promptTokens int) {
	var rows strings.Builder
	for i := range n {
		fmt.Fprintf(&rows, `{"timestamp": %d, "input_length": %d, "output_length": 4}`+"\n", i*gapMs, promptTokens)
	}
	file := harness.WriteFile(t, "workload.jsonl", rows.String())
	harness.Run(t, harness.Command(harness.Build(t, "examples/load"), nil, "-url", "http://"+addr, "-workload", file))
}

func TestPrometheusAnswersP99TTFTUnderVLLMsName(t *testing.T) {
	addr := startExampleEngine(t, nil)
	prometheus := harness.StartPrometheus(t, addr)
	// The simulated model needs 40 µs a token, and 15 ms a step.
	const requests, promptTokens, leastTTFT = 20, 3000, 0.135
	sendLoad(t, addr, requests, 200, promptTokens)

	const labels = `{model_name="simulated-8b",engine="0"}`
	prometheus.Value(t, fmt.Sprintf(`sum(vllm:request_success_total%s) == %d`, labels, requests))
	if got := prometheus.Value(t, "vllm:prompt_tokens_total"+labels); got != requests*promptTokens {
		t.Errorf("prompt tokens = %v, want %d", got, requests*promptTokens)
	}
	p99 := prometheus.Value(t, "histogram_quantile(0.99, vllm:time_to_first_token_seconds_bucket"+labels+")")
	sum := prometheus.Value(t, "vllm:time_to_first_token_seconds_sum"+labels)
	if p99 < leastTTFT || p99 > sum {
		t.Errorf("p99 TTFT = %v s, want from one prefill, %v s, to the sum of all, %v s", p99, leastTTFT, sum)
	}
}

func TestExemplarOpensAWholeTraceAtOnePercentSampling(t *testing.T) {
	jaeger := harness.StartJaeger(t)
	addr := startExampleEngine(t, append(jaeger.Env(),
		"OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.01", "OTEL_BSP_SCHEDULE_DELAY=200"))
	prometheus := harness.StartPrometheus(t, addr)
	const requests = 2000 // the chance that none is sampled is 2e-9
	sendLoad(t, addr, requests, 2, 10)
	prometheus.Value(t, fmt.Sprintf("vllm:time_to_first_token_seconds_count == %d", requests))

	for histogram, attribute := range map[string]string{
		"vllm:time_to_first_token_seconds": "gen_ai.latency.time_to_first_token",
		"vllm:inter_token_latency_seconds": "otelllm.worst_gap.duration",
		"vllm:e2e_request_latency_seconds": "gen_ai.latency.e2e",
	} {
		for _, exemplar := range prometheus.Exemplars(t, histogram+"_bucket") {
			var trace harness.Trace
			harness.Eventually(t, "the request's span, which is exported last, is in Jaeger", func() error {
				if trace = jaeger.Trace(t, exemplar.Labels["trace_id"]); len(trace.Named("llm_request")) == 0 {
					return fmt.Errorf("it has only %+v", trace.Spans)
				}
				return nil
			})
			got, _ := wholeRequest(t, trace).Tags.Get(attribute).(float64)
			if math.Abs(got-exemplar.Value) > 1e-6 {
				t.Errorf("an exemplar of %s is %v, but its trace has %s = %v", histogram, exemplar.Value, attribute, got)
			}
		}
	}
	if sampled := len(jaeger.Search(t, "example-engine", "llm_request", 1)); sampled > requests/20 {
		t.Errorf("Jaeger has %d of %d requests, want about 1%%", sampled, requests)
	}
}

func TestMinimalExampleGivesMetricsAndATrace(t *testing.T) {
	jaeger, addr := harness.StartJaeger(t), harness.FreeAddr(t)
	url := "http://" + addr
	server := harness.Start(t, harness.Command(harness.Build(t, "examples/minimal"), append(jaeger.Env(), "LISTEN="+addr)), url+"/metrics")
	if _, err := harness.Get(url + "/generate?prompt=one+two+three"); err != nil {
		t.Fatal(err)
	}
	const want = `vllm:generation_tokens_total{engine="0",model_name="word-lengths"} 3`
	if metrics, err := harness.Get(url + "/metrics"); !strings.Contains(string(metrics), want) {
		t.Errorf("the metrics lack %s (error: %v)", want, err)
	}
	if err := server.Stop(); err != nil {
		t.Errorf("the server exited with %v", err)
	}
	if trace := jaeger.Search(t, "minimal", "llm_request", 1)[0]; len(trace.Named("decode")) != 1 {
		t.Errorf("the trace has no decode span: %+v", trace)
	}
}
