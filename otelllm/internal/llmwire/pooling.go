package llmwire

import "github.com/tidwall/gjson"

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
