package playback_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/internal/events/replay"
	"github.com/otelllm/otelllm-go/internal/testkit/rig"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/setup"
	"github.com/otelllm/otelllm-go/spans"
)

// The recordings are of vLLM 0.10.2's real scheduler, each with the metrics that
// vLLM itself gave at the end.
func eachRecording(t *testing.T, test func(t *testing.T, events string, vllm rig.Samples)) {
	paths, err := filepath.Glob("../../../../../testdata/recordings/*.events.jsonl.gz")
	if err != nil || len(paths) != 11 {
		t.Fatalf("found %d recordings, want 11: %v", len(paths), err)
	}
	for _, path := range paths {
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, path, rig.Parse(t, gunzip(t, strings.Replace(path, "events.jsonl", "metrics.txt", 1))))
		})
	}
}

func gunzip(t *testing.T, path string) io.Reader {
	packed, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

const tinyLlama = "{engine=0,model_name=tiny-llama}"

// declaredDifferences works out from the events the right values of the three
// series in which vLLM is wrong.
func declaredDifferences(t *testing.T, path string) (counts rig.Samples, loraSeries string) {
	var aborts, preemptions float64
	maxLoRAs, adapters, states := 0, map[string]string{}, map[string]string{}
	for decoder := json.NewDecoder(gunzip(t, path)); decoder.More(); {
		var e struct {
			Type, ID, LoRA string
			MaxLoRAs       int `json:"max_loras"`
			Preempted      []string
			Requests       []struct{ ID, Finish string }
		}
		if err := decoder.Decode(&e); err != nil {
			t.Fatal(err)
		}
		maxLoRAs += e.MaxLoRAs
		switch e.Type {
		case "arrive":
			adapters[e.ID] = e.LoRA
		case "queued":
			states[e.ID] = "waiting"
		case "abort":
			aborts++
			delete(adapters, e.ID)
		}
		for _, id := range e.Preempted {
			preemptions++
			states[id] = "waiting"
		}
		for _, row := range e.Requests {
			if states[row.ID] = "running"; row.Finish != "" {
				delete(adapters, row.ID)
			}
		}
	}
	inUse := func(state string) string {
		names := map[string]bool{}
		for id, adapter := range adapters {
			if adapter != "" && states[id] == state {
				names[adapter] = true
			}
		}
		return strings.Join(slices.Sorted(maps.Keys(names)), ",")
	}
	if maxLoRAs > 0 {
		loraSeries = fmt.Sprintf("vllm:lora_requests_info{max_lora=%d,running_lora_adapters=%s,waiting_lora_adapters=%s}", maxLoRAs, inUse("running"), inUse("waiting"))
	}
	return rig.Samples{
		"vllm:request_success_total{engine=0,finished_reason=abort,model_name=tiny-llama}": aborts,
		"vllm:num_preemptions_total" + tinyLlama:                                           preemptions,
	}, loraSeries
}

func TestRecordingsGiveVLLMsOwnNumbersAtAnySampling(t *testing.T) {
	eachRecording(t, func(t *testing.T, events string, want rig.Samples) {
		counts, loraSeries := declaredDifferences(t, events)
		maps.Copy(want, counts)
		maps.DeleteFunc(want, func(name string, _ float64) bool { return strings.HasPrefix(name, "vllm:lora_requests_info") })
		for _, ratio := range []float64{1, 0.01, 0} {
			got := replayMetrics(t, events, ratio)
			got.Want(t, want)
			if lora := strings.Join(slices.Collect(maps.Keys(got.Matching("vllm:lora_requests_info"))), " "); lora != loraSeries {
				t.Errorf("at sampling %v the adapters are %q, want %q", ratio, lora, loraSeries)
			}
			if faults := got.Matching("otelllm_sdk_misuse_total"); len(faults) > 0 {
				t.Errorf("at sampling %v there was misuse: %v", ratio, faults)
			}
		}
	})
}

// budgets checks each request's budget, and sums the queue parts of the finished.
type budgets struct {
	t     *testing.T
	queue time.Duration
}

func (*budgets) Step(*spans.Step) {}

func (b *budgets) Request(r *spans.Request) {
	if span := r.Ended.Sub(r.Arrived); r.Role != spans.Parent && r.Budget.Total() != span {
		b.t.Errorf("%s: the budget %v does not add up to %v", r.ID, r.Budget, span)
	}
	if r.Outcome.Success() {
		b.queue += r.Budget[spans.PartQueue]
	}
}

func TestRecordingsKeepTheInvariantAndTheirBudgets(t *testing.T) {
	eachRecording(t, func(t *testing.T, events string, vllm rig.Samples) {
		sum := &budgets{t: t}
		g := rig.New(t, setup.WithSinks(sum), setup.WithEngineOptions(otelllm.WithSLO(otelllm.SLO{TTFT: 100 * time.Millisecond})))
		// The rig's own engine has no spans to derive its zeros from.
		g.Decode(0, 1)
		if _, err := replay.File(t.Context(), g.Tel, events, func(err error) { t.Error(err) }); err != nil {
			t.Fatal(err)
		}
		g.CheckInvariant()
		if want := vllm["vllm:request_queue_time_seconds_sum"+tinyLlama]; math.Abs(sum.queue.Seconds()-want) > 1e-7 {
			t.Errorf("the queue parts add up to %v, and vLLM's queue times to %vs", sum.queue, want)
		}
	})
}
