package llmwire

import (
	"cmp"
	"time"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/spans"
)

// readLlamaCpp reads llama.cpp's native API, where several unstreamed choices
// come as an array.
func readLlamaCpp(r *Reply, doc gjson.Result) {
	for position, result := range elements(doc) {
		r.identify(result)
		index, stop := indexOf(result, position), result.Get("stop")
		r.output(index, result.Get("content"))
		c := r.choice(index)
		if r.partial = stop.Type == gjson.False; stop.Bool() {
			c.Finish = spans.Stop
			if result.Get("stopped_limit").Bool() { // older builds have no stop_type
				c.Finish = spans.Length
			}
			r.finish(index, result.Get("stop_type"))
			c.Usage.Output = cmp.Or(count(result.Get("tokens_predicted")), c.Usage.Output)
		}
		readLlamaCppTimings(r, index, result.Get("timings"))
		// Timings without cache_n leave the cached part of the prompt out.
		c.Usage.Prompt = cmp.Or(count(result.Get("tokens_evaluated")), c.Usage.Prompt)
	}
}

// readLlamaCppTimings reads the object that llama.cpp adds to most of its APIs,
// and newer Ollama to OpenAI's.
func readLlamaCppTimings(r *Reply, index int, timings gjson.Result) {
	if !timings.IsObject() {
		return
	}
	c, cached := r.choice(index), timings.Get("cache_n")
	if cached.Exists() {
		r.Server = cmp.Or(r.Server, spans.ServerLlamaCpp)
	}
	c.Usage.update(count(timings.Get("prompt_n"))+count(cached), cached, count(timings.Get("predicted_n")))
	c.Prefill = duration(timings.Get("prompt_ms"), time.Millisecond)
	c.Decode = duration(timings.Get("predicted_ms"), time.Millisecond)
}
