package llmwire

import "github.com/tidwall/gjson"

// readAnthropic reads the Messages API.
func readAnthropic(r *Reply, doc gjson.Result) {
	switch doc.Get("type").Str {
	case "content_block_delta":
		readAnthropicBlock(r, doc.Get("delta"))
		return
	case "content_block_start":
		readAnthropicBlock(r, doc.Get("content_block"))
		return
	case "message_stop":
		r.Done = true
		return
	case "message_start":
		doc = doc.Get("message")
	}
	r.identify(doc)
	reason, usage := firstFilled(doc, "stop_reason", "delta.stop_reason"), doc.Get("usage")
	r.finish(0, reason)
	r.anthropicPrompt.update(&r.Usage, usage)
	r.Usage.update(0, gjson.Result{}, count(usage.Get("output_tokens")))
	r.Usage.Reasoning = max(r.Usage.Reasoning, count(usage.Get("output_tokens_details.thinking_tokens")))
	r.partial = doc.Get("type").Str == "message" && !reason.Exists() && r.Usage.Output == 0
}

func readAnthropicBlock(r *Reply, block gjson.Result) {
	if kind := block.Get("type").Str; kind == "thinking" || kind == "redacted_thinking" {
		r.reasoned = true
	}
	content := firstFilled(block, "thinking")
	if content.Exists() {
		r.sawReasoning = true
	} else {
		content = firstFilled(block, "text", "partial_json", "name", "content")
	}
	r.output(0, content)
	r.InCall = firstFilled(block, "partial_json", "name").Exists()
}

// anthropicPrompt holds the three counts that add up to the prompt. A later event
// replaces those that it has, even by 0, and leaves the others.
type anthropicPrompt [3]int

func (p *anthropicPrompt) update(u *Usage, usage gjson.Result) {
	const cacheReads = "cache_read_input_tokens"
	next, given := *p, 0
	for i, key := range [...]string{"input_tokens", "cache_creation_input_tokens", cacheReads} {
		if v := usage.Get(key); v.Type == gjson.Number {
			next[i] = count(v)
			given += next[i]
		}
	}
	if given > 0 { // gateways fill the events that know nothing with zeros
		*p = next
		u.update(p[0]+p[1]+p[2], usage.Get(cacheReads), 0)
	}
}
