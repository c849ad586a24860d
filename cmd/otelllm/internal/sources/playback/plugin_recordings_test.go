package playback_test

import (
	"bytes"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources/playback"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm/setup"
)

// uncompared begins the names of vLLM 0.36's series that we do not serve, or that
// the manual declares to differ.
var uncompared = []string{
	"vllm:engine_sleep_state", "vllm:prompt_tokens_cached_by_source", "vllm:request_render_", "vllm:spec_decode_num_verified",
	"vllm:cache_config_info", "vllm:lora_requests_info", "vllm:iteration_tokens_total",
}

// These recordings are of the plugin in a whole vLLM 0.36.0, with its frontend,
// scheduler and worker. The e2e tests of the same names make them, with -artifacts.
func TestPluginRecordingsGiveVLLMsOwnNumbersAtAnySampling(t *testing.T) {
	// Each has our values where vLLM's are declared to differ. The rest of such a histogram is not compared.
	for name, differ := range map[string]rig.Samples{
		"waits": nil,
		// vLLM counts three preemptions of requests that had ended.
		"speculation": {"vllm:num_preemptions_total": 99, "vllm:request_num_preemptions_sum": 99},
		// Of four requests, one failed in the queue, and vLLM observes what it never did.
		"endings": {
			"vllm:time_to_first_token_seconds_count": 3, "vllm:request_queue_time_seconds_count": 3,
			"vllm:request_prefill_time_seconds_count": 3, "vllm:request_decode_time_seconds_count": 3,
			"vllm:request_inference_time_seconds_count": 3, "vllm:request_time_per_output_token_seconds_count": 3,
			"vllm:request_prefill_kv_computed_tokens_count": 3,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := "../../../../../testdata/recordings/plugin/" + name
			vllm, skipped, declared := rig.Parse(t, gunzip(t, path+".metrics.txt.gz")), slices.Clone(uncompared), rig.Samples{}
			for series, value := range differ {
				declared[series+tinyLlama] = value
				skipped = append(skipped, series[:strings.LastIndex(series, "_")])
			}
			for _, ratio := range []float64{1, 0} {
				got := replayMetrics(t, path+".events.jsonl.gz", ratio)
				got.Want(t, declared)
				expectNear(t, got, vllm, skipped)
				for series, n := range got.Matching("otelllm_sdk_") {
					if n > 0 && (strings.Contains(series, "misuse") || strings.Contains(series, "dropped")) {
						t.Errorf("at sampling %v, %s is %v", ratio, series, n)
					}
				}
			}
		})
	}
}

// expectNear wants vLLM's counts exactly. The plugin reads the clock a few
// statements from where vLLM does, so a time may be a little off, or in the next bucket.
func expectNear(t *testing.T, got, vllm rig.Samples, skipped []string) {
	t.Helper()
	compared := 0
	for series, want := range vllm.Matching("vllm:") {
		begins := func(prefix string) bool { return strings.HasPrefix(series, prefix) }
		if slices.ContainsFunc(skipped, begins) || strings.Contains(series, "_created") || strings.Contains(series, "_seconds_bucket") {
			continue
		}
		var tolerance float64
		if strings.Contains(series, "_seconds_sum") {
			tolerance = 0.005 * want
		}
		if compared++; math.Abs(got[series]-want) > tolerance {
			t.Errorf("%s is %v, and vLLM's %v", series, got[series], want)
		}
	}
	if compared < 80 {
		t.Errorf("only %d series were compared", compared)
	}
}

func replayMetrics(t *testing.T, events string, sampleRatio float64) rig.Samples {
	t.Helper()
	var metrics bytes.Buffer
	command := playback.Command{
		Events: events, MetricsOut: "-", Stdout: &metrics, Stderr: io.Discard,
		Options: []setup.Option{setup.WithSampleRatio(sampleRatio), setup.WithSpanExporter(tracetest.NewNoopExporter())},
	}
	if err := command.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	return rig.Parse(t, &metrics)
}
