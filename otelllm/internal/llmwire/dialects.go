package llmwire

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// readOpenAI reads chat completions, completions and embeddings.
func readOpenAI(r *Reply, doc gjson.Result) {
	r.identify(doc)
	choices, usage, timings := doc.Get("choices").Array(), doc.Get("usage"), doc.Get("timings")
	total := usage.Get("completion_tokens")
	for i, choice := range choices {
		index, reason := choice.Get("index"), choice.Get("finish_reason").Str
		if index.Exists() {
			i = count(index)
		}
		content := firstFilled(choice.Get("delta"),
			"content", "reasoning_content", "reasoning", "tool_calls", "function_call", "refusal", "audio")
		if !content.Exists() {
			content = choice.Get("text")
		}
		r.output(i, content)
		r.finish(i, reason)
		if len(choices) == 1 && len(r.outputs) == 1 && reason == "" && !timings.Exists() {
			r.outputs[0].index, r.outputs[0].total = index, total
		}
	}
	// llama.cpp's usage and timings are of one choice only: the first in the
	// document or, in a chunk without any, the one that has just finished.
	counts := &r.Usage
	if timings.IsObject() {
		subject := r.latest
		if len(choices) > 0 {
			subject = count(choices[0].Get("index"))
		}
		readTimings(r.choice(subject), timings)
		counts = &r.choice(subject).Usage
	}
	counts.update(count(usage.Get("prompt_tokens")), usage.Get("prompt_tokens_details.cached_tokens"), total)
}

// readResponses reads OpenAI's Responses API. Its events wrap the object that
// an unstreamed reply consists of.
func readResponses(r *Reply, doc gjson.Result) {
	if strings.HasSuffix(doc.Get("type").Str, ".delta") {
		r.output(0, doc.Get("delta"))
		return
	}
	readTimings(r.choice(0), doc.Get("timings"))
	if response := doc.Get("response"); response.IsObject() {
		doc = response
	}
	r.identify(doc)
	switch status := doc.Get("status").Str; status {
	case "completed", "failed", "cancelled":
		r.finish(0, status)
	case "incomplete":
		r.finish(0, cmp.Or(doc.Get("incomplete_details.reason").Str, "length"))
	}
	u := doc.Get("usage")
	r.Usage.update(count(u.Get("input_tokens")), u.Get("input_tokens_details.cached_tokens"), u.Get("output_tokens"))
}

// readAnthropic reads the Messages API.
func readAnthropic(r *Reply, doc gjson.Result) {
	switch doc.Get("type").Str {
	case "content_block_delta":
		r.output(0, firstFilled(doc.Get("delta"), "text", "thinking", "partial_json"))
		return
	case "content_block_start":
		r.output(0, firstFilled(doc.Get("content_block"), "text", "thinking", "name"))
		return
	case "message_stop":
		r.Done = true
		return
	case "message_start":
		doc = doc.Get("message")
	}
	r.identify(doc)
	reason := firstFilled(doc, "stop_reason", "delta.stop_reason").Str
	r.finish(0, reason)

	// Here input_tokens leaves out what was read from or written to the cache.
	u := doc.Get("usage")
	cached, prompt := u.Get("cache_read_input_tokens"), 0
	if input := u.Get("input_tokens"); input.Type == gjson.Number {
		prompt = count(input) + count(u.Get("cache_creation_input_tokens")) + cmp.Or(count(cached), r.Usage.Cached)
	}
	r.Usage.update(prompt, cached, u.Get("output_tokens"))
}

// readOllama reads Ollama's native API.
func readOllama(r *Reply, doc gjson.Result) {
	r.identify(doc)
	r.output(0, firstFilled(doc, "response", "message.content", "thinking", "message.thinking", "message.tool_calls"))
	if doc.Get("done").Type == gjson.False {
		return
	}
	if doc.Get("done").Bool() {
		r.finish(0, cmp.Or(doc.Get("done_reason").Str, "stop"))
	}
	r.Usage.update(count(doc.Get("prompt_eval_count")), gjson.Result{}, doc.Get("eval_count"))
	r.Load = duration(doc.Get("load_duration"), time.Nanosecond)
	c := r.choice(0)
	c.Prefill = duration(doc.Get("prompt_eval_duration"), time.Nanosecond)
	c.Decode = duration(doc.Get("eval_duration"), time.Nanosecond)
}

// readLlamaCpp reads llama.cpp's native API, where several unstreamed choices
// come as an array.
func readLlamaCpp(r *Reply, doc gjson.Result) {
	for _, result := range doc.Array() {
		r.identify(result)
		index := count(result.Get("index"))
		r.output(index, result.Get("content"))
		if result.Get("stop").Bool() {
			r.finish(index, cmp.Or(result.Get("stop_type").Str, "stop"))
		}
		c := r.choice(index)
		readTimings(c, result.Get("timings"))
		// Timings without cache_n leave the cached part of the prompt out.
		c.Usage.Prompt = cmp.Or(count(result.Get("tokens_evaluated")), c.Usage.Prompt)
	}
}

// readTimings reads the object that llama.cpp adds to most of its APIs.
func readTimings(c *Choice, timings gjson.Result) {
	if !timings.IsObject() {
		return
	}
	cached := timings.Get("cache_n")
	c.Usage.update(count(timings.Get("prompt_n"))+count(cached), cached, timings.Get("predicted_n"))
	c.Prefill = duration(timings.Get("prompt_ms"), time.Millisecond)
	c.Decode = duration(timings.Get("predicted_ms"), time.Millisecond)
}

// isError reports whether doc is an error, in any of the APIs.
func isError(doc gjson.Result) bool {
	return filled(doc.Get("error")) || doc.Get("type").Str == "error" || doc.Get("object").Str == "error"
}
