package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/ebitengine/purego"
	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/hybridgroup/yzma/pkg/utils"

	"github.com/otelllm/otelllm-go/examples/internal/openai"
)

// A model is all that the server needs of llama.cpp, and has no telemetry. It
// lives as long as the process. Any goroutine may turn text into tokens and back;
// the other methods are for the scheduler alone.
type model struct {
	name     string
	template string
	vocab    llama.Vocab

	context llama.Context
	memory  llama.Memory
	sampler llama.Sampler
	batch   llama.Batch
}

func loadModel(c config) (*model, error) {
	// llama.cpp's own words for these are unclear.
	switch info, err := os.Stat(c.model); {
	case err != nil:
		return nil, fmt.Errorf("-model: %w", err)
	case info.IsDir():
		return nil, fmt.Errorf("-model: %s is a folder, not a GGUF file", c.model)
	}
	if err := llama.Load(c.library); err != nil {
		return nil, fmt.Errorf("-lib: want the libraries of llama.cpp build 9222, which tools/install/model.sh installs: %w", err)
	}
	llama.LogSet(purego.NewCallback(logErrors))
	llama.Init()

	weights, err := llama.ModelLoadFromFile(c.model, llama.ModelDefaultParams())
	if err != nil {
		return nil, fmt.Errorf("-model: %s is cut short, damaged, or not a GGUF file that llama.cpp knows", c.model)
	}
	params := llama.ContextDefaultParams()
	params.NSeqMax = uint32(c.slots)
	params.NCtx = uint32(c.slots * c.context) // so the KV cache never runs out
	params.NBatch, params.NUbatch = uint32(c.batchTokens), uint32(c.batchTokens)
	params.NThreads, params.NThreadsBatch = int32(c.threads), int32(c.threads)
	params.KVUnified = 1 // or llama.cpp splits a batch whose sequences differ in length

	m := &model{
		name:     strings.TrimSuffix(filepath.Base(c.model), ".gguf"),
		template: llama.ModelChatTemplate(weights, ""),
		vocab:    llama.ModelGetVocab(weights),
		sampler:  llama.SamplerInitGreedy(),
		batch:    llama.BatchInit(int32(c.batchTokens), 0, 1),
	}
	m.context, err = llama.InitFromModel(weights, params)
	if err != nil {
		return nil, fmt.Errorf("cannot run %s with %d slots of %d tokens", c.model, c.slots, c.context)
	}
	m.memory, _ = llama.GetMemory(m.context)
	if m.memory == 0 || llama.ModelHasEncoder(weights) {
		return nil, fmt.Errorf("-model: %s is not a decoder-only language model", c.model)
	}
	// A first pass reads the weights from disk, which no request should wait for.
	m.add(0, 0, []llama.Token{0}, true)
	defer m.forget(0)
	return m, m.forward()
}

func logErrors(level llama.LogLevel, text *byte, _ uintptr) uintptr {
	if level == llama.LogLevelError {
		log.Printf("llama.cpp says %q", strings.TrimSpace(utils.BytePtrToString(text)))
	}
	return 0
}

// chatPrompt lays out messages as the model was trained to see them.
func (m *model) chatPrompt(messages []openai.Message) (string, error) {
	var chat []llama.ChatMessage
	for _, message := range messages {
		chat = append(chat, llama.NewChatMessage(message.Role, string(message.Content)))
	}
	size := llama.ChatApplyTemplate(m.template, chat, true, nil)
	if size < 0 {
		return "", errors.New("llama.cpp does not know this model's chat template: use /v1/completions")
	}
	prompt := make([]byte, size)
	llama.ChatApplyTemplate(m.template, chat, true, prompt)
	return string(prompt), nil
}

func (m *model) tokenize(text string) []llama.Token {
	return llama.Tokenize(m.vocab, text, true, true)
}

// text returns a token's bytes, which may be only a part of a character.
func (m *model) text(token llama.Token) []byte {
	text := make([]byte, -llama.TokenToPiece(m.vocab, token, nil, 0, false))
	llama.TokenToPiece(m.vocab, token, text, 0, false)
	return text
}

func (m *model) endsReply(token llama.Token) bool { return llama.VocabIsEOG(m.vocab, token) }

// add puts a slot's tokens, from a position on, into the next batch. It returns
// the row of the last one, which can be sampled if wantNext is set.
func (m *model) add(slot, position int, tokens []llama.Token, wantNext bool) (row int32) {
	slots := []llama.SeqId{llama.SeqId(slot)}
	for i, token := range tokens {
		m.batch.Add(token, llama.Pos(position+i), slots, wantNext && i == len(tokens)-1)
	}
	return m.batch.NTokens - 1
}

// forward computes the batch and empties it.
func (m *model) forward() error {
	status, err := llama.Decode(m.context, m.batch)
	m.batch.NTokens = 0
	if status != 0 {
		return fmt.Errorf("llama_decode failed with status %d", status)
	}
	// Decode may return while the device still works, and that time would be
	// counted in the next step.
	return errors.Join(err, llama.Synchronize(m.context))
}

func (m *model) sample(row int32) llama.Token { return llama.SamplerSample(m.sampler, m.context, row) }

// forget frees what a slot holds in the KV cache.
func (m *model) forget(slot int) {
	_, _ = llama.MemorySeqRm(m.memory, llama.SeqId(slot), -1, -1) // cannot fail for a whole sequence
}
