// Package llmhttp is middleware for the HTTP handler of an LLM server.
//
//	http.ListenAndServe(addr, llmhttp.Handler(mux, engine))
//
// It continues the caller's W3C trace, and makes an [otelllm.Request] of each
// POST to an inference route: those of OpenAI's and Anthropic's APIs, rerank and
// score, and the native ones of Ollama, llama.cpp, vLLM, SGLang and TGI. Other
// requests pass untouched. [Options] adds tenants and sessions.
//
// # Who reports
//
// A handler that knows nothing of otelllm is measured from the bytes that it
// writes: each streamed chunk with content is an output, and the reply's usage,
// timings and finish reason give the rest. The request counts as running from
// its arrival.
//
// A handler that reports to the SDK finds the request with
// [otelllm.FromContext], or takes it over by calling StartRequest or StartParent
// on the same engine. The middleware then stops reading the reply, so nothing is
// counted twice. The handler must do so before it writes its first output. When
// it returns, the middleware ends the request.
//
// # Cost and limits
//
// Bodies pass unchanged, and the response writer keeps all its abilities, such
// as flushing. The request body is read before the handler runs, to learn its
// parameters. A request, an unstreamed reply and a streamed event are each
// inspected up to 16 MiB, and the process holds at most 96 MiB of them at once. A
// body past those limits, or one that cannot be parsed, still passes, and is
// counted in otelllm_sdk_dropped_total. No key, prompt or completion is recorded.
package llmhttp
