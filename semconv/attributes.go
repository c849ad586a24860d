package semconv

import "go.opentelemetry.io/otel/attribute"

// The attributes by which spans are searched or labelled, or that are on child spans too.
// The table of fields in package spans names all the others, and says what each means.
const (
	Model         attribute.Key = "gen_ai.request.model"
	Provider      attribute.Key = "gen_ai.provider.name"
	EngineName    attribute.Key = "otelllm.engine.name"
	EngineRun     attribute.Key = "otelllm.engine.run"
	Weight        attribute.Key = "otelllm.weight"
	ErrorType     attribute.Key = "error.type"
	RequestID     attribute.Key = "gen_ai.request.id"
	Aliases       attribute.Key = "otelllm.aliases"
	Tenant        attribute.Key = "otelllm.tenant"
	Operation     attribute.Key = "gen_ai.operation.name"
	Outcome       attribute.Key = "otelllm.outcome"
	Estimated     attribute.Key = "otelllm.estimated"
	InputTokens   attribute.Key = "gen_ai.usage.input_tokens"
	OutputTokens  attribute.Key = "gen_ai.usage.output_tokens"
	PrefillTokens attribute.Key = "otelllm.prefill.tokens"
	PrefillChunks attribute.Key = "otelllm.prefill.chunks"
	WorstGap      attribute.Key = "otelllm.worst_gap.duration"
	Culprit       attribute.Key = "otelllm.worst_gap.culprit"
	StepNumber    attribute.Key = "otelllm.step.number"
	StepBatchSize attribute.Key = "otelllm.step.batch_size"
)
