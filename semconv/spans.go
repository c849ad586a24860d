package semconv

import "go.opentelemetry.io/otel/attribute"

// Spans.
const (
	// SpanRequest is one request, from its arrival until End. With n > 1 it is
	// the parent, and each sequence is a child of the same name.
	SpanRequest = "llm_request"
	// SpanQueue is a request's wait for its first step.
	SpanQueue = "queue"
	// SpanPrefill runs from a request's first step to its first output, and
	// links to both steps.
	SpanPrefill = "prefill"
	// SpanDecode runs from a request's first output to its last, and links to
	// the step that ended its worst gap.
	SpanDecode = "decode"
	// SpanPreempted is one spell that a request spent evicted. It links to the
	// step that evicted it.
	SpanPreempted = "preempted"
	// SpanScheduler is the root of a trace that holds consecutive steps.
	SpanScheduler = "scheduler"
	// SpanStep is one scheduler step. It links to some of its sampled members.
	SpanStep = "step"
	// SpanLoss marks a time from which something is missing in this output.
	SpanLoss = "otelllm.loss"
)

// Attributes that are in no record.
const (
	// EstimatedValues names what the proxy inferred: queue, first_token, output_tokens or budget.
	EstimatedValues attribute.Key = "otelllm.estimated_values"
	// Rank is the worker's, on the span of a phase.
	Rank attribute.Key = "otelllm.rank"
)

// Stages of a request. Each is a child span; an engine may name others.
const (
	// StageTokenize turns the prompt into tokens.
	StageTokenize = "tokenize"
	// StageEncode runs a multimodal encoder.
	StageEncode = "encode"
	// StageKVTransfer moves KV blocks between engines.
	StageKVTransfer = "kv_transfer"
	// StageKVOffload moves KV blocks to or from slower memory.
	StageKVOffload = "kv_offload"
	// StageDetokenize turns output tokens into text.
	StageDetokenize = "detokenize"
	// StageModelLoad is the wait for a model to be loaded.
	StageModelLoad = "model_load"
)

// Phases of a step. Each is a child span; an engine may name others.
const (
	// PhaseSchedule chooses the batch.
	PhaseSchedule = "schedule"
	// PhaseForward runs the model.
	PhaseForward = "forward"
	// PhaseSample picks the next tokens.
	PhaseSample = "sample"
)

// Events.
const (
	// EventQueued marks a request's entry into the scheduler's queue.
	EventQueued = "queued"
	// EventScheduled marks a request's admission, and describes its first step.
	EventScheduled = "scheduled"
	// EventFirstToken marks a request's first output, and describes its step.
	EventFirstToken = "first_token"
	// EventPreempted marks an eviction, and describes the step that made it.
	EventPreempted = "preempted"
	// EventResumed marks the admission that follows an eviction.
	EventResumed = "resumed"
	// EventWorstGap marks the end of a request's longest wait between two
	// outputs, and describes the step that ended it.
	EventWorstGap = "worst_gap"
	// EventFinished marks the moment at which a request's outcome was decided.
	EventFinished = "finished"
	// EventCacheReset is on a step at which the prefix cache was emptied.
	EventCacheReset = "prefix_cache_reset"
)
