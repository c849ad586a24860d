package llmwire

import (
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// readTGI reads /generate and /generate_stream of Text Generation Inference. The
// last event of a stream is the one with the whole text.
func readTGI(r *Reply, doc gjson.Result) {
	for position, result := range elements(doc) {
		if token := result.Get("token"); token.IsObject() {
			r.output(position, token) // its text is empty inside a character
		}
		if result.Get("generated_text").Type == gjson.String {
			r.choice(position).Finish = Stop
		}
		details := result.Get("details")
		r.finish(position, details.Get("finish_reason"))
		prompt := max(count(firstNumber(details, "input_length", "prompt_tokens")), count(details.Get("prefill.#")))
		r.Usage.update(prompt, gjson.Result{}, count(details.Get("generated_tokens")))
	}
}

// readTGIHeader reads the header of an unstreamed reply, on any route of Text
// Generation Inference or Text Embeddings Inference.
func readTGIHeader(r *Reply, header http.Header) {
	number := func(key string) gjson.Result { return gjson.Parse(header.Get(key)) }
	prompt := max(count(number("X-Prompt-Tokens")), count(number("X-Compute-Tokens")))
	r.Usage.update(prompt, gjson.Result{}, count(number("X-Generated-Tokens")))
	if r.Timings.Inference = duration(number("X-Inference-Time"), time.Millisecond); r.Timings.Inference > 0 {
		r.Timings.update(number("X-Queue-Time"), gjson.Result{}, gjson.Result{}, time.Millisecond)
	}
}
