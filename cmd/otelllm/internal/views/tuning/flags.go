package tuning

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/analysis/whatif"
	"github.com/otelllm/otelllm-go/cmd/otelllm/internal/human"
	"github.com/otelllm/otelllm-go/spans"
)

// A spelling holds an engine's way to write each limit, as a format for its value.
type spelling struct {
	stepTokens, sequences string
	// moreCache lists the ways to a larger KV cache. An engine takes what memory it is
	// allowed, and a flag that sets the size can only ask for what fits.
	moreCache string
	// splitsByRank is true if ranks that step together each get an equal part of a limit.
	splitsByRank bool
}

// spellings are by provider, in lower case and without punctuation.
var spellings = map[string]spelling{
	"vllm": {
		stepTokens: "--max-num-batched-tokens %d", sequences: "--max-num-seqs %d",
		moreCache: "a higher --gpu-memory-utilization, --kv-cache-dtype fp8 (about twice the tokens), quantized weights, or a higher --tensor-parallel-size",
	},
	"sglang": {
		stepTokens: "--chunked-prefill-size %d", sequences: "--max-running-requests %d", splitsByRank: true,
		moreCache: "a higher --mem-fraction-static, --kv-cache-dtype fp8_e4m3 (about twice the tokens), quantized weights, or a higher --tp-size",
	},
	"llamacpp": {
		stepTokens: "--batch-size %d", sequences: "--parallel %d",
		moreCache: "a higher --ctx-size, for which --cache-type-k q8_0 and --cache-type-v q8_0 make room",
	},
	"ollama": {
		stepTokens: "PARAMETER num_batch %d", sequences: "OLLAMA_NUM_PARALLEL=%d",
		moreCache: "a higher OLLAMA_CONTEXT_LENGTH, which is for each slot, and for which OLLAMA_KV_CACHE_TYPE=q8_0 makes room",
	},
}

// spellingOf returns an engine's spelling or, failing that, whatif's own.
func spellingOf(engine *spans.Engine) spelling {
	provider := strings.NewReplacer(".", "", "_", "", "-", "").Replace(strings.ToLower(engine.Provider))
	if whatif.IsVLLM(engine) {
		provider = "vllm"
	}
	return cmp.Or(spellings[provider], spelling{
		stepTokens: string(whatif.StepTokens) + "=%d", sequences: string(whatif.Sequences) + "=%d",
		moreCache: "more of the device's memory, a quantized cache or weights, or more devices",
	})
}

// spell writes the change of one limit as the engine takes it, and what it was. ranks
// counts the engines in the source that step together with this one, itself included.
func spell(engine *spans.Engine, ranks int, setting whatif.Setting, from, to whatif.Settings) (now, was string) {
	if setting == whatif.Blocks {
		return human.Number(to.Get(setting)/from.Get(setting)) + " times the KV cache", human.Of(from.Blocks*float64(engine.BlockSize), "token")
	}
	words := spellingOf(engine)
	format, times := words.sequences, 1
	if setting == whatif.StepTokens {
		format = words.stepTokens
	}
	switch split := words.splitsByRank && engine.Lockstep; {
	case split && ranks > 1:
		format, times = format+fmt.Sprintf(" (over %d ranks)", ranks), ranks
	case split:
		format = strings.Replace(format, "%d", "(%d times the number of ranks)", 1)
	}
	return fmt.Sprintf(format, times*int(to.Get(setting))), fmt.Sprintf(format, times*int(from.Get(setting)))
}
