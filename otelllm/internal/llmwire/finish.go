package llmwire

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/spans"
)

// oneWord is what a reason must be to be recorded. Anything else may quote the
// output, as older SGLang does with a stop string.
var oneWord = regexp.MustCompile(`^[\w.-]{1,64}$`)

// finish ends a choice for a reason in any of the APIs' words, if there is one.
func (r *Reply) finish(index int, reason gjson.Result) {
	if reason.IsObject() {
		reason = reason.Get("type")
	}
	if reason.Str == "" || reason.Str == "None" { // Triton's vLLM backend prints Python's
		return
	}
	c := r.choice(index)
	if oneWord.MatchString(reason.Str) {
		c.Reason = name(reason)
	}
	switch strings.ToLower(reason.Str) {
	case "length", "limit", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded",
		"maxpredictedtokensreached", "contextlengthreached":
		c.Finish = spans.Length
	case "abort", "aborted", "cancelled", "canceled", "interrupted", "server_interrupted":
		c.Finish = spans.Abort
	case "error", "failed", "insufficient_system_resource":
		c.Finish = spans.Error
	case "load", "unload": // Ollama's
		c.Finish, r.NoInference = spans.Stop, true
	default: // an end of sequence, a stop string, a tool call, a filter
		c.Finish = spans.Stop
	}
}

// isError reports whether doc is an error, in any of the APIs.
func isError(doc gjson.Result) bool {
	return filled(doc.Get("error")) || doc.Get("type").Str == "error" || doc.Get("object").Str == "error"
}
