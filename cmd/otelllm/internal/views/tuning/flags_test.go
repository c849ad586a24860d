package tuning

import (
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/spans"
)

func TestSpell(t *testing.T) {
	const vllm = "--max-num-batched-tokens 512; --max-num-seqs 4"
	from := whatif.Settings{StepTokens: 2048, Sequences: 8, Blocks: 100}
	to := whatif.Settings{StepTokens: 512, Sequences: 4, Blocks: 150}
	for _, c := range []struct {
		engine spans.Engine
		ranks  int
		want   string
	}{
		{spans.Engine{Provider: "vllm", Lockstep: true}, 2, vllm},
		{spans.Engine{Provider: "self_hosted", CacheConfig: map[string]string{"gpu_memory_utilization": "0.9"}}, 1, vllm},
		{spans.Engine{Provider: "SGLang"}, 2, "--chunked-prefill-size 512; --max-running-requests 4"},
		{spans.Engine{Provider: "SGLang", Lockstep: true}, 2, "--chunked-prefill-size 1024 (over 2 ranks); --max-running-requests 8 (over 2 ranks)"},
		{spans.Engine{Provider: "SGLang", Lockstep: true}, 1,
			"--chunked-prefill-size (512 times the number of ranks); --max-running-requests (4 times the number of ranks)"},
		{spans.Engine{Provider: "llama.cpp"}, 1, "--batch-size 512; --parallel 4"},
		{spans.Engine{Provider: "ollama"}, 1, "PARAMETER num_batch 512; OLLAMA_NUM_PARALLEL=4"},
		{spans.Engine{Provider: "self_hosted"}, 1, "max_num_batched_tokens=512; max_num_seqs=4"},
	} {
		var words []string
		for _, setting := range []whatif.Setting{whatif.StepTokens, whatif.Sequences, whatif.Blocks} {
			now, _ := spell(&c.engine, c.ranks, setting, from, to)
			words = append(words, now)
		}
		if got, want := strings.Join(words, "; "), c.want+"; 1.5 times the KV cache"; got != want {
			t.Errorf("%+v: got %s, want %s", c.engine, got, want)
		}
	}
}
