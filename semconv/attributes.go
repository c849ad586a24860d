package semconv

import "go.opentelemetry.io/otel/attribute"

// On request, step and scheduler spans.
const (
	// Model is the model that the engine serves.
	Model attribute.Key = "gen_ai.request.model"
	// Provider is the kind of server, such as vllm.
	Provider attribute.Key = "gen_ai.provider.name"
	// EngineName tells apart the engines of one process that serve one model.
	EngineName attribute.Key = "otelllm.engine.name"
	// EngineRun is random, and new at each start of an engine. Step numbers are
	// unique within it.
	EngineRun attribute.Key = "otelllm.engine.run"
	// EngineMaxModelLen is the context length, which bounds the token buckets.
	EngineMaxModelLen attribute.Key = "otelllm.engine.max_model_len"
	// EngineMaxAdapters is how many LoRA adapters can share a batch.
	EngineMaxAdapters attribute.Key = "otelllm.engine.max_adapters"
	// EngineDraftTokens is the longest speculative draft.
	EngineDraftTokens attribute.Key = "otelllm.engine.draft_tokens"
	// EngineMaxSequences is the most requests that run at once. It and the next six
	// are on no step span.
	EngineMaxSequences attribute.Key = "otelllm.engine.max_sequences"
	// EngineMaxStepTokens is the most tokens that one step computes.
	EngineMaxStepTokens attribute.Key = "otelllm.engine.max_step_tokens"
	// EngineKVBlocks is the number of blocks in the KV cache.
	EngineKVBlocks attribute.Key = "otelllm.engine.kv_blocks"
	// EngineBlockSize is the number of tokens in a block.
	EngineBlockSize attribute.Key = "otelllm.engine.block_size"
	// EngineKVTokens is the cache's capacity, where that is not its blocks times their size.
	EngineKVTokens attribute.Key = "otelllm.engine.kv_tokens"
	// EnginePipelineStages is how many steps pass through the model at once.
	EnginePipelineStages attribute.Key = "otelllm.engine.pipeline_stages"
	// EngineLockstep is true of a data-parallel rank whose steps wait for the others'.
	EngineLockstep attribute.Key = "otelllm.engine.lockstep"
	// EngineCacheConfig lists the cache's settings as name=value. It is on
	// scheduler spans only.
	EngineCacheConfig attribute.Key = "otelllm.engine.cache_config"
	// Weight is how many spans this one stands for: 1/p when it was sampled at
	// ratio p, and 0 when it was only kept. Absent means 1.
	Weight attribute.Key = "otelllm.weight"
	// ErrorType is the class of a failure or refusal.
	ErrorType attribute.Key = "error.type"
)

// On request spans: what was asked, and how it ended.
const (
	// RequestID is the engine's id for the request.
	RequestID attribute.Key = "gen_ai.request.id"
	// Aliases lists its other ids, such as the one that its client knows.
	Aliases attribute.Key = "otelllm.aliases"
	// ResponseID is the id in the reply, such as chatcmpl-123.
	ResponseID attribute.Key = "gen_ai.response.id"
	// ResponseModel is the model or adapter that answered.
	ResponseModel attribute.Key = "gen_ai.response.model"
	// Server is ollama, llama.cpp or unknown, on a request that only the proxy or the middleware saw.
	Server attribute.Key = "otelllm.server"
	// Tenant is whose request it is.
	Tenant attribute.Key = "otelllm.tenant"
	// Session is the conversation that the request is a turn of.
	Session attribute.Key = "gen_ai.conversation.id"
	// InCallersTrace is true if the span has a parent. That trace is the default session.
	InCallersTrace attribute.Key = "otelllm.in_callers_trace"
	// ParentID is, on one of n > 1 sequences, the id of their parent.
	ParentID attribute.Key = "otelllm.parent_id"
	// Role is parent or sequence where n > 1, and otherwise absent.
	Role attribute.Key = "otelllm.role"
	// Operation is chat, text_completion, embeddings or the like.
	Operation attribute.Key = "gen_ai.operation.name"
	// Adapter is the LoRA adapter.
	Adapter attribute.Key = "otelllm.adapter"
	// MaxTokens is the limit that was asked for.
	MaxTokens attribute.Key = "gen_ai.request.max_tokens"
	// N is the number of sequences asked for, under vLLM's name.
	N attribute.Key = "gen_ai.request.n"
	// ChoiceCount is the same number, where it is not 1.
	ChoiceCount attribute.Key = "gen_ai.request.choice.count"
	// Outcome is stop, length, abort, error, rejected or abandoned.
	Outcome attribute.Key = "otelllm.outcome"
	// OpenState is arrived, waiting, running or done. Only a recorder's span of an open
	// request has it, and ends at the time of the reading.
	OpenState attribute.Key = "otelllm.open.state"
	// OpenWaitingFor is the cause for which such a request is not being served.
	OpenWaitingFor attribute.Key = "otelllm.open.waiting_for"
	// FinishReasons holds the server's own reason or else the outcome, as a list of one.
	FinishReasons attribute.Key = "gen_ai.response.finish_reasons"
	// Corrupted is true if the logits held a NaN.
	Corrupted attribute.Key = "otelllm.corrupted"
	// Estimated is true if some times or counts were inferred and not measured.
	// The phase spans carry it too.
	Estimated attribute.Key = "otelllm.estimated"
	// EstimatedValues names what was inferred, where the proxy knows: queue,
	// first_token, output_tokens or budget.
	EstimatedValues attribute.Key = "otelllm.estimated_values"
	// SLOResult is met, missed or failed, or unknown if what was measured cannot tell.
	SLOResult attribute.Key = "otelllm.slo.result"
	// SLOMissed lists the objectives that were missed.
	SLOMissed attribute.Key = "otelllm.slo.missed"
)

// On request spans: tokens and steps.
const (
	// InputTokens is the size of the prompt.
	InputTokens attribute.Key = "gen_ai.usage.input_tokens"
	// OutputTokens is the number of tokens put out.
	OutputTokens attribute.Key = "gen_ai.usage.output_tokens"
	// PromptTokens is the size of the prompt, under vLLM's name.
	PromptTokens attribute.Key = "gen_ai.usage.prompt_tokens"
	// CompletionTokens is the number of tokens put out, under vLLM's name.
	CompletionTokens attribute.Key = "gen_ai.usage.completion_tokens"
	// CachedTokens is the part of the prompt found in a cache, local or external.
	CachedTokens attribute.Key = "gen_ai.usage.cache_read.input_tokens"
	// LocalCachedTokens is the part found in the local prefix cache, where that is less.
	LocalCachedTokens attribute.Key = "otelllm.local_cached_tokens"
	// TransferredTokens is the part of the prompt whose KV came from elsewhere.
	TransferredTokens attribute.Key = "otelllm.transferred_tokens"
	// PriorTokens is what the request had put out before this engine took it over.
	PriorTokens attribute.Key = "otelllm.prior_tokens"
	// HiddenTokens is the part of the output that was made before the first output
	// and never sent.
	HiddenTokens attribute.Key = "otelllm.hidden_tokens"
	// LongestSequence is, on a parent, the most tokens that one sequence put out.
	LongestSequence attribute.Key = "otelllm.longest_sequence"
	// Outputs is the number of times that the request put out tokens.
	Outputs attribute.Key = "otelllm.outputs"
	// PrefillTokens is the number of tokens computed in the request's prefill.
	PrefillTokens attribute.Key = "otelllm.prefill.tokens"
	// PrefillChunks is the number of steps that it took to reach the first output.
	PrefillChunks attribute.Key = "otelllm.prefill.chunks"
	// Preemptions is the number of evictions.
	Preemptions attribute.Key = "otelllm.preemptions"
	// Steps lists the steps that the request was in, as in "12-40,55,57-60".
	Steps attribute.Key = "otelllm.steps"
)

// On request spans with a fingerprint: the prefix cache.
const (
	// CacheMissedTokens could have been found in a cache, and were not.
	CacheMissedTokens attribute.Key = "otelllm.cache.missed_tokens"
	// CacheReason is evicted, changed or other_replica.
	CacheReason attribute.Key = "otelllm.cache.reason"
	// CacheAtToken is about where a changed prompt differs.
	CacheAtToken attribute.Key = "otelllm.cache.at_token"
	// CachePart is the message in which it differs.
	CachePart attribute.Key = "otelllm.cache.part"
	// CacheReplica is the other engine that had the tokens.
	CacheReplica attribute.Key = "otelllm.cache.replica"
	// CacheEstimated is true if the tokens were reckoned from text.
	CacheEstimated attribute.Key = "otelllm.cache.estimated"
	// CacheSharedWith is the earlier request with the longest common prefix.
	CacheSharedWith attribute.Key = "otelllm.cache.shared_with"
	// CacheSharedTokens is that prefix's length.
	CacheSharedTokens attribute.Key = "otelllm.cache.shared_tokens"
)

// On request spans: times.
const (
	// QueuedAfter is the time from arrival until the request was queued.
	QueuedAfter attribute.Key = "otelllm.queued_after"
	// ScheduledAfter is the time from arrival until the start of its first step.
	ScheduledAfter attribute.Key = "otelllm.scheduled_after"
	// TimeToFirstToken is the time from arrival until the first output.
	TimeToFirstToken attribute.Key = "gen_ai.latency.time_to_first_token"
	// Handover is the part of the time to the first token from its step to the frontend.
	Handover attribute.Key = "otelllm.handover"
	// FirstTokenAfter is the time until the first output of a request with prior
	// tokens, whose real first token came from another engine.
	FirstTokenAfter attribute.Key = "otelllm.first_token_after"
	// EndToEnd is the time from arrival until the outcome was decided.
	EndToEnd attribute.Key = "gen_ai.latency.e2e"
	// TimeInQueue is the time from being queued until the first step.
	TimeInQueue attribute.Key = "gen_ai.latency.time_in_queue"
	// TimeInPrefill is the time from the first step until the first output.
	TimeInPrefill attribute.Key = "gen_ai.latency.time_in_model_prefill"
	// TimeInDecode is the time from the first output until the last.
	TimeInDecode attribute.Key = "gen_ai.latency.time_in_model_decode"
	// TimeInInference is the time from the first step until the last output.
	TimeInInference attribute.Key = "gen_ai.latency.time_in_model_inference"
	// TimeInScheduler sums the schedule phases of the request's steps.
	TimeInScheduler attribute.Key = "gen_ai.latency.time_in_scheduler"
	// TimeInForward sums the forward phases of the request's steps.
	TimeInForward attribute.Key = "gen_ai.latency.time_in_model_forward"
	// TimeInExecute sums, over those steps, the time from the start of forward
	// until the end of sample.
	TimeInExecute attribute.Key = "gen_ai.latency.time_in_model_execute"
	// StageNames lists the stages that were reported.
	StageNames attribute.Key = "otelllm.stages.names"
	// StageStarts gives, for each stage, its start after the arrival.
	StageStarts attribute.Key = "otelllm.stages.starts"
	// StageDurations gives each stage's duration.
	StageDurations attribute.Key = "otelllm.stages.durations"
)

// On request spans: where the time went. The budget's parts add up to the span.
const (
	// BudgetFrontend is the time before being queued and after the last output.
	BudgetFrontend attribute.Key = "otelllm.budget.frontend"
	// BudgetQueue is the time spent waiting for the first step.
	BudgetQueue attribute.Key = "otelllm.budget.queue"
	// BudgetPrefill is the time in steps up to the first output.
	BudgetPrefill attribute.Key = "otelllm.budget.prefill"
	// BudgetDecode is the time in later steps in which nobody prefilled.
	BudgetDecode attribute.Key = "otelllm.budget.decode"
	// BudgetDecodeShared is the time in later steps in which another member did.
	BudgetDecodeShared attribute.Key = "otelllm.budget.decode_shared"
	// BudgetPreempted is the time spent evicted.
	BudgetPreempted attribute.Key = "otelllm.budget.preempted"
	// BudgetRecompute is the time in steps from an eviction to the next output.
	BudgetRecompute attribute.Key = "otelllm.budget.recompute"
	// BudgetBetweenSteps is the time spent admitted but in no step.
	BudgetBetweenSteps attribute.Key = "otelllm.budget.between_steps"
	// WorstGap is the longest time between two outputs.
	WorstGap attribute.Key = "otelllm.worst_gap.duration"
	// WorstGapToken is the number, from 1, of the token that ended that gap.
	WorstGapToken attribute.Key = "otelllm.worst_gap.token"
	// WorstGapPreempted is true if the request was evicted during that gap.
	WorstGapPreempted attribute.Key = "otelllm.worst_gap.preempted"
	// WorstGapCause is the largest cause but own, if it took a third of that gap.
	// Otherwise it is own.
	WorstGapCause attribute.Key = "otelllm.worst_gap.cause"
	// WorstGapCauseTime is how much of the gap that cause took.
	WorstGapCauseTime attribute.Key = "otelllm.worst_gap.cause_seconds"
	// WorstGapBy is the request with the largest hand in that cause.
	WorstGapBy attribute.Key = "otelllm.worst_gap.by"
	// WorstGapByTenant is that request's tenant.
	WorstGapByTenant attribute.Key = "otelllm.worst_gap.by_tenant"
	// Culprit is that request again, if the cause is prefill.
	Culprit attribute.Key = "otelllm.worst_gap.culprit"
)

// On request spans: why it took so long. The causes add up to the span too.
const (
	// Summary is one sentence on why the request took as long as it did.
	Summary attribute.Key = "otelllm.summary"
	// Cause is the largest cause but own, if it took 50 ms and 20% of the span, or
	// 45% for prefill and batch.
	Cause attribute.Key = "otelllm.cause"
	// CauseNames lists the causes that took time, largest first.
	CauseNames attribute.Key = "otelllm.causes.names"
	// CauseSeconds gives each cause's time.
	CauseSeconds attribute.Key = "otelllm.causes.seconds"
	// CauseSecondsToFirstToken gives the part of each that came before the first output.
	CauseSecondsToFirstToken attribute.Key = "otelllm.causes.seconds_to_first_token"
	// CauseBy gives the request with the largest hand in each, or an empty text.
	CauseBy attribute.Key = "otelllm.causes.by"
	// CauseByTenants gives the tenants of those requests.
	CauseByTenants attribute.Key = "otelllm.causes.by_tenants"
	// CauseBySeconds gives the part of each cause's time that is owed to that request itself.
	CauseBySeconds attribute.Key = "otelllm.causes.by_seconds"
	// CauseReasons gives what the engine was doing in each, such as gc, or an empty text.
	CauseReasons attribute.Key = "otelllm.causes.reasons"
	// CauseWhere gives the functions of the engine's stack in each, innermost first.
	CauseWhere attribute.Key = "otelllm.causes.where"
	// CausesEstimated is true if the causes were inferred without steps, or own is a guess.
	CausesEstimated attribute.Key = "otelllm.causes.estimated"
	// EngineTime is the request's share of the time of its steps.
	EngineTime attribute.Key = "otelllm.engine_seconds"
	// DelayCaused is what the request's shares of its steps cost all other requests.
	DelayCaused attribute.Key = "otelllm.delay_caused_seconds"
)

// On step spans, and on the request events that describe a step.
const (
	// StepNumber counts an engine's steps from 1.
	StepNumber attribute.Key = "otelllm.step.number"
	// StepDuration is the step's duration. It is on events only.
	StepDuration attribute.Key = "otelllm.step.duration"
	// StepBatchSize is the number of requests in the step.
	StepBatchSize attribute.Key = "otelllm.step.batch_size"
	// StepPrefillTokens is the number of tokens scheduled for prefill or recompute.
	StepPrefillTokens attribute.Key = "otelllm.step.prefill_tokens"
	// StepHeaviestID is the member with the most of those tokens. An event
	// leaves its own request out of the choice.
	StepHeaviestID attribute.Key = "otelllm.step.heaviest.id"
	// StepHeaviestTokens is that member's share of them.
	StepHeaviestTokens attribute.Key = "otelllm.step.heaviest.tokens"
)

// On step spans only.
const (
	// StepRecomputeTokens is the part of the prefill tokens that followed an eviction.
	StepRecomputeTokens attribute.Key = "otelllm.step.recompute_tokens"
	// StepDecodeTokens is the number of tokens scheduled for decoding.
	StepDecodeTokens attribute.Key = "otelllm.step.decode_tokens"
	// StepContextTokens is the total context of the members that decode.
	StepContextTokens attribute.Key = "otelllm.step.context_tokens"
	// StepPrefillAttention is the sum, over chunks of prefill, of their tokens times
	// their mean context.
	StepPrefillAttention attribute.Key = "otelllm.step.prefill_attention"
	// StepOverlap is the part of the step that passed before the previous one ended.
	StepOverlap attribute.Key = "otelllm.step.overlap"
	// StepStall is the excess of a step that took far longer than its contents explain.
	StepStall attribute.Key = "otelllm.step.stall"
	// StepSlowdown is the excess while the engine stays slower than it was for the same load.
	StepSlowdown attribute.Key = "otelllm.step.slowdown"
	// StepReason is what the engine was doing for most of a stall or a slowdown.
	StepReason attribute.Key = "otelllm.step.reason"
	// StepWhere is the functions of the engine's stack then, innermost first.
	StepWhere attribute.Key = "otelllm.step.where"
	// StepProfiled is true if a profiler slowed the step down.
	StepProfiled attribute.Key = "otelllm.step.profiled"
	// OperatorNames lists the operators or kernels of a profiled step.
	OperatorNames attribute.Key = "otelllm.operators.names"
	// OperatorSeconds gives each operator's time.
	OperatorSeconds attribute.Key = "otelllm.operators.seconds"
	// StepOutputs is the number of members that put out tokens.
	StepOutputs attribute.Key = "otelllm.step.outputs"
	// StepAdmitted is the number of requests that the step admitted or resumed.
	StepAdmitted attribute.Key = "otelllm.step.admitted"
	// StepPreempted is the number of requests that it evicted.
	StepPreempted attribute.Key = "otelllm.step.preempted"
	// StepPreemptedAborted is the number of those that had already been aborted.
	StepPreemptedAborted attribute.Key = "otelllm.step.preempted_aborted"
	// StepFinished is the number of requests that ended in it.
	StepFinished attribute.Key = "otelllm.step.finished"
	// StepRunning is the number of requests running after it.
	StepRunning attribute.Key = "otelllm.step.running"
	// StepWaiting is the number of requests waiting after it.
	StepWaiting attribute.Key = "otelllm.step.waiting"
	// StepKVUsage is the share of the KV cache in use, from 0 to 1.
	StepKVUsage attribute.Key = "otelllm.step.kv_usage"
	// StepSwapped is the number of requests swapped out to CPU memory.
	StepSwapped attribute.Key = "otelllm.step.swapped"
	// StepSwapUsage is the share of the swap space in use, from 0 to 1.
	StepSwapUsage attribute.Key = "otelllm.step.swap_usage"
	// StepExternalQueries is the number of tokens looked up in an external cache.
	StepExternalQueries attribute.Key = "otelllm.step.external_cache.queries"
	// StepExternalHits is the number found there.
	StepExternalHits attribute.Key = "otelllm.step.external_cache.hits"
	// StepMultimodalQueries is the number of items looked up in the multimodal cache.
	StepMultimodalQueries attribute.Key = "otelllm.step.multimodal_cache.queries"
	// StepMultimodalHits is the number found there.
	StepMultimodalHits attribute.Key = "otelllm.step.multimodal_cache.hits"
	// StepDrafts is the number of members with a speculative draft.
	StepDrafts attribute.Key = "otelllm.step.drafts"
	// StepDraftTokens is the number of tokens in those drafts.
	StepDraftTokens attribute.Key = "otelllm.step.draft_tokens"
	// StepAcceptedAt gives, for each position, the drafts accepted beyond it.
	StepAcceptedAt attribute.Key = "otelllm.step.accepted_at"
	// StepLinksOmitted is the number of sampled members that have no link.
	StepLinksOmitted attribute.Key = "otelllm.step.links_omitted"
	// PhaseNames lists the phases that were reported.
	PhaseNames attribute.Key = "otelllm.phases.names"
	// PhaseStarts gives, for each phase, its start after the step's.
	PhaseStarts attribute.Key = "otelllm.phases.starts"
	// PhaseDurations gives each phase's duration.
	PhaseDurations attribute.Key = "otelllm.phases.durations"
	// PhaseRanks gives each phase's worker rank, or -1.
	PhaseRanks attribute.Key = "otelllm.phases.ranks"
	// Rank is the worker's rank, on the span of a phase.
	Rank attribute.Key = "otelllm.rank"
)

// What a span adds to the token counters. A step has these for its members, and
// a request only for what happened outside a step, so they can be summed over
// all spans.
const (
	// TallyPromptTokens is the size of the prompts that got their first output.
	TallyPromptTokens attribute.Key = "otelllm.tally.prompt_tokens"
	// TallyComputedTokens is the part of those known to have been computed here.
	TallyComputedTokens attribute.Key = "otelllm.tally.computed_tokens"
	// TallyCachedTokens is the part found in the local prefix cache.
	TallyCachedTokens attribute.Key = "otelllm.tally.cached_tokens"
	// TallyTransferredTokens is the part whose KV came from elsewhere.
	TallyTransferredTokens attribute.Key = "otelllm.tally.transferred_tokens"
	// TallyOutputTokens is the number of tokens put out.
	TallyOutputTokens attribute.Key = "otelllm.tally.output_tokens"
	// TallyPrefixQueries is the number of tokens looked up in the prefix cache.
	TallyPrefixQueries attribute.Key = "otelllm.tally.prefix_cache.queries"
	// TallyPrefixHits is the number found there.
	TallyPrefixHits attribute.Key = "otelllm.tally.prefix_cache.hits"
	// TallyGapCounts gives the size of each group of like inter-token gaps.
	TallyGapCounts attribute.Key = "otelllm.tally.gaps.counts"
	// TallyGapTotals gives the sum of the gaps in each group.
	TallyGapTotals attribute.Key = "otelllm.tally.gaps.totals"
)
