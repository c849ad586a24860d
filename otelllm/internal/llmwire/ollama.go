package llmwire

import (
	"time"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/spans"
)

// readOllama reads Ollama's /api/chat and /api/generate.
func readOllama(r *Reply, doc gjson.Result) {
	r.identify(doc)
	content := firstFilled(doc, "response", "message.content", "thinking", "message.thinking", "message.tool_calls")
	r.output(0, content)
	r.InCall = filled(doc.Get("message.tool_calls"))
	if !r.python {
		r.Server = spans.ServerOllama
	}
	done := doc.Get("done")
	if r.partial = done.Type == gjson.False; r.partial {
		return
	}
	readOllamaMetrics(r, doc)
	if c := r.choice(0); done.Bool() {
		c.Finish = spans.Stop
		r.finish(0, doc.Get("done_reason"))
		// Older versions, and SGLang on these routes, have no word for a load.
		r.NoInference = r.NoInference || !content.Exists() && c.Chunks == 0 && r.Usage == Usage{}
	}
}

// readOllamaEmbeddings reads /api/embed and the older /api/embeddings, which
// answer a call that only loads the model with an empty list.
func readOllamaEmbeddings(r *Reply, doc gjson.Result) {
	r.identify(doc)
	readOllamaMetrics(r, doc)
	r.NoInference = r.Usage.Prompt == 0 && !firstFilled(doc, "embeddings", "embedding").Exists()
}

func readOllamaMetrics(r *Reply, doc gjson.Result) {
	r.Usage.update(count(doc.Get("prompt_eval_count")), doc.Get("prompt_eval_cached_count"), count(doc.Get("eval_count")))
	load := doc.Get("load_duration")
	r.Load, r.LoadUnknown = duration(load, time.Nanosecond), !load.Exists()
	c := r.choice(0)
	c.Prefill = duration(doc.Get("prompt_eval_duration"), time.Nanosecond)
	c.Decode = duration(doc.Get("eval_duration"), time.Nanosecond)
}
