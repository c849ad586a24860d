package spans

import (
	"github.com/otelllm/otelllm-go/semconv"
)

// This file is the table of fields. A line gives a field its column in the history, its
// attribute on the span, and its place in the record. Spans, the recorder's replies, the history
// and the connector know the fields only from here. A column's name is a stored format.

func (e *Engine) fields(t *table) {
	t.add("model", semconv.Model, &e.Model)
	t.add("provider", semconv.Provider, &e.Provider)
	t.add("engine", semconv.EngineName, &e.Name)
	t.add("run", semconv.EngineRun, &e.Run)
	t.add("max_model_len", semconv.EngineMaxModelLen, &e.MaxModelLen)
	t.add("max_adapters", semconv.EngineMaxAdapters, &e.MaxAdapters)
	t.add("max_draft_tokens", semconv.EngineDraftTokens, &e.DraftTokens)
}

// limitFields are on no step, since steps are most of the spans.
func (e *Engine) limitFields(t *table) {
	t.add("max_sequences", semconv.EngineMaxSequences, &e.MaxSequences)
	t.add("max_step_tokens", semconv.EngineMaxStepTokens, &e.MaxStepTokens)
	t.add("kv_blocks", semconv.EngineKVBlocks, &e.KVBlocks)
	t.add("block_size", semconv.EngineBlockSize, &e.BlockSize)
	t.add("kv_tokens", semconv.EngineKVTokens, &e.KVTokens)
	t.add("pipeline_stages", semconv.EnginePipelineStages, &e.PipelineStages)
	t.add("lockstep", semconv.EngineLockstep, &e.Lockstep)
}

func (row *Row) cacheConfigField(t *table) {
	addValues(t, "cache_config", semconv.EngineCacheConfig, &row.cacheConfig)
}

func (e *Export) fields(t *table) {
	t.add("trace_id", "", e.Span.TraceID[:])
	t.add("weight", semconv.Weight, &e.Weight)
}

func (y *Tally) fields(t *table) {
	t.add("tally_prompt_tokens", semconv.TallyPromptTokens, &y.PromptTokens)
	t.add("tally_computed_tokens", semconv.TallyComputedTokens, &y.ComputedTokens)
	t.add("tally_cached_tokens", semconv.TallyCachedTokens, &y.CachedTokens)
	t.add("tally_transferred_tokens", semconv.TallyTransferredTokens, &y.TransferredTokens)
	t.add("tally_output_tokens", semconv.TallyOutputTokens, &y.OutputTokens)
	t.add("tally_prefix_queries", semconv.TallyPrefixQueries, &y.PrefixCache.Queries)
	t.add("tally_prefix_hits", semconv.TallyPrefixHits, &y.PrefixCache.Hits)
	addList(t, "tally_gaps", &y.Gaps, func(t *table, g *Gaps) {
		t.add("count", semconv.TallyGapCounts, &g.Count).always()
		t.add("total_ns", semconv.TallyGapTotals, &g.Total).always()
	})
}

func (r *flatRequest) fields(t *table) {
	t.add("id", semconv.RequestID, &r.ID)
	addValues(t, "aliases", semconv.Aliases, &r.Aliases)
	t.add("response_id", semconv.ResponseID, &r.ResponseID)
	t.add("response_model", semconv.ResponseModel, &r.ResponseModel)
	t.add("server", semconv.Server, &r.Server)
	t.add("tenant", semconv.Tenant, &r.Tenant)
	t.add("session", semconv.Session, &r.Session)
	t.add("in_callers_trace", semconv.InCallersTrace, &r.InCallersTrace)
	t.add("role", semconv.Role, (*string)(&r.Role))
	t.add("parent_id", semconv.ParentID, &r.ParentID)
	t.add("operation", semconv.Operation, &r.Operation)
	t.add("adapter", semconv.Adapter, &r.Adapter)
	t.add("n", semconv.N, &r.N)
	t.add("max_tokens", semconv.MaxTokens, &r.MaxTokens)
	t.add("state", semconv.OpenState, &r.openState)
	t.add("waiting_for", semconv.OpenWaitingFor, (*string)(&r.WaitingFor))
	t.add("outcome", semconv.Outcome, (*string)(&r.Outcome))
	t.add("finish_reason", "", &r.FinishReason)
	t.add("error_type", semconv.ErrorType, &r.ErrorType)
	t.add("corrupted", semconv.Corrupted, &r.Corrupted)
	t.add("estimated", semconv.Estimated, &r.Estimated)
	t.add("slo", semconv.SLOResult, (*string)(&r.Verdict.Result))
	addList(t, "slo_missed", &r.Verdict.Missed, func(t *table, o *Objective) { t.add(Element, semconv.SLOMissed, (*string)(o)).always() })
	r.timeFields(t)
	r.tokenFields(t)
	r.Cache.fields(t)
	r.causeFields(t)
	r.stepFields(t)
	r.Tally.fields(t)
	r.Export.fields(t)
}

func (r *flatRequest) timeFields(t *table) {
	t.add("arrived", "", &r.Arrived)
	t.moment("duration_ns", "", &r.Ended, &r.Arrived)
	t.moment("queued_after_ns", semconv.QueuedAfter, &r.Queued, &r.Arrived)
	t.moment("scheduled_after_ns", semconv.ScheduledAfter, &r.Scheduled, &r.Arrived)
	t.add("handover_ns", semconv.Handover, &r.Handover)
	t.moment("ttft_ns", semconv.TimeToFirstToken, &r.FirstToken, &r.ttftFrom)
	t.moment("first_token_after_ns", semconv.FirstTokenAfter, &r.FirstToken, &r.takenOver)
	t.moment("decode_ns", semconv.TimeInDecode, &r.LastToken, &r.FirstToken)
	t.moment("e2e_ns", semconv.EndToEnd, &r.Finished, &r.Arrived)
	t.add("scheduler_ns", semconv.TimeInScheduler, &r.StepTimes.Schedule)
	t.add("forward_ns", semconv.TimeInForward, &r.StepTimes.Forward)
	t.add("execute_ns", semconv.TimeInExecute, &r.StepTimes.Execute)
	addList(t, "stages", &r.Stages, func(t *table, stage *Interval) {
		t.add("name", semconv.StageNames, &stage.Name).always()
		t.moment("after_ns", semconv.StageStarts, &stage.Start, &r.Arrived).always()
		t.add("duration_ns", semconv.StageDurations, &stage.Duration).always()
	})
	for part, key := range partKeys {
		t.add("budget_"+Part(part).String()+"_ns", key, &r.Budget[part])
	}
}

func (r *flatRequest) tokenFields(t *table) {
	t.add("prompt_tokens", semconv.InputTokens, &r.PromptTokens)
	t.add("output_tokens", semconv.OutputTokens, &r.OutputTokens)
	t.add("cached_tokens", "", &r.CachedTokens)
	t.add("", semconv.CachedTokens, &r.cacheRead)
	t.add("", semconv.LocalCachedTokens, &r.CachedTokens.Value).when(&r.partlyTransferred)
	t.add("transferred_tokens", semconv.TransferredTokens, &r.TransferredTokens)
	t.add("prior_tokens", semconv.PriorTokens, &r.PriorTokens)
	t.add("hidden_tokens", semconv.HiddenTokens, &r.HiddenTokens)
	t.add("longest_sequence", semconv.LongestSequence, &r.LongestSequence)
	t.add("outputs", semconv.Outputs, &r.Outputs)
	t.add("prefill_tokens", semconv.PrefillTokens, &r.PrefillTokens)
	t.add("prefill_chunks", semconv.PrefillChunks, &r.PrefillChunks)
}

func (c *Cache) fields(t *table) {
	t.add("cache_missed_tokens", semconv.CacheMissedTokens, &c.MissedTokens)
	t.add("cache_reason", semconv.CacheReason, (*string)(&c.Reason))
	t.add("cache_at_token", semconv.CacheAtToken, &c.AtToken)
	t.add("cache_part", semconv.CachePart, &c.Part)
	t.add("cache_replica", semconv.CacheReplica, &c.Replica)
	t.add("cache_estimated", semconv.CacheEstimated, &c.Estimated)
	t.add("cache_shared_with", semconv.CacheSharedWith, &c.SharedWith)
	t.add("cache_shared_tokens", semconv.CacheSharedTokens, &c.SharedTokens)
}

func (r *flatRequest) causeFields(t *table) {
	addList(t, "causes", &r.Causes, func(t *table, d *Delay) {
		t.add("cause", semconv.CauseNames, (*string)(&d.Cause)).always()
		t.add("time_ns", semconv.CauseSeconds, &d.Time).always()
		t.add("to_first_token_ns", semconv.CauseSecondsToFirstToken, &d.ToFirstToken).always()
		t.add("by_id", semconv.CauseBy, &d.By)
		t.add("by_tenant", semconv.CauseByTenants, &d.ByTenant)
		t.add("by_ns", semconv.CauseBySeconds, &d.ByTime)
		t.add("reason", semconv.CauseReasons, (*string)(&d.Reason))
		t.add("stack", semconv.CauseWhere, &d.Where)
	})
	t.add("causes_estimated", semconv.CausesEstimated, &r.CausesEstimated)
	t.add("engine_time_ns", semconv.EngineTime, &r.EngineTime)
	t.add("delay_caused_ns", semconv.DelayCaused, &r.DelayCaused)

	gap := &r.WorstGap
	t.add("worst_gap_ns", semconv.WorstGap, &gap.Duration).when(&r.hasGap)
	t.add("worst_gap_token", semconv.WorstGapToken, &gap.Token)
	t.moment("worst_gap_ended_after_ns", "", &gap.Ended, &r.Arrived)
	t.add("worst_gap_preempted", semconv.WorstGapPreempted, &gap.Preempted)
	t.add("worst_gap_cause", semconv.WorstGapCause, (*string)(&gap.Cause))
	t.add("worst_gap_cause_ns", semconv.WorstGapCauseTime, &gap.CauseTime)
	t.add("worst_gap_by_id", semconv.WorstGapBy, &gap.By)
	t.add("worst_gap_by_tenant", semconv.WorstGapByTenant, &gap.ByTenant)
}

// stepFields are mostly on the span's events, and not among its attributes.
func (r *flatRequest) stepFields(t *table) {
	addList(t, "steps", &r.Steps, func(t *table, steps *StepRange) {
		t.add("first", "", &steps.First)
		t.add("last", "", &steps.Last)
	})
	// The rest of these two would be a fifth of the history's requests, and can be looked up.
	t.add("first_step_number", "", &r.FirstStep.Number)
	t.add("first_token_step_number", "", &r.FirstTokenStep.Number)
	t.nest("worst_gap_step_", r.WorstGap.Step.fields)
	t.add("preemptions", semconv.Preemptions, &r.Preemptions)
	addList(t, "evictions", &r.Evictions, func(t *table, e *Eviction) {
		t.moment("after_ns", "", &e.Preempted, &r.Arrived)
		t.moment("resumed_after_ns", "", &e.Resumed, &r.Arrived)
		t.nest("step_", e.Step.fields)
	})
}

func (k *KeyStep) fields(t *table) {
	t.add("number", semconv.StepNumber, &k.Number)
	t.add("duration_ns", semconv.StepDuration, &k.Duration).always()
	t.add("batch_size", semconv.StepBatchSize, &k.BatchSize).always()
	t.add("prefill_tokens", semconv.StepPrefillTokens, &k.PrefillTokens)
	t.add("heaviest_tokens", semconv.StepHeaviestTokens, &k.Heaviest.Tokens)
	t.add("heaviest_id", semconv.StepHeaviestID, &k.Heaviest.ID)
}

func (s *Step) fields(t *table) {
	t.add("number", semconv.StepNumber, &s.Number)
	t.add("started", "", &s.Start)
	t.moment("duration_ns", "", &s.End, &s.Start)
	t.add("error_type", semconv.ErrorType, &s.ErrorType)
	t.add("overlap_ns", semconv.StepOverlap, &s.Overlap)
	t.add("stall_ns", semconv.StepStall, &s.Stall)
	t.add("slowdown_ns", semconv.StepSlowdown, &s.Slowdown)
	t.add("reason", semconv.StepReason, (*string)(&s.Reason))
	t.add("stack", semconv.StepWhere, &s.Where)
	addList(t, "phases", &s.Phases, func(t *table, phase *Interval) {
		t.add("name", semconv.PhaseNames, &phase.Name).always()
		t.moment("after_ns", semconv.PhaseStarts, &phase.Start, &s.Start).always()
		t.add("duration_ns", semconv.PhaseDurations, &phase.Duration).always()
		t.add("rank", semconv.PhaseRanks, &phase.Rank)
	})
	t.add("profiled", semconv.StepProfiled, &s.Profiled)
	addList(t, "operators", &s.Operators, func(t *table, o *Operator) {
		t.add("name", semconv.OperatorNames, &o.Name).always()
		t.add("time_ns", semconv.OperatorSeconds, &o.Time).always()
	})
	s.batchFields(t)
	s.memoryFields(t)
	s.Tally.fields(t)
	s.Export.fields(t)
	t.add("links_omitted", semconv.StepLinksOmitted, &s.LinksOmitted)
}

func (s *Step) batchFields(t *table) {
	t.add("batch_size", semconv.StepBatchSize, &s.BatchSize).always()
	t.add("prefill_tokens", semconv.StepPrefillTokens, &s.PrefillTokens)
	t.add("recompute_tokens", semconv.StepRecomputeTokens, &s.RecomputeTokens)
	t.add("decode_tokens", semconv.StepDecodeTokens, &s.DecodeTokens)
	t.add("context_tokens", semconv.StepContextTokens, &s.ContextTokens)
	t.add("prefill_attention", semconv.StepPrefillAttention, &s.PrefillAttention)
	t.add("outputs", semconv.StepOutputs, &s.Outputs)
	t.add("heaviest_tokens", semconv.StepHeaviestTokens, &s.Heaviest.Tokens)
	t.add("heaviest_id", semconv.StepHeaviestID, &s.Heaviest.ID)
	t.add("admitted", semconv.StepAdmitted, &s.Admitted)
	t.add("preempted", semconv.StepPreempted, &s.Preempted)
	t.add("preempted_aborted", semconv.StepPreemptedAborted, &s.PreemptedAborted)
	t.add("finished", semconv.StepFinished, &s.Finished)
	t.add("running", semconv.StepRunning, &s.Running)
	t.add("waiting", semconv.StepWaiting, &s.Waiting)
	t.add("drafts", semconv.StepDrafts, &s.Speculation.Drafts)
	t.add("draft_tokens", semconv.StepDraftTokens, &s.Speculation.DraftTokens)
	addValues(t, "accepted_at", semconv.StepAcceptedAt, &s.Speculation.AcceptedAt)
}

func (s *Step) memoryFields(t *table) {
	external, multimodal := &s.ExternalCache, &s.MultimodalCache
	t.add("kv_usage", semconv.StepKVUsage, &s.KVUsage)
	t.add("swap_usage", semconv.StepSwapUsage, &s.SwapUsage)
	t.add("swapped", semconv.StepSwapped, &s.Swapped)
	t.add("external_cache_queries", semconv.StepExternalQueries, &external.Value.Queries).when(&external.Known)
	t.add("external_cache_hits", semconv.StepExternalHits, &external.Value.Hits).when(&external.Known)
	t.add("multimodal_cache_queries", semconv.StepMultimodalQueries, &multimodal.Value.Queries).when(&multimodal.Known)
	t.add("multimodal_cache_hits", semconv.StepMultimodalHits, &multimodal.Value.Hits).when(&multimodal.Known)
	t.add("cache_reset", "", &s.CacheReset)
}
