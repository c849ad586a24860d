package llmwire

import (
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"
)

// readSGLang reads SGLang's /generate. An event has the text so far, or only its
// new part, or only token ids, so it is the count that shows an output.
func readSGLang(r *Reply, doc gjson.Result) {
	for position, result := range elements(doc) {
		index, meta := indexOf(result, position), result.Get("meta_info")
		r.identify(meta)
		c, tokens := r.choice(index), count(meta.Get("completion_tokens"))
		r.outputIfGrown(index, cmp.Or(tokens, len(result.Get("text").Str)))
		c.Usage.update(count(meta.Get("prompt_tokens")), meta.Get("cached_tokens"), tokens)

		reason := meta.Get("finish_reason")
		r.partial = reason.Exists() && !filled(reason)
		r.finish(index, reason)
		if count(reason.Get("status_code")) >= http.StatusInternalServerError {
			c.Finish = Error // SGLang calls its own failures aborts too
		}
	}
}
