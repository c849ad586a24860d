// Package otelllm is what an LLM inference engine calls to say what it did.
// Traces, metrics and logs are all derived from those calls. Package setup wires
// them to OpenTelemetry and Prometheus.
//
// In the handler:
//
//	ctx, req := engine.StartRequest(ctx, otelllm.RequestInfo{ID: id, PromptTokens: n})
//	defer req.End()
//	req.Queued()
//
// In the scheduler's loop:
//
//	step := engine.StartStep()
//	step.DecodeRest() // for all that only decode
//	step.Schedule(req, promptTokens)
//	step.Output(req, 1)
//	step.Finish(req, otelllm.Stop)
//	step.End()
//
// Steps are optional: a [Request] can report its own outputs.
//
// # Causes
//
// Each request's record says why it took as long as it did. For a wait to have a
// cause, give the engine's limits in [EngineInfo], or call [Request.Waiting].
//
// # Concurrency
//
// An [Engine] and a [Request] are safe from any goroutine. A [Step] is used by
// one goroutine at a time, and steps may overlap. No call waits for an exporter,
// and a scrape holds the engine's lock only to ask for its status.
//
// # Misuse
//
// A nil handle does nothing, so a nil *Engine turns everything off. Late and
// repeated calls are normal, and are ignored. A call that makes no sense, such as
// a negative count, is ignored and counted. Nothing panics.
//
// # Time
//
// A call happens now, by the engine's clock, unless it is given [At]. Intervals
// use the monotonic clock.
//
// # Cost
//
// Nothing is allocated for a token, or for a step that is not sampled. A request
// that is not exported allocates twice, about 400 bytes each: its handle, and its
// stats for after its end. A step takes the engine's lock to start, to end, and for
// each request that it admits or evicts. Attributes, events and links are built only
// for spans that are exported, outside that lock.
package otelllm
