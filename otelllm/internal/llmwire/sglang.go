package llmwire

import (
	"cmp"
	"net/http"
	"time"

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
		if count(reason.Get("status_code")) >= http.StatusBadRequest {
			c.Finish = Error // SGLang calls its own failures and refusals aborts too
		}
		if filled(reason) {
			readSGLangTimes(&c.Timings, meta)
		}
	}
}

// readSGLangTimes reads the moments that --enable-metrics adds to a finished reply.
// After a retraction, its queue time includes the later waits.
func readSGLangTimes(t *Timings, meta gjson.Result) {
	began, prefilled, ended := meta.Get("forward_entry_time").Num, meta.Get("prefill_finished_time").Num, meta.Get("request_finished_ts").Num
	if began == 0 || prefilled == 0 || ended == 0 || count(meta.Get("num_retractions")) > 0 {
		return
	}
	t.update(meta.Get("queue_time"), gjson.Result{Num: prefilled - began}, gjson.Result{Num: ended - prefilled}, time.Second)
}
