//go:build vllm

package e2e_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// A vllmRig is a real `vllm serve` with the plugin, and the ingest that it feeds.
// $VLLM names the installation under .tools/, and $MODEL a real model to run.
type vllmRig struct {
	url, metricsURL   string
	recording, traces string

	server *harness.Process
	// sequences counts those that the clients have asked for, refused ones too.
	sequences atomic.Int64
}

func vllmBin() string { return harness.Path(".tools", cmp.Or(os.Getenv("VLLM"), "vllm"), "bin") }

// otelllmCommand returns a run of the command with vLLM on its PATH.
func otelllmCommand(t *testing.T, args ...string) *exec.Cmd {
	return harness.Command(harness.Build(t, "cmd/otelllm"), []string{"PATH=" + vllmBin() + ":" + os.Getenv("PATH")}, args...)
}

// runVLLM starts vLLM with the given flags, under `otelllm run` with runFlags.
func runVLLM(t *testing.T, runFlags []string, flags ...string) *vllmRig {
	r := new(vllmRig)
	args := slices.Concat([]string{"run", "--tenant-header=X-Tenant"}, r.ingestFlags(t), runFlags, []string{"--"}, r.serveArgs(t, flags))
	r.start(t, otelllmCommand(t, args...))
	return r
}

func (r *vllmRig) ingestFlags(t *testing.T) []string {
	addr, dir := harness.FreeAddr(t), t.ArtifactDir()
	r.metricsURL = "http://" + addr + "/metrics"
	_, port, _ := strings.Cut(addr, ":")
	r.recording, r.traces = filepath.Join(dir, port+".events.jsonl"), filepath.Join(dir, port+".traces.jsonl")
	return []string{"--metrics-addr", addr, "--events-out", r.recording, "--traces-out", r.traces}
}

func (r *vllmRig) serveArgs(t *testing.T, flags []string) []string {
	addr := harness.FreeAddr(t)
	r.url = "http://" + addr
	_, port, _ := strings.Cut(addr, ":")
	// The cache is small, so that requests are preempted.
	return append([]string{harness.Path("python/rig/serve.sh"), port, "--block-size=16", "--num-gpu-blocks-override=40",
		"--max-num-batched-tokens=96", "--max-num-seqs=16"}, flags...)
}

func (r *vllmRig) start(t *testing.T, cmd *exec.Cmd) {
	r.server = harness.Start(t, cmd, "")
	// One wait for each stage, since on a busy machine each takes minutes.
	for _, stage := range []string{"Resolved architecture", "otelllm: sending events", "Application startup complete"} {
		harness.Eventually(t, "vLLM logs "+stage, func() error {
			switch log := r.server.Log(); {
			case strings.Contains(log, stage):
				return nil
			case strings.Contains(log, "\nTraceback"), strings.Contains(log, ") Traceback"):
				t.Fatal("vLLM has failed")
			}
			return errors.New("not yet")
		})
	}
	t.Cleanup(func() {
		if strings.Contains(r.server.Log(), "is off, and serving goes on") {
			t.Error("a part of the plugin turned itself off")
		}
	})
}

// await waits until our gauges and vLLM's both read as given, and returns both scrapes.
func (r *vllmRig) await(t *testing.T, running, waiting float64) (ours, theirs vllmSeries) {
	t.Helper()
	harness.Eventually(t, "the gauges are right", func() error {
		for _, url := range []string{r.metricsURL, r.url + "/metrics"} {
			s := scrapeVLLM(t, url)
			if a, b := s.sum("vllm:num_requests_running"), s.sum("vllm:num_requests_waiting"); a != running || b != waiting {
				return fmt.Errorf("%s has %v running and %v waiting, want %v and %v", url, a, b, running, waiting)
			}
		}
		return nil
	})
	return scrapeVLLM(t, r.metricsURL), scrapeVLLM(t, r.url+"/metrics")
}

// settle waits for the load to end, and returns both scrapes. It takes two declared
// differences out of vLLM's: it counts the preemption of a request that has ended by
// the end of that step, and an iteration of no tokens for a step of only such requests.
func (r *vllmRig) settle(t *testing.T) (ours, theirs vllmSeries) {
	t.Helper()
	harness.Eventually(t, "ingest has seen every sequence end", func() error {
		if got := int64(scrapeVLLM(t, r.metricsURL).sum("otelllm_requests_total")); got != r.sequences.Load() {
			return fmt.Errorf("%d have ended, of %d", got, r.sequences.Load())
		}
		return nil
	})
	ours, theirs = r.await(t, 0, 0)
	r.keepTheirMetrics(t)
	for engine, late := range r.latePreemptions(t) {
		for _, name := range []string{"vllm:num_preemptions_total", "vllm:request_num_preemptions_sum"} {
			key := fmt.Sprintf(`%s{engine=%q,model_name="tiny-llama"}`, name, engine)
			if theirs[key] > ours[key] {
				theirs[key] = max(ours[key], theirs[key]-late)
			}
		}
	}
	for key, n := range theirs {
		if labels, ok := strings.CutPrefix(key, "vllm:iteration_tokens_total_bucket"); ok && strings.Contains(labels, `le="1",`) {
			theirs["vllm:iteration_tokens_total_count"+strings.Replace(labels, `le="1",`, "", 1)] -= max(0, n-ours[key])
		}
	}
	return ours, theirs
}

// keepTheirMetrics saves vLLM's own metrics beside the recording. With -artifacts,
// the two are a pair for testdata/recordings/plugin.
func (r *vllmRig) keepTheirMetrics(t *testing.T) {
	text, err := harness.Get(r.url + "/metrics")
	if err == nil {
		err = os.WriteFile(strings.Replace(r.recording, "events.jsonl", "metrics.txt", 1), text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// latePreemptions counts, by engine, the preemptions in steps that their requests did not outlive.
func (r *vllmRig) latePreemptions(t *testing.T) map[string]float64 {
	recording, err := os.ReadFile(r.recording)
	if err != nil {
		t.Fatal(err)
	}
	type event struct {
		Type, ID, Engine string
		Stream           int     `json:"stream_id"`
		End              float64 `json:"t_end"`
		T                float64
		Preempted        []string
		Requests         []struct{ ID, Finish string }
	}
	var steps []event
	engines, ended := map[int]string{}, map[string]float64{}
	end := func(id string, at float64) { ended[id] = min(at, cmp.Or(ended[id], at)) }
	for line := range bytes.Lines(recording[:bytes.LastIndexByte(recording, '\n')+1]) {
		var e event
		if err := json.Unmarshal(line, &e); err != nil {
			t.Fatal(err)
		}
		switch e.Type {
		case "engine":
			engines[e.Stream] = e.Engine
		case "finish", "abort":
			end(e.ID, e.T)
		case "step":
			steps = append(steps, e)
			for _, row := range e.Requests {
				if row.Finish != "" {
					end(row.ID, e.End)
				}
			}
		}
	}
	late := map[string]float64{}
	for _, step := range steps {
		for _, id := range step.Preempted {
			if ended[id] <= step.End {
				late[engines[step.Stream]]++
			}
		}
	}
	return late
}

// The series that must equal vLLM's, to the last bucket.
var exactSeries = []string{
	"vllm:request_success_total", "vllm:num_preemptions_total",
	"vllm:prompt_tokens_total", "vllm:generation_tokens_total",
	"vllm:prompt_tokens_by_source_total", "vllm:external_prefix_cache_",
	"vllm:prefix_cache_queries_total", "vllm:prefix_cache_hits_total",
	"vllm:spec_decode_num_draft", "vllm:spec_decode_num_accepted",
	"vllm:request_prompt_tokens_", "vllm:request_generation_tokens_", "vllm:request_params_",
	"vllm:request_max_num_generation_tokens_", "vllm:request_num_preemptions_sum",
	"vllm:time_to_first_token_seconds_count", "vllm:inter_token_latency_seconds_count",
	"vllm:e2e_request_latency_seconds_count", "vllm:iteration_tokens_total_count",
}

// compareSeries checks each of vLLM's exactSeries but the excused, and its sums of times.
func compareSeries(t *testing.T, ours, theirs vllmSeries, excused ...string) {
	t.Helper()
	compareCounts(t, ours, theirs, excused...)
	compareTimes(t, ours, theirs)
}

func compareCounts(t *testing.T, ours, theirs vllmSeries, excused ...string) {
	t.Helper()
	compared := 0
	for _, key := range slices.Sorted(maps.Keys(theirs)) {
		begins := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
		if !slices.ContainsFunc(exactSeries, begins) || slices.ContainsFunc(excused, begins) || strings.Contains(key, "_created") {
			continue
		}
		if compared++; ours[key] != theirs[key] {
			t.Errorf("%s is %v, and vLLM's %v", key, ours[key], theirs[key])
		}
	}
	if compared < 30 {
		t.Errorf("only %d series were compared", compared)
	}
	t.Logf("%d series compared; %v preemptions", compared, theirs.sum("vllm:num_preemptions_total"))
}

func compareTimes(t *testing.T, ours, theirs vllmSeries) {
	t.Helper()
	for name, tolerance := range map[string]float64{
		"vllm:request_queue_time_seconds_sum": 0.01, "vllm:request_prefill_time_seconds_sum": 0.01,
		"vllm:request_decode_time_seconds_sum": 0.01, "vllm:e2e_request_latency_seconds_sum": 0.01,
		"vllm:time_to_first_token_seconds_sum": 0.02,
	} {
		got, want := ours.sum(name), theirs.sum(name)
		t.Logf("%s: %.4f, and vLLM's %.4f (%+.3f%%)", name, got, want, (got/want-1)*100)
		// vLLM and the plugin read the clock a few statements apart, which shows in the shortest sums.
		if math.Abs(got-want) > tolerance*want+0.005 {
			t.Errorf("%s is not within %v%% of vLLM's", name, tolerance*100)
		}
	}
}

// adapter is any folder: the rig's worker reads none.
var adapter = harness.Path("python/rig/model")

// fakeConnector has the flags of the rig's KV connector.
var fakeConnector = []string{"--disable-hybrid-kv-cache-manager",
	`--kv-transfer-config={"kv_connector":"FakeConnector","kv_connector_module_path":"fakegpu.connector","kv_role":"kv_both"}`}

// expectNoLoss fails if any event was dropped or made no sense.
func expectNoLoss(t *testing.T, ours vllmSeries) {
	t.Helper()
	for key, n := range ours {
		if n > 0 && (strings.HasPrefix(key, "otelllm_sdk_misuse_total") || strings.HasPrefix(key, "otelllm_sdk_dropped_total")) {
			t.Errorf("%s is %v", key, n)
		}
	}
}
