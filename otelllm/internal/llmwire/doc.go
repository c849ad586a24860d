// Package llmwire reads the HTTP APIs of LLM servers: OpenAI's, Anthropic's,
// Ollama's and llama.cpp's.
//
// [Match] finds the [API] that a request addresses. [ReadRequest] takes the few
// parameters that telemetry needs from its body, and a [Decoder] is fed the
// reply as it passes, in pieces of any size. Nothing here reads a clock, and no
// prompt or completion text is returned.
package llmwire
