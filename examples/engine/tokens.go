package main

import (
	"hash/crc32"
	"hash/fnv"
	"strings"

	"github.com/otelllm/otelllm-go/examples/internal/scheduler"
	"github.com/otelllm/otelllm-go/otelllm"
)

// speech is all that the model ever says.
var speech = strings.Fields("This model is simulated: its words mean nothing, but a real scheduler decides when each one comes.")

// word returns the text of a completion's token, numbered from 1.
func word(number int) string { return " " + speech[(number-1)%len(speech)] }

// tokenize takes each word of the prompt as a token. The model says its piece
// once or, if the call has a limit, repeats it up to that limit.
func tokenize(c *call, blockTokens int) (seq *scheduler.Sequence, prompt []uint32) {
	seq = &scheduler.Sequence{OutputTokens: len(speech), Ending: otelllm.Stop}
	if limit := c.limit(); limit > 0 {
		seq.OutputTokens, seq.Ending = limit, otelllm.Length
	}
	hash := fnv.New64a()
	for token := range strings.FieldsSeq(c.text()) {
		prompt = append(prompt, crc32.ChecksumIEEE([]byte(token)))
		hash.Write([]byte(token + " "))
		seq.PromptTokens++
		if seq.PromptTokens%blockTokens == 0 {
			seq.BlockHashes = append(seq.BlockHashes, hash.Sum64())
		}
	}
	return seq, prompt
}
