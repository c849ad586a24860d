package llmwire

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/spans"
)

// readOpenAI reads chat completions and completions, with what other servers
// add to them.
func readOpenAI(r *Reply, doc gjson.Result) {
	r.identify(doc)
	if isLoadNotice(r, doc) {
		r.LastNotice = r.Now
		return
	}
	choices, timings := doc.Get("choices"), doc.Get("timings")
	// Groq has a stream's usage under x_groq, and Moonshot in the choice.
	usage := firstFilled(doc, "usage", "x_groq.usage", "choices.0.usage")
	for position, choice := range elements(choices) {
		readOpenAIChoice(r, position, choice)
	}

	// llama.cpp's usage and timings are of one choice only: the first in the
	// document or, in a chunk without any, the one that has just finished.
	counts := &r.Usage
	if timings.IsObject() {
		subject := r.latest
		if first := choices.Get("0"); first.Exists() {
			subject = count(first.Get("index"))
		}
		readLlamaCppTimings(r, subject, timings)
		counts = &r.choice(subject).Usage
	} else if len(r.outputs) == 1 && choices.Get("#").Int() == 1 && !filled(choices.Get("0.finish_reason")) {
		r.outputs[0].index = choices.Get("0.index")
		if reasoningTokens(usage) == 0 {
			r.outputs[0].total = usage.Get("completion_tokens")
		}
	}
	readOpenAIUsage(counts, usage)
	readStatedTimes(r, doc)
	r.Failed = r.Failed || filled(doc.Get("x_groq.error"))
	switch build := doc.Get("system_fingerprint"); {
	case build.Str == "fp_ollama": // it loads models on these routes too, but does not say for how long
		r.Server, r.LoadUnknown = spans.ServerOllama, true
	case strings.HasPrefix(build.Str, "vllm-") && !strings.HasSuffix(build.Str, "-nohash"):
		r.Engine = name(build)
	}

	// Some servers give no finish reason, but those count the tokens. With neither,
	// this is a piece of a generation, or one that broke off.
	reason := choices.Get("0.finish_reason")
	r.partial = reason.Exists() && !filled(reason) && counts.Output == 0
}

// isLoadNotice reports whether doc is one of the lines that llama-swap streams as
// reasoning while it loads a model. They come first, and have no id or model.
func isLoadNotice(r *Reply, doc gjson.Result) bool {
	if r.ID != "" || r.Model != "" || len(r.Choices) > 0 {
		return false
	}
	text := doc.Get("choices.0.delta.reasoning_content").Str
	isRule := strings.HasPrefix(text, "━━━") || strings.HasPrefix(text, "---")
	return text != "" && (!r.LastNotice.IsZero() || isRule || strings.HasPrefix(text, "llama-swap"))
}

func readOpenAIChoice(r *Reply, position int, choice gjson.Result) {
	index, delta := indexOf(choice, position), choice.Get("delta")
	content := firstFilled(delta, "reasoning_content", "reasoning", "reasoning_details.0.text")
	if content.Exists() {
		r.sawReasoning = true
	} else {
		content = firstFilled(delta, "content", "tool_calls", "function_call", "refusal", "audio", "reasoning_details.0.summary")
	}
	if !content.Exists() {
		content = firstFilled(choice, "text")
	}
	if !content.Exists() && !delta.Exists() && !choice.Get("text").Exists() {
		content = choice.Get("token_ids") // vLLM's /inference/v1/generate has no text
	}
	r.output(index, content)
	r.InCall = firstFilled(delta, "tool_calls", "function_call").Exists()
	r.finish(index, choice.Get("finish_reason"))
	r.Failed = r.Failed || filled(choice.Get("error"))
}

// readOpenAIUsage reads a usage object, by the names of chat completions, those
// of the Responses API, and other servers' variants.
func readOpenAIUsage(u *Usage, usage gjson.Result) {
	if !usage.IsObject() {
		return
	}
	prompt := count(firstNumber(usage, "prompt_tokens", "input_tokens"))
	output := count(firstNumber(usage, "completion_tokens", "output_tokens"))
	reasoning := reasoningTokens(usage)
	if count(usage.Get("total_tokens")) == prompt+output+reasoning {
		output += reasoning // xAI counts reasoning beside the output, not within it
	}
	cached := firstNumber(usage,
		"prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens")
	u.update(prompt, cached, output)
	u.Reasoning = max(u.Reasoning, reasoning)
}

func reasoningTokens(usage gjson.Result) int {
	return count(firstNumber(usage,
		"completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens", "reasoning_tokens"))
}

// readAudio reads the JSON forms of OpenAI's transcriptions, translations and
// speech. A usage in seconds leaves the tokens unknown.
func readAudio(r *Reply, doc gjson.Result) {
	switch doc.Get("type").Str {
	case "transcript.text.delta", "transcript.text.segment", "speech.audio.delta":
		r.output(0, firstFilled(doc, "delta", "text", "audio"))
	case "transcript.text.done", "speech.audio.done":
		r.Done = true
		readOpenAIUsage(&r.Usage, doc.Get("usage"))
	default: // a whole reply, or vLLM's stream, which is in the form of a chat
		readOpenAI(r, doc)
	}
}

// readPooling reads the replies that have a prompt and generate nothing:
// embeddings, reranks, scores and classes.
func readPooling(r *Reply, doc gjson.Result) {
	if doc.IsArray() { // SGLang reports on each document; the others' arrays say nothing
		for _, result := range doc.ForEach {
			r.Usage.Prompt += count(result.Get("meta_info.prompt_tokens"))
		}
		return
	}
	r.identify(doc)
	// Jina and older vLLM give only a total, and Cohere has its count under meta.
	prompt := firstNumber(doc, "usage.prompt_tokens", "usage.input_tokens", "usage.total_tokens",
		"meta.tokens.input_tokens", "meta.billed_units.input_tokens", "meta_info.prompt_tokens")
	r.Usage.update(count(prompt), doc.Get("usage.prompt_tokens_details.cached_tokens"), 0)
}
