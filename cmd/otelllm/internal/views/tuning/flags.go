package tuning

import (
	"fmt"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/spans"
)

// A spelling holds an engine's way to write each setting, as a format for its value.
type spelling struct {
	stepTokens, sequences string
	// An engine sizes its KV cache either in blocks or in tokens.
	blocks, cacheTokens string
}

// spellings are by provider, in lower case and without punctuation.
var spellings = map[string]spelling{
	"vllm":     {stepTokens: "--max-num-batched-tokens %d", sequences: "--max-num-seqs %d", blocks: "--num-gpu-blocks-override %d"},
	"sglang":   {stepTokens: "--chunked-prefill-size %d", sequences: "--max-running-requests %d", cacheTokens: "--max-total-tokens %d"},
	"llamacpp": {stepTokens: "--batch-size %d", sequences: "--parallel %d", cacheTokens: "--ctx-size %d"},
	"ollama":   {stepTokens: "PARAMETER num_batch %d", sequences: "OLLAMA_NUM_PARALLEL=%d"},
}

// spell writes one of the settings as the engine takes it or, failing that, as whatif does.
func spell(engine *spans.Engine, setting whatif.Setting, settings whatif.Settings) string {
	provider := strings.NewReplacer(".", "", "_", "", "-", "").Replace(strings.ToLower(engine.Provider))
	if whatif.IsVLLM(engine) {
		provider = "vllm"
	}
	words, value := spellings[provider], int(settings.Get(setting))
	switch {
	case setting == whatif.StepTokens && words.stepTokens != "":
		return fmt.Sprintf(words.stepTokens, value)
	case setting == whatif.Sequences && words.sequences != "":
		return fmt.Sprintf(words.sequences, value)
	case setting == whatif.Blocks && words.blocks != "":
		return fmt.Sprintf(words.blocks, value)
	case setting == whatif.Blocks && words.cacheTokens != "":
		return fmt.Sprintf(words.cacheTokens, value*engine.BlockSize)
	case setting == whatif.Blocks && provider == "ollama":
		// Ollama sizes the cache for each slot.
		return fmt.Sprintf("OLLAMA_CONTEXT_LENGTH=%d", (value*engine.BlockSize+settings.Sequences-1)/settings.Sequences)
	}
	return fmt.Sprintf("%s=%d", setting, value)
}
