package llmwire

import (
	"cmp"
	"time"

	"github.com/tidwall/gjson"
)

// readLMStudio reads LM Studio's /api/v1/chat. Its last event wraps the object that
// an unstreamed reply consists of.
func readLMStudio(r *Reply, doc gjson.Result) {
	r.InCall = false
	switch doc.Get("type").Str {
	case "message.delta", "reasoning.delta":
		r.output(0, doc.Get("content"))
	case "tool_call.start", "tool_call.arguments":
		r.output(0, doc)
		r.InCall = true
	case "model_load.end":
		r.Load = duration(doc.Get("load_time_seconds"), time.Second)
	case "chat.end":
		doc, r.Done = doc.Get("result"), true
	}
	r.Model = cmp.Or(r.Model, name(doc.Get("model_instance_id")))
	r.ID = cmp.Or(r.ID, name(doc.Get("response_id")))
	if stats := doc.Get("stats"); stats.IsObject() {
		r.Usage.update(count(stats.Get("input_tokens")), gjson.Result{}, count(stats.Get("total_output_tokens")))
		readStatedTimes(r, doc)
		if rate := stats.Get("tokens_per_second").Num; rate > 0 {
			r.Timings.Decode = duration(gjson.Result{Num: float64(r.Usage.Output-1) / rate}, time.Second)
		}
	}
}
