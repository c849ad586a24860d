package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/sources"
	"github.com/otelllm/otelllm-go/internal/testkit/golden"
)

var tuningWorkload = flag.String("workload", "", "a `file` in Azure's format for BenchmarkAdvise (default: 500 made-up requests)")

func plantedTraces(t *testing.T, name string, flags ...string) string {
	t.Helper()
	path, _ := tracesOf(t, "../../testdata/causes/"+name+"-a.events.jsonl.gz", flags...)
	return path
}

// madeUpWorkload writes Poisson arrivals, five a second, in Azure's format.
func madeUpWorkload(t testing.TB, requests, longestReply int) string {
	t.Helper()
	random, at := rand.New(rand.NewPCG(1, 2)), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	rows := []byte("TIMESTAMP,ContextTokens,GeneratedTokens\n")
	for range requests {
		at = at.Add(time.Duration(random.ExpFloat64() * float64(time.Second) / 5))
		rows = fmt.Appendf(rows, "%s,%d,%d\n", at.Format("2006-01-02 15:04:05.000"), int(math.Exp2(6+6*random.Float64())), 2+random.IntN(longestReply))
	}
	path := filepath.Join(t.TempDir(), "workload.csv")
	if err := os.WriteFile(path, rows, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

// simulated runs a workload through the example engine's scheduler, which shares
// no code with whatif's, and returns the trace file.
func simulated(t testing.TB, workload string, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "traces.jsonl")
	args := append([]string{"run", "../../examples/simulate", "-workload", workload, "-traces-out", path}, flags...)
	if output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return path
}

type estimate struct{ Value, Low, High float64 }

type predicted struct {
	FirstToken struct{ Mean, P99 *estimate } `json:"ttft_s"`
	Gap        struct{ Mean, P99 *estimate } `json:"itl_s"`
	EndToEnd   struct{ Mean, P99 *estimate } `json:"e2e_s"`
	Replicas   int
	Routing    string
}

func decodeOutput[T any](t *testing.T, args ...string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(outputOf(t, append(args, "--json")...)), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// dealt writes every other request of a workload, from the first or the second.
func dealt(t *testing.T, workload string, hand int) string {
	t.Helper()
	data, err := os.ReadFile(workload)
	if err != nil {
		t.Fatal(err)
	}
	var rows string
	for i, row := range strings.SplitAfter(string(data), "\n") {
		if i == 0 || i%2 == hand {
			rows += row
		}
	}
	path := filepath.Join(t.TempDir(), "workload.csv")
	if err := os.WriteFile(path, []byte(rows), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestWhatifPredictsTheExampleEngine(t *testing.T) {
	workload := madeUpWorkload(t, 120, 80)
	one, two := []string{simulated(t, workload)}, []string{simulated(t, dealt(t, workload, 0)), simulated(t, dealt(t, workload, 1))}
	for set, c := range map[string]struct{ recorded, truth []string }{
		"max_num_batched_tokens=300": {one, []string{simulated(t, workload, "-batch-tokens=300")}},
		"num_blocks=400":             {one, []string{simulated(t, workload, "-cache-tokens=6400")}},
		"load=2":                     {one, []string{simulated(t, workload, "-speed=2")}},
		"replicas=2":                 {one, two},
	} {
		runs, err := analysis.Read(t.Context(), sources.Files(c.truth), analysis.Options{})
		if err != nil {
			t.Fatal(err)
		}
		truth, err := whatif.New(t.Context(), runs, whatif.Options{})
		if err != nil {
			t.Fatal(err)
		}
		got := decodeOutput[predicted](t, append([]string{"whatif", "--set", set}, c.recorded...)...)
		for figure, e := range []*estimate{got.FirstToken.Mean, got.FirstToken.P99, got.Gap.Mean, got.Gap.P99, got.EndToEnd.Mean, got.EndToEnd.P99} {
			if want := truth.Measured[figure]; e == nil || math.Abs(e.Value/want-1) > 0.15 || want < e.Low || want > e.High {
				t.Errorf("with %s, figure %d is %v, but was predicted as %+v", set, figure, want, e)
			}
		}
		if got.Replicas != len(runs) || (got.Routing == "round_robin") != (len(runs) > 1) {
			t.Errorf("with %s there are %d replicas, routed %s", set, got.Replicas, got.Routing)
		}
	}
}

func TestAdviseCountsReplicas(t *testing.T) {
	type advised struct {
		Changes []struct{ Setting string }
		Needed  int `json:"replicas_needed"`
	}
	// Two recordings of one model that began together are a fleet.
	quiet := plantedTraces(t, "quiet-vllm")
	fleet := []string{"advise", quiet, plantedTraces(t, "pause-vllm")}
	if got := decodeOutput[advised](t, append(fleet, "--slo-ttft=5s")...); got.Needed != 1 || len(got.Changes) > 0 {
		t.Errorf("for a loose SLO, got %+v", got)
	}
	// Only fewer requests at once shorten the gaps so far.
	if got := decodeOutput[advised](t, "advise", quiet, "--slo-tpot=13ms", "--slo-ttft=100ms"); got.Needed < 2 {
		t.Errorf("for a tight SLO, got %+v", got)
	}
}

func TestAdviseNamesWhatNoSettingCures(t *testing.T) {
	got := strings.Join(strings.Fields(outputOf(t, "advise", plantedTraces(t, "frontend-vllm"), "--slo-ttft=200ms")), " ")
	if !strings.Contains(got, "The SLO is missed") || !strings.Contains(got, "lose most to the frontend") {
		t.Errorf("got %s", got)
	}
}

func TestWhatifAndAdviseOutput(t *testing.T) {
	for name, args := range map[string][]string{
		"whatif.txt":          {"whatif", "slots-vllm", "--set", "max_num_seqs=16", "--set", "load=1.2"},
		"whatif-declines.txt": {"whatif", "long_prompt-round_robin-1024"},
		"advise.txt":          {"advise", "long_prompt-vllm-16384", "--slo-itl", "100ms"},
	} {
		golden.Check(t, "testdata/tuning/"+name, outputOf(t, append([]string{args[0], plantedTraces(t, args[1])}, args[2:]...)...))
	}
}

func TestWhatifShowsTheCacheBySize(t *testing.T) {
	traces, _ := tracesOf(t, "../../testdata/cache/flushed.events.jsonl.gz")
	golden.Check(t, "testdata/tuning/whatif-cache.txt", outputOf(t, "whatif", traces, "--set", "replicas=2"))
}

func TestWhatifSaysNo(t *testing.T) {
	traces := plantedTraces(t, "adapter-vllm")
	stdout, stderr, err := tryOnTraces(t, "whatif", traces, "--json")
	const nothing = `{"ttft_s":{"mean":null,"p99":null},"itl_s":{"mean":null,"p99":null},"e2e_s":{"mean":null,"p99":null},"cache_hit_rate":null,"replicas":1,"routing":"recorded","declined":"the requests use`
	if err != nil || !strings.HasPrefix(stdout, nothing) || !strings.HasPrefix(stderr, "No prediction: ") {
		t.Errorf("got %q, %q and %v; want nulls and a reason", stdout, stderr, err)
	}
	if got := outputOf(t, "advise", traces); !strings.Contains(got, "No advice: ") {
		t.Errorf("got the advice %s", got)
	}

	other := plantedTraces(t, "slots-vllm", "--sample-steps", "0")
	for want, args := range map[string][]string{
		"unknown setting":                  {"whatif", traces, "--set", "slots=1"},
		"as --set max_num_seqs=VALUE":      {"whatif", traces, "--max-num-seqs", "4"},
		"see otelllm whatif --help":        {"whatif", traces, "--slots", "4"},
		"could never run":                  {"whatif", traces, "--set", "num_blocks=3"},
		"cannot be negative":               {"advise", traces, "--slo-ttft", "-1s"},
		"--tenant does not apply":          {"whatif", traces, "--tenant", "a"},
		"pick one of these with --run":     {"advise", traces, other},
		"no scheduler steps":               {"advise", traces, other, "--run", other},
		"sampled; record every request":    {"whatif", plantedTraces(t, "slots-vllm", "--sample", "0.5", "--sample-steps", "1")},
		"does not give the engine's limit": {"whatif", released + "v1.traces.jsonl"},
	} {
		if _, _, err := tryOnTraces(t, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got the error %v, want %q in it", args, err, want)
		}
	}
}

func TestAdviseCuresThePlantedCause(t *testing.T) {
	for _, c := range []struct{ recording, slo, want string }{
		{"slots-vllm", "--slo-ttft=200ms", "  --max-num-seqs "},
		{"kv_wait-vllm", "--slo-ttft=1s", " times the KV cache "},
		{"quiet-vllm", "--slo-ttft=1s", "Change nothing: 99%"},
		{"quiet-vllm", "--slo-ttft=0", "Change nothing: no setting helps"},
		// This engine prefills first, so only serving fewer at once would shorten its gaps.
		{"long_prompt-prefill_first-4096", "--slo-itl=100ms", "The SLO is missed, and no setting"},
	} {
		if got := outputOf(t, "advise", plantedTraces(t, c.recording), c.slo); !strings.Contains(got, c.want) {
			t.Errorf("%s with %s: want %q in\n%s", c.recording, c.slo, c.want, got)
		}
	}
}

// The recording is of a made-up CPU, on which a long prompt stalls four chats. Serving
// one request at a time would shorten the gaps too, but make the others wait.
func TestAdviseChangesOneSettingAndDoesLeastHarm(t *testing.T) {
	traces, _ := tracesOf(t, "testdata/tuning/cpu.events.jsonl.gz")
	got := outputOf(t, "advise", traces, "--slo-itl=700ms", "--slo-ttft=5.2s")
	if !strings.Contains(got, "meet the SLO, change:\n  --max-num-batched-tokens 64 ") || strings.Contains(got, "--max-num-seqs") {
		t.Errorf("want only a budget of 64 tokens in\n%s", got)
	}
}

func BenchmarkWhatif(b *testing.B) {
	benchmarkCommand(b, "whatif", simulated(b, madeUpWorkload(b, 500, 400), "-cache-tokens=65536"), "--set", "load=1.25")
}

func BenchmarkAdvise(b *testing.B) {
	workload := *tuningWorkload
	if workload == "" {
		workload = madeUpWorkload(b, 500, 400)
	}
	benchmarkCommand(b, "advise", simulated(b, workload, "-cache-tokens=65536"), "--slo-ttft", "1s", "--slo-itl", "100ms")
}

// benchmarkCommand times a command, its reading of the trace included.
func benchmarkCommand(b *testing.B, args ...string) {
	for b.Loop() {
		root := newRootCommand()
		root.SetArgs(args)
		root.SetOut(io.Discard)
		root.SetErr(io.Discard)
		if err := root.ExecuteContext(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/1e6, "peak-MB")
}
