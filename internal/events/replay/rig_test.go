package replay

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

// Series that many tests look at.
const (
	badLines  = "otelllm_sdk_dropped_total{reason=bad_event}"
	lateLines = "otelllm_sdk_dropped_total{reason=late_event}"
	stops     = "otelllm_requests_total{outcome=stop}"
	aborts    = "otelllm_requests_total{outcome=abort}"
	abandoned = "otelllm_requests_total{outcome=abandoned}"
	tokens    = "vllm:generation_tokens_total"
	running   = "vllm:num_requests_running"
	stalled   = "otelllm_stalled_seconds"
	ttftCount = "vllm:time_to_first_token_seconds_count"
	ttftSum   = "vllm:time_to_first_token_seconds_sum"
	e2eCount  = "vllm:e2e_request_latency_seconds_count"
	e2eSum    = "vllm:e2e_request_latency_seconds_sum"
	queueSum  = "vllm:request_queue_time_seconds_sum"
)

// A result is all that a replay gave.
type result struct {
	rig.Samples
	requests map[string]*spans.Request
	steps    []*spans.Step
	warnings string
}

func (r *result) Request(rec *spans.Request) { r.requests[rec.ID] = rec.Clone() }
func (r *result) Step(rec *spans.Step)       { r.steps = append(r.steps, rec.Clone()) }

// replayLines replays lines, after some ticks that keep a few bad ones from being
// too large a share. It names the first of the given lines "f:101".
func replayLines(t *testing.T, lines ...string) *result {
	t.Helper()
	dir := t.TempDir()
	padding := `{"type":"engine","model":"m","engine":"padding","stream_id":99}` + "\n" +
		strings.Repeat(`{"type":"tick","t":1,"stream_id":99}`+"\n", 99)
	if err := os.WriteFile(filepath.Join(dir, "f"), []byte(padding+strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	r := &result{requests: map[string]*spans.Request{}}
	tel := startTelemetry(t, setup.WithSinks(r), setup.WithSpanExporter(tracetest.NewNoopExporter()))
	if _, err := File(t.Context(), tel, filepath.Join(dir, "f"), func(err error) {
		r.warnings += strings.TrimPrefix(err.Error(), dir+string(filepath.Separator)) + "\n"
	}); err != nil {
		t.Fatal(err)
	}
	r.Samples = rig.Read(t, tel)
	if misuse := r.Matching("otelllm_sdk_misuse_total"); len(misuse) > 0 {
		t.Errorf("got %v", misuse)
	}
	return r
}

// A scenario is some lines, the series that they give, and a part of the warnings.
type scenario struct {
	name    string
	lines   []string
	want    rig.Samples
	warning string
}

func runScenarios(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			got := replayLines(t, s.lines...)
			got.Want(t, s.want)
			if !strings.Contains(got.warnings, s.warning) || s.warning == "" && got.warnings != "" {
				t.Errorf("got warnings %q, want %q", got.warnings, s.warning)
			}
		})
	}
}
