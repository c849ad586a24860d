package llmwire

import "github.com/tidwall/gjson"

// readVLLMExample reads /generate of vLLM's example server. Each line has the
// text so far of every choice, and none says that it is the last.
func readVLLMExample(r *Reply, doc gjson.Result) {
	r.endsSilently = true
	for index, text := range elements(doc.Get("text")) {
		r.outputIfGrown(index, len(text.Str))
	}
}
