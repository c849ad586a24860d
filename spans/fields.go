package spans

import (
	"cmp"
	"encoding/hex"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/semconv"
)

// This file is the table of fields. A line gives a field's column in the history, its attribute on
// the span, its place in the record, and its meaning for the span reference. Spans, the recorder's
// replies, the history and the connector know the fields only from here. Both names are stored formats.

func (e *Engine) identityFields(t *Table) {
	t.add("model", semconv.Model, &e.Model, "the model served")
	t.add("provider", semconv.Provider, &e.Provider, "the kind of server, such as vllm")
	t.add("engine", semconv.EngineName, &e.Name, "tells apart a process's engines for one model")
	t.add("run", semconv.EngineRun, &e.Run, "random at each start of an engine; step numbers are unique within it")
	t.add("max_model_len", "otelllm.engine.max_model_len", &e.MaxModelLen, "the context length, which bounds the token buckets")
	t.add("max_adapters", "otelllm.engine.max_adapters", &e.MaxAdapters, "the most LoRA adapters in a batch")
	t.add("max_draft_tokens", "otelllm.engine.draft_tokens", &e.DraftTokens, "the longest speculative draft")
}

// limitFields are on no step, since steps are most of the spans.
func (e *Engine) limitFields(t *Table) {
	e.identityFields(t)
	t.add("max_sequences", "otelllm.engine.max_sequences", &e.MaxSequences, "the most requests that run at once")
	t.add("max_step_tokens", "otelllm.engine.max_step_tokens", &e.MaxStepTokens, "the most tokens in a step")
	t.add("kv_blocks", "otelllm.engine.kv_blocks", &e.KVBlocks, "the KV cache's blocks")
	t.add("block_size", "otelllm.engine.block_size", &e.BlockSize, "the tokens in a block")
	t.add("kv_tokens", "otelllm.engine.kv_tokens", &e.KVTokens, "the cache's capacity, if not their product")
	t.add("pipeline_stages", "otelllm.engine.pipeline_stages", &e.PipelineStages, "how many steps pass through the model at once")
	t.add("lockstep", "otelllm.engine.lockstep", &e.Lockstep, "true of a data-parallel rank whose steps wait for the others'")
}

func (e *Engine) fields(t *Table) {
	e.limitFields(t)
	settings := listSettings(e.CacheConfig)
	addValues(t, "", "otelllm.engine.cache_config", &settings, "the cache's settings, as name=value")
	if t.reading {
		e.CacheConfig = parseSettings(settings)
	}
}

func (e *Export) fields(t *Table) {
	if t.reading || t.describing {
		e.Weight = 1
	}
	t.add("weight", semconv.Weight, &e.Weight, "how many spans it stands for: 1/p if sampled at ratio p, 0 if only kept, 1 if absent")
	if !t.history {
		return
	}
	var traceID string
	if e.Span.TraceID.IsValid() {
		traceID = e.Span.TraceID.String()
	}
	t.add("trace_id", "", &traceID, "")
	if t.reading && len(traceID) == 2*len(e.Span.TraceID) {
		_, _ = hex.Decode(e.Span.TraceID[:], []byte(traceID)) // An id that is no id finds no trace.
	}
}

func (y *Tally) fields(t *Table) {
	t.add("tally_prompt_tokens", "otelllm.tally.prompt_tokens", &y.PromptTokens, "of the prompts that got their first output")
	t.add("tally_computed_tokens", "otelllm.tally.computed_tokens", &y.ComputedTokens, "the part known to be computed here")
	t.add("tally_cached_tokens", "otelllm.tally.cached_tokens", &y.CachedTokens, "the part in the local prefix cache")
	t.add("tally_transferred_tokens", "otelllm.tally.transferred_tokens", &y.TransferredTokens, "the part whose KV came from elsewhere")
	t.add("tally_output_tokens", "otelllm.tally.output_tokens", &y.OutputTokens, "tokens put out")
	t.add("tally_prefix_queries", "otelllm.tally.prefix_cache.queries", &y.PrefixCache.Queries, "tokens looked up in the prefix cache")
	t.add("tally_prefix_hits", "otelllm.tally.prefix_cache.hits", &y.PrefixCache.Hits, "those found")
	addList(t, "tally_gaps", &y.Gaps, func(t *Table, g *Gaps) {
		t.add("count", "otelllm.tally.gaps.counts", &g.Count, "the size of each group of like inter-token gaps").always()
		t.add("total_ns", "otelllm.tally.gaps.totals", &g.Total, "each group's sum").always()
	})
}

func (r *Request) fields(t *Table) {
	t.addEngine(&r.Engine, (*Engine).limitFields)
	r.identityFields(t)
	r.tokenFields(t)
	r.timeFields(t)
	r.endFields(t)
	r.Cache.fields(t)
	r.causeFields(t)
	r.Tally.fields(t)
	r.Export.fields(t)
	if t.history {
		r.historyFields(t)
	} else {
		r.spanFields(t)
	}
}

func (r *Request) identityFields(t *Table) {
	t.add("id", semconv.RequestID, &r.ID, "the engine's id for it")
	addValues(t, "aliases", semconv.Aliases, &r.Aliases, "its other ids, such as its client's")
	t.add("response_id", "gen_ai.response.id", &r.ResponseID, "the id in the reply")
	t.add("response_model", "gen_ai.response.model", &r.ResponseModel, "the model or adapter that answered")
	t.add("server", "otelllm.server", &r.Server, "ollama, llama.cpp or unknown, if only the proxy or the middleware saw it")
	t.add("tenant", semconv.Tenant, &r.Tenant, "whose it is")
	t.add("session", "gen_ai.conversation.id", &r.Session, "its session")
	t.add("in_callers_trace", "otelllm.in_callers_trace", &r.InCallersTrace, "true if the span has a parent, whose trace is the default session")
	t.add("role", "otelllm.role", (*string)(&r.Role), "parent or sequence, where n > 1")
	t.add("parent_id", "otelllm.parent_id", &r.ParentID, "a sequence's parent")
	t.add("operation", semconv.Operation, &r.Operation, "chat, text_completion, embeddings or the like")
	t.add("adapter", "otelllm.adapter", &r.Adapter, "the LoRA adapter")
	t.add("n", "gen_ai.request.n", &r.N, "the sequences asked for, under vLLM's name")
	t.add("max_tokens", "gen_ai.request.max_tokens", &r.MaxTokens, "the limit asked for")
}

func (r *Request) tokenFields(t *Table) {
	t.add("prompt_tokens", semconv.InputTokens, &r.PromptTokens, "the prompt's size")
	t.add("output_tokens", semconv.OutputTokens, &r.OutputTokens, "tokens put out")
	t.add("transferred_tokens", "otelllm.transferred_tokens", &r.TransferredTokens, "those of the prompt whose KV came from elsewhere")
	t.add("prior_tokens", "otelllm.prior_tokens", &r.PriorTokens, "those put out before this engine took it over")
	t.add("hidden_tokens", "otelllm.hidden_tokens", &r.HiddenTokens, "those made before the first output, and never sent")
	t.add("longest_sequence", "otelllm.longest_sequence", &r.LongestSequence, "a parent's most tokens in one sequence")
	t.add("outputs", "otelllm.outputs", &r.Outputs, "how often it put out tokens")
	t.add("prefill_tokens", semconv.PrefillTokens, &r.PrefillTokens, "tokens computed in its prefill")
	t.add("prefill_chunks", semconv.PrefillChunks, &r.PrefillChunks, "its steps up to the first output")
	t.add("preemptions", "otelllm.preemptions", &r.Preemptions, "its evictions")
}

func (r *Request) timeFields(t *Table) {
	if t.history {
		t.timestamp("arrived", "arrived_extra_ns", &r.Arrived)
		t.moment("duration_ns", "", &r.Ended, r.Arrived, "")
	}
	t.moment("queued_after_ns", "otelllm.queued_after", &r.Queued, r.Arrived, "from arrival until queued")
	t.moment("scheduled_after_ns", "otelllm.scheduled_after", &r.Scheduled, r.Arrived, "from arrival until its first step")
	t.add("handover_ns", "otelllm.handover", &r.Handover, "the first token's time from its step to the frontend")
	// The first token is counted from one of these, and the other is zero.
	ttftFrom, takenOver := time.Time{}, r.Arrived
	if r.PriorTokens == 0 && !r.Arrived.IsZero() {
		ttftFrom, takenOver = r.Arrived.Add(-r.Handover), time.Time{}
	}
	t.moment("ttft_ns", "gen_ai.latency.time_to_first_token", &r.FirstToken, ttftFrom, "from arrival until the first output, with that handover")
	t.moment("first_token_after_ns", "otelllm.first_token_after", &r.FirstToken, takenOver, "in its place, for a request with prior tokens")
	t.moment("decode_ns", "gen_ai.latency.time_in_model_decode", &r.LastToken, r.FirstToken, "from the first output until the last")
	t.moment("e2e_ns", "gen_ai.latency.e2e", &r.Finished, r.Arrived, "from arrival until the outcome was decided")
	t.add("scheduler_ns", "gen_ai.latency.time_in_scheduler", &r.StepTimes.Schedule, "the sum of its steps' schedule phases")
	t.add("forward_ns", "gen_ai.latency.time_in_model_forward", &r.StepTimes.Forward, "of their forward phases")
	t.add("execute_ns", "gen_ai.latency.time_in_model_execute", &r.StepTimes.Execute, "of their time from forward's start to sample's end")
	addList(t, "stages", &r.Stages, func(t *Table, stage *Interval) {
		t.add("name", "otelllm.stages.names", &stage.Name, "the stages reported").always()
		t.moment("after_ns", "otelllm.stages.starts", &stage.Start, r.Arrived, "their starts, after the arrival").always()
		t.add("duration_ns", "otelllm.stages.durations", &stage.Duration, "their durations").always()
	})
	t.add("budget_frontend_ns", "otelllm.budget.frontend", &r.Budget[PartFrontend], "before being queued, and after the last output")
	t.add("budget_queue_ns", "otelllm.budget.queue", &r.Budget[PartQueue], "waiting for the first step")
	t.add("budget_prefill_ns", "otelllm.budget.prefill", &r.Budget[PartPrefill], "in steps up to the first output")
	t.add("budget_decode_ns", "otelllm.budget.decode", &r.Budget[PartDecode], "in later steps in which nobody prefilled")
	t.add("budget_decode_shared_ns", "otelllm.budget.decode_shared", &r.Budget[PartDecodeShared], "in those in which another did")
	t.add("budget_preempted_ns", "otelllm.budget.preempted", &r.Budget[PartPreempted], "evicted")
	t.add("budget_recompute_ns", "otelllm.budget.recompute", &r.Budget[PartRecompute], "in steps from an eviction to the next output")
	t.add("budget_between_steps_ns", "otelllm.budget.between_steps", &r.Budget[PartBetweenSteps], "admitted, but in no step")
}

var stateNames = []string{StateArrived: "arrived", StateWaiting: "waiting", StateRunning: "running", StateDone: "done"}

func (r *Request) endFields(t *Table) {
	var openState string
	if !t.reading && r.Ended.IsZero() && !r.Arrived.IsZero() {
		openState = stateNames[r.State]
	}
	t.add("state", "otelllm.open.state", &openState, "arrived, waiting, running or done, on a recorder's span of an open request, which ends at the reading")
	if t.reading && openState == "" {
		r.State = StateDone
	} else if t.reading {
		r.State, r.Ended = State(max(slices.Index(stateNames, openState), 0)), time.Time{}
	}
	t.add("waiting_for", "otelllm.open.waiting_for", (*string)(&r.WaitingFor), "the cause that holds such a request up")
	t.add("outcome", semconv.Outcome, (*string)(&r.Outcome), "stop, length, abort, error, rejected or abandoned")
	t.add("error_type", semconv.ErrorType, &r.ErrorType, "the class of a failure or refusal, also of a step")
	t.add("corrupted", "otelllm.corrupted", &r.Corrupted, "true if the logits held a NaN")
	t.add("estimated", semconv.Estimated, &r.Estimated, "true if some times or counts were inferred; also on its child spans")
	t.add("slo", "otelllm.slo.result", (*string)(&r.Verdict.Result), "met, missed, failed, or unknown if what was measured cannot tell")
	addList(t, "slo_missed", &r.Verdict.Missed, func(t *Table, o *Objective) {
		t.add(Element, "otelllm.slo.missed", (*string)(o), "the objectives missed").always()
	})
}

func (c *Cache) fields(t *Table) {
	t.add("cache_missed_tokens", "otelllm.cache.missed_tokens", &c.MissedTokens, "those that a cache could have held, and did not")
	t.add("cache_reason", "otelllm.cache.reason", (*string)(&c.Reason), "evicted, changed or other_replica")
	t.add("cache_at_token", "otelllm.cache.at_token", &c.AtToken, "about where a changed prompt differs")
	t.add("cache_part", "otelllm.cache.part", &c.Part, "the message in which it differs")
	t.add("cache_replica", "otelllm.cache.replica", &c.Replica, "the other engine that had the tokens")
	t.add("cache_estimated", "otelllm.cache.estimated", &c.Estimated, "true if they were reckoned from text")
	t.add("cache_shared_with", "otelllm.cache.shared_with", &c.SharedWith, "the earlier request with the longest common prefix")
	t.add("cache_shared_tokens", "otelllm.cache.shared_tokens", &c.SharedTokens, "that prefix's length")
}

func (r *Request) causeFields(t *Table) {
	addList(t, "causes", &r.Causes, func(t *Table, d *Delay) {
		t.add("cause", "otelllm.causes.names", (*string)(&d.Cause), "the causes that took time, largest first").always()
		t.add("time_ns", "otelllm.causes.seconds", &d.Time, "their times").always()
		t.add("to_first_token_ns", "otelllm.causes.seconds_to_first_token", &d.ToFirstToken, "the parts before the first output").always()
		t.add("by_id", "otelllm.causes.by", &d.By, "the request with the largest hand in each, or an empty text")
		t.add("by_tenant", "otelllm.causes.by_tenants", &d.ByTenant, "their tenants")
		t.add("by_ns", "otelllm.causes.by_seconds", &d.ByTime, "the parts owed to those requests themselves")
		t.add("reason", "otelllm.causes.reasons", (*string)(&d.Reason), "what the engine was doing in each, such as gc")
		t.add("stack", "otelllm.causes.where", &d.Where, "the functions of its stack, innermost first")
	})
	t.add("causes_estimated", "otelllm.causes.estimated", &r.CausesEstimated, "true if they were inferred without steps, or own is a guess")
	t.add("engine_time_ns", "otelllm.engine_seconds", &r.EngineTime, "its share of its steps' time")
	t.add("delay_caused_ns", "otelllm.delay_caused_seconds", &r.DelayCaused, "what those shares cost all other requests")

	gap, length := &r.WorstGap, measured(r.LongestGap())
	t.add("worst_gap_ns", semconv.WorstGap, &length, "the longest time between two outputs")
	if t.reading {
		gap.Duration = length.Value
	}
	t.add("worst_gap_token", "otelllm.worst_gap.token", &gap.Token, "the token that ended it, counted from 1")
	t.add("worst_gap_preempted", "otelllm.worst_gap.preempted", &gap.Preempted, "true if the request was evicted during it")
	t.add("worst_gap_cause", "otelllm.worst_gap.cause", (*string)(&gap.Cause), "its largest cause but own, if that took a third; else own")
	t.add("worst_gap_cause_ns", "otelllm.worst_gap.cause_seconds", &gap.CauseTime, "that cause's part of it")
	t.add("worst_gap_by_id", "otelllm.worst_gap.by", &gap.By, "the request with the largest hand in that")
	t.add("worst_gap_by_tenant", "otelllm.worst_gap.by_tenant", &gap.ByTenant, "its tenant")
}

// historyFields are what a span has in its events, or in another form.
func (r *Request) historyFields(t *Table) {
	t.add("finish_reason", "", &r.FinishReason, "")
	t.add("cached_tokens", "", &r.CachedTokens, "")
	addList(t, "steps", &r.Steps, func(t *Table, steps *StepRange) {
		t.add("first", "", &steps.First, "")
		t.add("last", "", &steps.Last, "")
	})
	// The rest of these two would be a fifth of the history's requests, and can be looked up.
	t.add("first_step_number", "", &r.FirstStep.Number, "")
	t.add("first_token_step_number", "", &r.FirstTokenStep.Number, "")
	t.moment("worst_gap_ended_after_ns", "", &r.WorstGap.Ended, r.Arrived, "")
	t.nest("worst_gap_step_", (*eventStep)(&r.WorstGap.Step).fields)
	addList(t, "evictions", &r.Evictions, func(t *Table, e *Eviction) {
		t.moment("after_ns", "", &e.Preempted, r.Arrived, "")
		t.moment("resumed_after_ns", "", &e.Resumed, r.Arrived, "")
		t.nest("step_", (*eventStep)(&e.Step).fields)
	})
	if !t.reading {
		main, _ := r.MainCause()
		t.add("cause", "", (*string)(&main.Cause), "")
	}
}

// spanFields have the forms and names in which people and other tools look for them.
func (r *Request) spanFields(t *Table) {
	steps, reasons := formatRanges(r.Steps), []string{cmp.Or(r.FinishReason, string(r.Outcome))}
	if reasons[0] == "" {
		reasons = nil
	}
	cached := measured(r.CachedTokens.Value+r.TransferredTokens, r.CachedTokens.Known)
	local := measured(r.CachedTokens.Value, r.CachedTokens.Known && r.TransferredTokens > 0)
	t.add("", "otelllm.steps", &steps, `the steps that it was in, as in "12-40,55,57-60"`)
	addValues(t, "", "gen_ai.response.finish_reasons", &reasons, "the server's own reason or else the outcome, as a list of one")
	t.add("", "gen_ai.usage.cache_read.input_tokens", &cached, "the prompt's tokens found in a cache, local or external")
	t.add("", "otelllm.local_cached_tokens", &local, "those in the local one, if fewer")
	if !t.reading {
		return
	}
	r.Steps, r.CachedTokens = parseRanges(steps), cmp.Or(local, cached)
	if len(reasons) == 1 && reasons[0] != string(r.Outcome) {
		r.FinishReason = reasons[0]
	}
}

// derived is what follows from a request's fields, and is never read back.
type derived Request

func (d *derived) fields(t *Table) {
	r := (*Request)(d)
	culprit, _ := r.WorstGap.Culprit()
	main, _ := r.MainCause()
	t.add("", "gen_ai.usage.prompt_tokens", &r.PromptTokens, "the input tokens, under vLLM's name")
	t.add("", "gen_ai.usage.completion_tokens", &r.OutputTokens, "the output tokens, likewise")
	t.add("", "gen_ai.request.choice.count", new(measured(r.N, r.N > 1)), "n, if above 1")
	t.add("", "gen_ai.latency.time_in_queue", new(measured(r.QueueTime())), "from being queued until the first step")
	t.add("", "gen_ai.latency.time_in_model_prefill", new(measured(r.PrefillTime())), "from the first step until the first output")
	t.add("", "gen_ai.latency.time_in_model_inference", new(measured(r.InferenceTime())), "from the first step until the last output")
	t.add("", semconv.Culprit, &culprit.ID, "the worst gap's `by`, if its cause is prefill")
	t.add("", "otelllm.cause", (*string)(&main.Cause), "the largest cause but own, if it took 50 ms and 20% of the span (45% for prefill, batch and peer)")
	t.add("", "otelllm.summary", new(r.Summary()), "one sentence on why it took as long as it did")
}

// An eventStep is a key step as the attributes of an event.
type eventStep KeyStep

func (k *eventStep) fields(t *Table) {
	t.add("number", semconv.StepNumber, &k.Number, "counts an engine's steps from 1")
	t.add("duration_ns", "otelllm.step.duration", &k.Duration, "on events only").always()
	t.add("batch_size", semconv.StepBatchSize, &k.BatchSize, "its requests").always()
	t.add("prefill_tokens", "otelllm.step.prefill_tokens", &k.PrefillTokens, "tokens scheduled for prefill or recompute")
	t.add("heaviest_tokens", "otelllm.step.heaviest.tokens", &k.Heaviest.Tokens, "the most of those for one member; on an event, other than its own request")
	t.add("heaviest_id", "otelllm.step.heaviest.id", &k.Heaviest.ID, "that member")
}

func (s *Step) fields(t *Table) {
	t.addEngine(&s.Engine, (*Engine).identityFields)
	t.add("number", semconv.StepNumber, &s.Number, "")
	if t.history {
		t.timestamp("started", "started_extra_ns", &s.Start)
		t.moment("duration_ns", "", &s.End, s.Start, "")
		t.add("cache_reset", "", &s.CacheReset, "")
	}
	t.add("error_type", semconv.ErrorType, &s.ErrorType, "")
	t.add("overlap_ns", "otelllm.step.overlap", &s.Overlap, "its time before the previous step ended")
	t.add("stall_ns", "otelllm.step.stall", &s.Stall, "its excess, if it took far longer than its contents explain")
	t.add("slowdown_ns", "otelllm.step.slowdown", &s.Slowdown, "its excess while the engine stays slower for the same load")
	t.add("reason", "otelllm.step.reason", (*string)(&s.Reason), "what the engine was doing for most of either")
	t.add("stack", "otelllm.step.where", &s.Where, "the functions of its stack then, innermost first")
	addList(t, "phases", &s.Phases, func(t *Table, phase *Interval) {
		t.add("name", "otelllm.phases.names", &phase.Name, "the phases reported").always()
		t.moment("after_ns", "otelllm.phases.starts", &phase.Start, s.Start, "their starts, after the step's").always()
		t.add("duration_ns", "otelllm.phases.durations", &phase.Duration, "their durations").always()
		t.add("rank", "otelllm.phases.ranks", &phase.Rank, "their workers' ranks, or -1")
	})
	t.add("profiled", "otelllm.step.profiled", &s.Profiled, "true if a profiler slowed it down")
	addList(t, "operators", &s.Operators, func(t *Table, o *Operator) {
		t.add("name", "otelllm.operators.names", &o.Name, "a profiled step's operators or kernels").always()
		t.add("time_ns", "otelllm.operators.seconds", &o.Time, "their times").always()
	})
	s.batchFields(t)
	s.memoryFields(t)
	s.Tally.fields(t)
	s.Export.fields(t)
	t.add("links_omitted", "otelllm.step.links_omitted", &s.LinksOmitted, "sampled members that have no link")
}

func (s *Step) batchFields(t *Table) {
	t.add("batch_size", semconv.StepBatchSize, &s.BatchSize, "").always()
	t.add("prefill_tokens", "otelllm.step.prefill_tokens", &s.PrefillTokens, "")
	t.add("recompute_tokens", "otelllm.step.recompute_tokens", &s.RecomputeTokens, "the prefill tokens that followed an eviction")
	t.add("decode_tokens", "otelllm.step.decode_tokens", &s.DecodeTokens, "tokens scheduled for decoding")
	t.add("context_tokens", "otelllm.step.context_tokens", &s.ContextTokens, "the total context of the members that decode")
	t.add("prefill_attention", "otelllm.step.prefill_attention", &s.PrefillAttention, "the sum of each prefill chunk's tokens times its mean context")
	t.add("outputs", "otelllm.step.outputs", &s.Outputs, "members that put out tokens")
	t.add("heaviest_tokens", "otelllm.step.heaviest.tokens", &s.Heaviest.Tokens, "")
	t.add("heaviest_id", "otelllm.step.heaviest.id", &s.Heaviest.ID, "")
	t.add("admitted", "otelllm.step.admitted", &s.Admitted, "requests admitted or resumed")
	t.add("preempted", "otelllm.step.preempted", &s.Preempted, "requests evicted")
	t.add("preempted_aborted", "otelllm.step.preempted_aborted", &s.PreemptedAborted, "of those, the ones already aborted")
	t.add("finished", "otelllm.step.finished", &s.Finished, "requests that ended in it")
	t.add("running", "otelllm.step.running", &s.Running, "requests running after it")
	t.add("waiting", "otelllm.step.waiting", &s.Waiting, "requests waiting after it")
	t.add("drafts", "otelllm.step.drafts", &s.Speculation.Drafts, "members with a speculative draft")
	t.add("draft_tokens", "otelllm.step.draft_tokens", &s.Speculation.DraftTokens, "those drafts' tokens")
	addValues(t, "accepted_at", "otelllm.step.accepted_at", &s.Speculation.AcceptedAt, "for each position, the drafts accepted beyond it")
}

func (s *Step) memoryFields(t *Table) {
	external, multimodal := &s.ExternalCache, &s.MultimodalCache
	t.add("kv_usage", "otelllm.step.kv_usage", &s.KVUsage, "the KV cache's share in use, from 0 to 1")
	t.add("swap_usage", "otelllm.step.swap_usage", &s.SwapUsage, "the swap space's, likewise")
	t.add("swapped", "otelllm.step.swapped", &s.Swapped, "requests swapped out to CPU memory")
	t.add("external_cache_queries", "otelllm.step.external_cache.queries", countIf{&external.Value.Queries, &external.Known}, "tokens looked up in an external cache")
	t.add("external_cache_hits", "otelllm.step.external_cache.hits", countIf{&external.Value.Hits, &external.Known}, "those found")
	t.add("multimodal_cache_queries", "otelllm.step.multimodal_cache.queries", countIf{&multimodal.Value.Queries, &multimodal.Known}, "items looked up in the multimodal cache")
	t.add("multimodal_cache_hits", "otelllm.step.multimodal_cache.hits", countIf{&multimodal.Value.Hits, &multimodal.Known}, "those found")
}

func (l *Loss) fields(t *Table) {
	t.add("", "otelllm.loss.reason", (*string)(&l.Reason), "why something is missing")
	t.add("", "otelllm.loss.count", &l.Count, "how many spans, events or requests are, as the reason has it").always()
}
