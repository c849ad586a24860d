package main

import (
	"hash/crc32"
	"hash/fnv"
	"strings"

	"github.com/otelllm/otelllm-go/examples/internal/openai"
	"github.com/otelllm/otelllm-go/examples/internal/scheduler"
	"github.com/otelllm/otelllm-go/otelllm"
)

// speech is all that the model ever says.
var speech = strings.Fields("This model is simulated: its words mean nothing, but a real scheduler decides when each one comes.")

// tokenize takes each word of the prompt as a token. The model says its piece
// once or, if the call has a limit, repeats it up to that limit.
func tokenize(c *openai.Call, blockTokens int) (seq *scheduler.Sequence, prompt []uint32) {
	seq = &scheduler.Sequence{OutputTokens: len(speech), Ending: otelllm.Stop}
	if limit := c.Limit(); limit > 0 {
		seq.OutputTokens, seq.Ending = limit, otelllm.Length
	}
	hash := fnv.New64a()
	for token := range strings.FieldsSeq(c.Text()) {
		prompt = append(prompt, crc32.ChecksumIEEE([]byte(token)))
		hash.Write([]byte(token + " "))
		seq.PromptTokens++
		if seq.PromptTokens%blockTokens == 0 {
			seq.BlockHashes = append(seq.BlockHashes, hash.Sum64())
		}
	}
	return seq, prompt
}
