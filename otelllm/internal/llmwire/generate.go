package llmwire

import (
	"cmp"
	"net/http"
	"regexp"
	"time"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/spans"
)

// readByContent reads a route that several servers have, each with a reply of
// its own. A batch is an array of such replies.
func readByContent(r *Reply, doc gjson.Result) {
	first := doc
	if doc.IsArray() {
		first = doc.Get("0")
	}
	switch {
	case first.Get("choices").Exists(), first.Get("usage").Exists():
		readOpenAI(r, doc)
	case first.Get("meta_info").Exists():
		readSGLang(r, doc)
	case first.Get("generated_text").Exists(), first.Get("token").IsObject():
		readTGI(r, doc)
	case first.Get("text_output").Exists():
		readTriton(r, doc)
	case first.Get("text").IsArray():
		readVLLMExample(r, doc)
	default:
		readLlamaCpp(r, doc)
	}
}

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
			c.Finish = spans.Error // SGLang calls its own failures and refusals aborts too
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

// readTGI reads /generate and /generate_stream of Text Generation Inference. The
// last event of a stream is the one with the whole text.
func readTGI(r *Reply, doc gjson.Result) {
	for position, result := range elements(doc) {
		if token := result.Get("token"); token.IsObject() {
			r.output(position, token) // its text is empty inside a character
		}
		if result.Get("generated_text").Type == gjson.String {
			r.choice(position).Finish = spans.Stop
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

// tritonPath has the model's name, which Triton's requests do not.
var tritonPath = regexp.MustCompile(`/v2/models/([\w.-]{1,256})(?:/versions/\w+)?/generate`)

// readTriton reads Triton's generate and generate_stream. No event says that it is
// the last, and the counts and the reason come only if the client asks for them.
func readTriton(r *Reply, doc gjson.Result) {
	r.endsSilently = true
	r.Model = cmp.Or(r.Model, name(doc.Get("model_name")))
	r.output(0, doc.Get("text_output"))
	r.finish(0, doc.Get("finish_reason"))
	// In a stream, an event counts its own tokens only.
	output := r.Usage.Output + count(doc.Get("num_output_tokens"))
	r.Usage.update(count(doc.Get("num_input_tokens")), gjson.Result{}, output)
	r.addsUp = output > 0
}

// readVLLMExample reads /generate of vLLM's example server. Each line has the
// text so far of every choice, and none says that it is the last.
func readVLLMExample(r *Reply, doc gjson.Result) {
	r.endsSilently = true
	for index, text := range elements(doc.Get("text")) {
		r.outputIfGrown(index, len(text.Str))
	}
}
