package llmwire

import (
	"time"

	"github.com/tidwall/gjson"
)

// readGroq reads what Groq adds to a chat completion: times in its usage, and the
// reason that a stream stopped early. Cerebras has the same times in time_info.
func readGroq(r *Reply, doc, usage gjson.Result) {
	for _, times := range [...]gjson.Result{usage, doc.Get("time_info")} {
		r.Timings.update(times.Get("queue_time"), times.Get("prompt_time"), times.Get("completion_time"), time.Second)
	}
	r.Failed = r.Failed || filled(doc.Get("x_groq.error"))
}
