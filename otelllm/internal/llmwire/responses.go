package llmwire

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/spans"
)

var ollamaResponseID = regexp.MustCompile(`^resp_\d{1,6}$`)

// readResponses reads OpenAI's Responses API. Its events wrap the object that
// an unstreamed reply consists of.
func readResponses(r *Reply, doc gjson.Result) {
	if kind := doc.Get("type").Str; strings.HasSuffix(kind, ".delta") {
		r.sawReasoning = r.sawReasoning || kind == "response.reasoning_text.delta" || kind == "response.reasoning.delta"
		r.output(0, doc.Get("delta"))
		r.InCall = strings.Contains(kind, "_call")
		return
	}
	timings := firstFilled(doc, "timings", "response.timings")
	readLlamaCppTimings(r, 0, timings)
	if timings.Exists() {
		// Ollama has no fingerprint here, but only llama.cpp has cache_n.
		r.LoadUnknown = !timings.Get("cache_n").Exists()
	}
	response, isEvent := doc, doc.Get("response").IsObject()
	if isEvent {
		response = doc.Get("response")
	}
	r.identify(response)
	switch status := response.Get("status"); status.Str {
	case "completed", "failed", "cancelled":
		r.finish(0, status)
	case "incomplete":
		r.choice(0).Finish = spans.Length
		r.finish(0, response.Get("incomplete_details.reason"))
	case "queued", "in_progress":
		// Outside a stream, this only acknowledges a job for the background.
		r.partial, r.NoInference = true, !isEvent
	}
	readOpenAIUsage(&r.Usage, response.Get("usage"))
	readStatedTimes(r, response)
	if ollamaResponseID.MatchString(r.ID) {
		r.Server = spans.ServerOllama
	}
	// The API requires a count of cached tokens, so Ollama and SGLang give 0 if they have none.
	isVLLM := response.Get("usage.output_tokens_details.tool_output_tokens").Exists()
	if r.Server == spans.ServerOllama || r.python && !isVLLM {
		r.Usage.Cached.Known = r.Usage.Cached.Value > 0
	}
}
