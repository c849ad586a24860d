package tuning

import (
	"strings"
	"testing"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/batching"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/spans"
)

func TestSpell(t *testing.T) {
	const vllm = "--max-num-batched-tokens 512 --max-num-seqs 4 --num-gpu-blocks-override 100"
	settings := whatif.Settings{Limits: batching.Limits{StepTokens: 512, Sequences: 4, Blocks: 100}}
	for _, c := range []struct {
		provider string
		cache    map[string]string
		want     string
	}{
		{"vllm", nil, vllm},
		{"self_hosted", map[string]string{"gpu_memory_utilization": "0.9"}, vllm},
		{"SGLang", nil, "--chunked-prefill-size 512 --max-running-requests 4 --max-total-tokens 1600"},
		{"llama.cpp", nil, "--batch-size 512 --parallel 4 --ctx-size 1600"},
		{"ollama", nil, "PARAMETER num_batch 512 OLLAMA_NUM_PARALLEL=4 OLLAMA_CONTEXT_LENGTH=400"},
		{"self_hosted", map[string]string{"block_size": "16"}, "max_num_batched_tokens=512 max_num_seqs=4 num_blocks=100"},
	} {
		var words []string
		for _, setting := range []whatif.Setting{whatif.StepTokens, whatif.Sequences, whatif.Blocks} {
			words = append(words, spell(&spans.Engine{Provider: c.provider, CacheConfig: c.cache, BlockSize: 16}, setting, settings))
		}
		if got := strings.Join(words, " "); got != c.want {
			t.Errorf("%s with %v: got %s, want %s", c.provider, c.cache, got, c.want)
		}
	}
}
