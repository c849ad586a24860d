//go:build vllm

package e2e_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

func TestVLLMMetricsEqualItsOwn(t *testing.T) {
	rig := runVLLM(t, nil)
	rig.load(t, 1, 0)
	ours, theirs := rig.settle(t)
	compareSeries(t, ours, theirs)
	if theirs.sum("vllm:num_preemptions_total") == 0 {
		t.Error("the load caused no preemption")
	}

	const cancels = 12
	rig.load(t, 2, cancels)
	ours, theirs = rig.settle(t)
	// A declared difference: vLLM misses a preemption that an abort follows.
	atMostMore := map[string]float64{"vllm:num_preemptions_total": cancels * 2}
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
	expectNoLoss(t, ours)

	_ = rig.server.Stop() // its status is vLLM's
	out := filepath.Join(t.TempDir(), "metrics.txt")
	harness.Run(t, otelllmCommand(t, "replay", rig.recording, "--metrics-out", out))
	text, err := os.ReadFile(out)
	if err != nil {
		t.Fatal(err)
	}
	compareSeries(t, parseVLLM(t, text), ours)
}

func TestVLLMWithSpeculation(t *testing.T) {
	rig := runVLLM(t, nil, `--speculative-config={"method":"ngram","num_speculative_tokens":3,"prompt_lookup_max":2}`)
	rig.load(t, 3, 0)
	ours, theirs := rig.settle(t)
	compareSeries(t, ours, theirs)
	if theirs.sum("vllm:spec_decode_num_accepted_tokens_total") == 0 {
		t.Error("no draft was accepted")
	}
}

func TestVLLMWithDataParallelRanks(t *testing.T) {
	_, rpcPort, _ := strings.Cut(harness.FreeAddr(t), ":")
	rig := runVLLM(t, nil, "--data-parallel-size=2", "--data-parallel-rpc-port="+rpcPort,
		"--distributed-executor-backend=uni", "--api-server-count=1")
	rig.load(t, 4, 0)
	ours, theirs := rig.settle(t)
	// The sequences of one request can go to different ranks, and a rank counts only its own.
	compareSeries(t, ours, theirs, "vllm:request_params_n", "vllm:request_max_num_generation_tokens")
	for rank := range 2 {
		if ours.sum(fmt.Sprintf(`vllm:generation_tokens_total{engine="%d"`, rank)) == 0 {
			t.Errorf("rank %d has no tokens", rank)
		}
	}
}

func TestVLLMOnTwoNodesCountsEachRequestOnce(t *testing.T) {
	_, rpcPort, _ := strings.Cut(harness.FreeAddr(t), ":")
	flags := []string{"--data-parallel-size=2", "--data-parallel-size-local=1", "--data-parallel-address=127.0.0.1",
		"--data-parallel-rpc-port=" + rpcPort, "--distributed-executor-backend=uni"}
	other := new(vllmRig)
	args := other.serveArgs(t, append(flags, "--headless", "--data-parallel-start-rank=1"))
	harness.Start(t, otelllmCommand(t, slices.Concat([]string{"run"}, other.ingestFlags(t), []string{"--"}, args)...), "")
	head := runVLLM(t, nil, append(flags, "--api-server-count=1")...)
	head.load(t, 5, 0)
	harness.Eventually(t, "each node has counted its own rank's requests, and no others", func() error {
		theirs := scrapeVLLM(t, head.url+"/metrics")
		for rank, node := range []*vllmRig{head, other} {
			got := scrapeVLLM(t, node.metricsURL).sum("otelllm_requests_total")
			if want := theirs.sum(fmt.Sprintf(`vllm:request_success_total{engine="%d"`, rank)); got != want || want == 0 {
				return fmt.Errorf("node %d has %v, and vLLM says %v", rank, got, want)
			}
		}
		return nil
	})
	if !strings.Contains(head.server.Log(), "as on another node") {
		t.Error("the head does not say what it cannot see")
	}
}

func TestVLLMOutlivesIngest(t *testing.T) {
	// Three long requests run, and two wait, while ingest is killed and comes back.
	const requests, tokens = 5, 1500
	rig, socket := new(vllmRig), filepath.Join(t.TempDir(), "s")
	startIngest := func() (*exec.Cmd, *harness.Process) {
		cmd := otelllmCommand(t, append([]string{"ingest", "--socket", socket}, rig.ingestFlags(t)...)...)
		return cmd, harness.Start(t, cmd, rig.metricsURL)
	}
	ingestCmd, ingest := startIngest()
	args := rig.serveArgs(t, []string{"--max-num-seqs=3", "--num-gpu-blocks-override=400", "--max-model-len=2048"})
	rig.start(t, harness.Command(args[0], []string{"OTELLLM_SOCKET=" + socket, "PATH=" + vllmBin() + ":" + os.Getenv("PATH")}, args[1:]...))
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
	if err := ingestCmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = ingest.Stop() // to wait for its exit
	startIngest()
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
