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
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// A vllmRig is a real `vllm serve` with the plugin, and the ingest that it feeds.
// $VLLM names the installation under .tools/, and $MODEL a real model to run.
type vllmRig struct {
	url, socket string

	ingest     *harness.Process
	ingestCmd  *exec.Cmd
	metricsURL string
	recording  string
}

func startVLLM(t *testing.T, flags ...string) *vllmRig {
	addr := harness.FreeAddr(t)
	rig := &vllmRig{url: "http://" + addr, socket: filepath.Join(t.TempDir(), "s")}
	rig.startIngest(t)
	bin := harness.Path(".tools", cmp.Or(os.Getenv("VLLM"), "vllm"), "bin")
	env := []string{"OTELLLM_SOCKET=" + rig.socket, "PATH=" + bin + ":" + os.Getenv("PATH")}
	_, port, _ := strings.Cut(addr, ":")
	// The cache is small, so that requests are preempted.
	flags = append([]string{port, "--block-size=16", "--num-gpu-blocks-override=40",
		"--max-num-batched-tokens=96", "--max-num-seqs=16"}, flags...)
	server := harness.Start(t, harness.Command(harness.Path("python/rig/serve.sh"), env, flags...), "")
	// One wait for each stage, since on a busy machine each takes minutes.
	for _, stage := range []string{"Resolved architecture", "otelllm: sending events", "Application startup complete"} {
		harness.Eventually(t, "vLLM logs "+stage, func() error {
			if !strings.Contains(server.Log(), stage) {
				return errors.New("not yet")
			}
			return nil
		})
	}
	return rig
}

func (r *vllmRig) startIngest(t *testing.T) {
	addr := harness.FreeAddr(t)
	r.metricsURL, r.recording = "http://"+addr+"/metrics", filepath.Join(t.TempDir(), "events.jsonl")
	r.ingestCmd = harness.Command(harness.Build(t, "cmd/otelllm"), nil,
		"ingest", "--socket", r.socket, "--metrics-addr", addr, "--events-out", r.recording)
	r.ingest = harness.Start(t, r.ingestCmd, r.metricsURL)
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

// settle waits for the load to end, and returns both scrapes. It takes a declared
// difference out of vLLM's: with async scheduling, it counts the preemption of a
// request that the step under way then finishes.
func (r *vllmRig) settle(t *testing.T) (ours, theirs vllmSeries) {
	t.Helper()
	var recording []byte
	harness.Eventually(t, "the recording shows an idle engine", func() (err error) {
		recording, err = os.ReadFile(r.recording)
		if err == nil && !endsWithTick.Match(recording[max(0, len(recording)-100):]) {
			err = errors.New("its last line is no tick")
		}
		return err
	})
	ours, theirs = r.await(t, 0, 0)
	engines, finished := map[int]string{}, map[string]bool{}
	for line := range bytes.Lines(recording) {
		var event struct {
			Stream    int `json:"stream_id"`
			Engine    string
			Preempted []string
			Requests  []struct{ ID, Finish string }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			t.Fatal(err)
		}
		engines[event.Stream] = cmp.Or(engines[event.Stream], event.Engine)
		for _, id := range event.Preempted {
			if finished[id] {
				t.Logf("%s was preempted as it finished", id)
				labels := fmt.Sprintf(`{engine=%q,model_name="tiny-llama"}`, engines[event.Stream])
				theirs["vllm:num_preemptions_total"+labels]--
				theirs["vllm:request_num_preemptions_sum"+labels]--
			}
		}
		for _, row := range event.Requests {
			finished[row.ID] = finished[row.ID] || row.Finish != ""
		}
	}
	return ours, theirs
}

var endsWithTick = regexp.MustCompile(`"type":"tick".*\n$`)

// The series that must equal vLLM's, to the last bucket.
var exactSeries = []string{
	"vllm:request_success_total", "vllm:num_preemptions_total",
	"vllm:prompt_tokens_total", "vllm:generation_tokens_total",
	"vllm:prefix_cache_queries_total", "vllm:prefix_cache_hits_total",
	"vllm:spec_decode_num_draft", "vllm:spec_decode_num_accepted",
	"vllm:request_prompt_tokens_", "vllm:request_generation_tokens_", "vllm:request_params_",
	"vllm:request_max_num_generation_tokens_", "vllm:request_num_preemptions_sum",
	"vllm:time_to_first_token_seconds_count", "vllm:inter_token_latency_seconds_count",
	"vllm:e2e_request_latency_seconds_count", "vllm:iteration_tokens_total_count",
}

// compareSeries checks each of vLLM's exactSeries but the excused, and its sums of phases.
func compareSeries(t *testing.T, ours, theirs vllmSeries, excused ...string) {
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
	for _, phase := range []string{"queue", "prefill", "decode"} {
		name := "vllm:request_" + phase + "_time_seconds_sum"
		got, want := ours.sum(name), theirs.sum(name)
		t.Logf("%s: %.4f, and vLLM's %.4f (%+.3f%%)", name, got, want, (got/want-1)*100)
		if want == 0 || math.Abs(got/want-1) > 0.01 {
			t.Errorf("%s is not within 1%% of vLLM's", name)
		}
	}
	t.Logf("%d series compared; %v preemptions", compared, theirs.sum("vllm:num_preemptions_total"))
}

func TestVLLMMetricsEqualItsOwn(t *testing.T) {
	rig := startVLLM(t)
	rig.load(t, 1, 0)
	ours, theirs := rig.settle(t)
	compareSeries(t, ours, theirs)
	if theirs.sum("vllm:num_preemptions_total") == 0 {
		t.Error("the load caused no preemption")
	}

	const cancels = 12
	rig.load(t, 2, cancels)
	ours, theirs = rig.settle(t)
	// The declared differences. The scheduler hears of an abort late, so it has
	// put out a few more tokens than the frontend, which drops them, has counted.
	atMostMore := map[string]float64{
		"vllm:generation_tokens_total":           cancels * 8,
		"vllm:inter_token_latency_seconds_count": cancels * 8,
		"vllm:iteration_tokens_total_count":      cancels * 8,
		"vllm:num_preemptions_total":             cancels * 2,
	}
	aborts := `vllm:request_success_total{engine="0",finished_reason="abort"`
	compareSeries(t, ours, theirs, append(slices.Collect(maps.Keys(atMostMore)), aborts)...)
	for name, limit := range atMostMore {
		more := ours.sum(name) - theirs.sum(name)
		t.Logf("%s: %v more than vLLM's %v", name, more, theirs.sum(name))
		if more < 0 || more > limit {
			t.Errorf("%s differs by more than %d aborts explain", name, cancels)
		}
	}
	if got := ours.sum(aborts); got != cancels {
		t.Errorf("got %v aborts, want %d", got, cancels)
	}
	if n := ours.sum("otelllm_sdk_misuse_total") + ours.sum("otelllm_sdk_dropped_total"); n > 0 {
		t.Errorf("%v events were dropped or made no sense", n)
	}

	if err := rig.ingest.Stop(); err != nil {
		t.Fatal(err)
	}
	out := filepath.Join(t.TempDir(), "metrics.txt")
	harness.Run(t, harness.Command(harness.Build(t, "cmd/otelllm"), nil, "replay", rig.recording, "--metrics-out", out))
	text, err := os.ReadFile(out)
	if err != nil {
		t.Fatal(err)
	}
	compareSeries(t, parseVLLM(t, text), ours)
}

func TestVLLMWithSpeculation(t *testing.T) {
	rig := startVLLM(t, `--speculative-config={"method":"ngram","num_speculative_tokens":3,"prompt_lookup_max":2}`)
	rig.load(t, 3, 0)
	ours, theirs := rig.settle(t)
	compareSeries(t, ours, theirs)
	if theirs.sum("vllm:spec_decode_num_accepted_tokens_total") == 0 {
		t.Error("no draft was accepted")
	}
}

func TestVLLMWithDataParallelRanks(t *testing.T) {
	_, rpcPort, _ := strings.Cut(harness.FreeAddr(t), ":")
	rig := startVLLM(t, "--data-parallel-size=2", "--data-parallel-rpc-port="+rpcPort,
		"--distributed-executor-backend=uni", "--api-server-count=1")
	rig.load(t, 4, 0)
	ours, theirs := rig.settle(t)
	// The sequences of one request can go to different ranks, and a rank sees only its own.
	compareSeries(t, ours, theirs, "vllm:request_params_n", "vllm:request_max_num_generation_tokens")
	for rank := range 2 {
		if ours.sum(fmt.Sprintf(`vllm:generation_tokens_total{engine="%d"`, rank)) == 0 {
			t.Errorf("rank %d has no tokens", rank)
		}
	}
}

func TestVLLMOutlivesIngest(t *testing.T) {
	// Three long requests run, and two wait, while ingest is killed and comes back.
	const requests, tokens = 5, 450
	rig := startVLLM(t, "--max-num-seqs=3", "--num-gpu-blocks-override=200")
	var clients sync.WaitGroup
	defer clients.Wait()
	for range requests {
		clients.Go(func() {
			if got := rig.complete(t, completion{Prompt: "hello", MaxTokens: tokens, N: 1, IgnoreEOS: true}, 0); got != tokens {
				t.Errorf("a client got %d tokens, want %d", got, tokens)
			}
		})
	}
	before, _ := rig.await(t, 3, 2)
	if err := rig.ingestCmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = rig.ingest.Stop() // to wait for its exit
	rig.startIngest(t)
	rig.await(t, 3, 2)

	clients.Wait()
	after, theirs := rig.await(t, 0, 0)
	if got := after.sum("vllm:request_success_total"); got != requests {
		t.Errorf("%v requests finished after the restart, want %d", got, requests)
	}
	for _, name := range []string{"vllm:generation_tokens_total", "vllm:prompt_tokens_total", "vllm:time_to_first_token_seconds_count"} {
		if got, want := before.sum(name)+after.sum(name), theirs.sum(name); got > want {
			t.Errorf("%s adds up to %v over both runs of ingest, more than vLLM's %v", name, got, want)
		}
	}
	if after.sum("otelllm_sdk_dropped_total") == 0 {
		t.Error("the loss was not reported")
	}
}
