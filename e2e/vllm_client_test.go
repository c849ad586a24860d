//go:build vllm

package e2e_test

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

// callersTrace is the trace id that python/rig/client.py sends.
const callersTrace = "0af7651916cd43dd8448eb211c80319c"

// A response is what the openai client was told.
type response struct {
	ID, Finish   string
	PromptTokens int `json:"prompt_tokens"`
	OutputTokens int `json:"output_tokens"`
}

// call runs a scenario of python/rig/client.py, which has extra sequences beyond
// one for each of the responses that it returns.
func (r *vllmRig) call(t *testing.T, scenario string, extra int) (responses map[string]response) {
	python := filepath.Join(vllmBin(), "python")
	out := harness.Run(t, harness.Command(python, nil, harness.Path("python/rig/client.py"), r.url, scenario))
	if err := json.Unmarshal([]byte(out), &responses); err != nil {
		t.Fatal(err)
	}
	r.sequences.Add(int64(len(responses) + extra))
	return responses
}

// export stops the server, and returns the rows of a table of its traces.
func (r *vllmRig) export(t *testing.T, format string) (rows []map[string]string) {
	if r.server != nil {
		_ = r.server.Stop() // its status is vLLM's
	}
	table, err := csv.NewReader(strings.NewReader(harness.Run(t, otelllmCommand(t, "export", r.traces, "--format", format)))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, cells := range table[1:] {
		row := map[string]string{}
		for i, name := range table[0] {
			row[name] = cells[i]
		}
		rows = append(rows, row)
	}
	return rows
}

// explain returns the ids and the main causes of the sequences that an id finds.
func (r *vllmRig) explain(t *testing.T, id string) (causes map[string]string) {
	t.Log(harness.Run(t, otelllmCommand(t, "explain", r.traces, "--request", id)))
	causes = map[string]string{}
	for line := range strings.Lines(harness.Run(t, otelllmCommand(t, "explain", r.traces, "--json", "--request", id))) {
		var sequence struct{ ID, Cause string }
		if err := json.Unmarshal([]byte(line), &sequence); err != nil {
			t.Fatal(err)
		}
		causes[sequence.ID] = sequence.Cause
	}
	return causes
}

// expectResponses checks that each response's id finds what its client was told.
func (r *vllmRig) expectResponses(t *testing.T, responses map[string]response) {
	rows := r.export(t, "requests-csv")
	for _, row := range rows {
		if row["trace_id"] != callersTrace || row["tenant"] != "acme" {
			t.Errorf("%s is in the trace %s, with the tenant %q", row["id"], row["trace_id"], row["tenant"])
		}
	}
	for name, want := range responses {
		got, found := response{ID: want.ID}, map[string]string{}
		if want.ID != "" {
			found = r.explain(t, want.ID)
		}
		for _, row := range rows {
			if _, ok := found[row["id"]]; ok {
				tokens, _ := strconv.Atoi(row["output_tokens"])
				got.PromptTokens, _ = strconv.Atoi(row["prompt_tokens"])
				got.Finish, got.OutputTokens = row["outcome"], got.OutputTokens+tokens
			} else if row["outcome"] == "rejected" && row["error_type"] == want.Finish {
				got.Finish = row["error_type"]
			}
		}
		if got != want {
			t.Errorf("%s: got %+v, and the client %+v", name, got, want)
		}
	}
}

func (r *vllmRig) expectAttribute(t *testing.T, key, value string) {
	if traces, err := os.ReadFile(r.traces); err != nil || !strings.Contains(string(traces), `"`+key+`","value":{"stringValue":"`+value+`"`) {
		t.Errorf("no span has %s = %s (%v)", key, value, err)
	}
}

func TestVLLMWithTheOpenAIClient(t *testing.T) {
	rig := runVLLM(t, nil)
	responses := rig.call(t, "calls", 2)
	ours, theirs := rig.settle(t)
	compareSeries(t, ours, theirs)
	expectNoLoss(t, ours)
	rig.expectResponses(t, responses)
	rig.expectAttribute(t, "gen_ai.operation.name", "chat")
	rig.expectAttribute(t, "gen_ai.response.id", responses["chat"].ID)
	rig.expectAttribute(t, "gen_ai.response.model", "tiny-llama")
}

func TestVLLMOffline(t *testing.T) { runOffline(t) }

func runOffline(t *testing.T, launcher ...string) {
	rig, saved := new(vllmRig), filepath.Join(t.TempDir(), "responses.json")
	script := []string{harness.Path("python/rig/env.sh"), "python", harness.Path("python/rig/offline.py"), saved}
	harness.Run(t, otelllmCommand(t, slices.Concat([]string{"run"}, rig.ingestFlags(t), []string{"--"}, launcher, script)...))
	var want map[string]response
	if text, err := os.ReadFile(saved); err != nil || json.Unmarshal(text, &want) != nil {
		t.Fatalf("%q, %v", text, err)
	}
	got, rows := map[string]response{}, rig.export(t, "requests-csv")
	for _, row := range rows {
		prompt, _ := strconv.Atoi(row["prompt_tokens"])
		output, _ := strconv.Atoi(row["output_tokens"])
		got[cmp.Or(row["aliases"], row["id"])] = response{Finish: row["outcome"], PromptTokens: prompt, OutputTokens: output}
		if row["steps"] == "" {
			t.Errorf("%s was in no step", row["id"])
		}
	}
	if len(want) == 0 || len(rows) != len(want) || !maps.Equal(got, want) {
		t.Errorf("got %d requests, %v, and the script %v", len(rows), got, want)
	}
}

func TestVLLMWithAPoolingModel(t *testing.T) {
	rig := runVLLM(t, nil, "--runner=pooling", "--convert=embed", "--max-num-batched-tokens=512")
	responses := rig.call(t, "embeddings", 0)
	ours, theirs := rig.settle(t)
	compareSeries(t, ours, theirs)
	expectNoLoss(t, ours)
	rig.expectResponses(t, responses)
	rig.expectAttribute(t, "gen_ai.operation.name", "embeddings")
}

func TestVLLMNamesItsWaits(t *testing.T) {
	t.Setenv("VLLM_SERVER_DEV_MODE", "1") // for /pause
	rig := runVLLM(t, nil, append(fakeConnector, "--enable-lora", "--max-loras=1", "--lora-modules", "first="+adapter, "second="+adapter)...)
	responses := rig.call(t, "waits", 1)
	ours, theirs := rig.settle(t)
	compareSeries(t, ours, theirs)
	expectNoLoss(t, ours)
	if got := ours.sum(`vllm:prompt_tokens_by_source_total{engine="0",model_name="tiny-llama",source="external_kv_transfer"`); got != 16 {
		t.Errorf("%v tokens came from remote KV, want 16", got)
	}
	_ = rig.server.Stop()
	for want, response := range responses {
		causes := rig.explain(t, response.ID)
		for _, got := range causes {
			if got != want || len(causes) != 1 {
				t.Errorf("got the causes %v, want %s", causes, want)
			}
		}
	}
}

func TestVLLMProfilesARealModel(t *testing.T) {
	t.Setenv("MODEL", harness.Path(".tools", "smollm2"))
	rig := runVLLM(t, []string{"--profile-every=10"})
	rig.complete(t, completion{Prompt: "Once upon a time", MaxTokens: 45, N: 1, IgnoreEOS: true}, 0)
	ours, _ := rig.settle(t)
	expectNoLoss(t, ours)

	seconds, steps := map[string]float64{}, map[string]bool{}
	for _, row := range rig.export(t, "operators-csv") {
		took, _ := strconv.ParseFloat(row["time_s"], 64)
		seconds[row["operator"]] += took
		steps[row["step"]] = true
	}
	if len(steps) != 4 || seconds["aten::mm"] < seconds["aten::add"] || seconds["aten::add"] == 0 {
		t.Errorf("the steps %v were profiled, with the seconds %v; want four, led by matrix products", steps, seconds)
	}
	for _, row := range rig.export(t, "steps-csv") {
		if row["forward_s"] == "" || row["schedule_s"] == "" {
			t.Errorf("step %s lacks a phase", row["step"])
		}
		if steps[row["step"]] && (row["profiled"] != "true" || strings.Trim(row["stall_s"], "0") != "") {
			t.Errorf("step %s has profiled %s, and a stall of %q", row["step"], row["profiled"], row["stall_s"])
		}
	}
	t.Log(harness.Run(t, otelllmCommand(t, "explain", rig.traces)))
}
