package llmwire

import (
	"time"

	"github.com/tidwall/gjson"
)

// readVLLMMetrics reads what --enable-per-request-metrics adds to a reply.
func readVLLMMetrics(r *Reply, doc gjson.Result) {
	if metrics := doc.Get("metrics"); metrics.IsObject() {
		// Its time to the first token starts at the scheduling, so it is the prefill.
		r.Timings.update(metrics.Get("queue_time_ms"), metrics.Get("time_to_first_token_ms"), metrics.Get("generation_time_ms"), time.Millisecond)
	}
}

// readVLLMExample reads /generate of vLLM's example server. Each line has the
// text so far of every choice, and none says that it is the last.
func readVLLMExample(r *Reply, doc gjson.Result) {
	r.endsSilently = true
	for index, text := range elements(doc.Get("text")) {
		r.outputIfGrown(index, len(text.Str))
	}
}
