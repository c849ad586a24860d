package spans

import (
	"time"

	"github.com/otelllm/otelllm-go/semconv"
)

// This file maps each field of each record to its attribute.

// stepFields are all that a step says of its engine. Steps are most of the spans.
func (e *Engine) stepFields(c *codec) {
	c.text(semconv.Model, &e.Model)
	c.text(semconv.Provider, &e.Provider)
	c.text(semconv.EngineName, &e.Name)
	c.text(semconv.EngineRun, &e.Run)
	c.count(semconv.EngineMaxModelLen, &e.MaxModelLen)
	c.count(semconv.EngineMaxAdapters, &e.MaxAdapters)
	c.count(semconv.EngineDraftTokens, &e.DraftTokens)
}

func (e *Engine) fields(c *codec) {
	e.stepFields(c)
	c.count(semconv.EngineMaxSequences, &e.MaxSequences)
	c.count(semconv.EngineMaxStepTokens, &e.MaxStepTokens)
	c.count(semconv.EngineKVBlocks, &e.KVBlocks)
	c.count(semconv.EngineBlockSize, &e.BlockSize)
}

func (e *Export) fields(c *codec) {
	c.ratioIf(semconv.Weight, &e.Weight, e.Weight != 1)
}

func (t *Tally) fields(c *codec) {
	c.count(semconv.TallyPromptTokens, &t.PromptTokens)
	c.count(semconv.TallyComputedTokens, &t.ComputedTokens)
	c.count(semconv.TallyCachedTokens, &t.CachedTokens)
	c.count(semconv.TallyTransferredTokens, &t.TransferredTokens)
	c.count(semconv.TallyOutputTokens, &t.OutputTokens)
	c.count(semconv.TallyPrefixQueries, &t.PrefixCache.Queries)
	c.count(semconv.TallyPrefixHits, &t.PrefixCache.Hits)
	c.gaps(&t.Gaps)
}

func (r *Request) fields(c *codec) {
	r.Engine.fields(c)
	r.Export.fields(c)
	c.text(semconv.RequestID, &r.ID)
	c.texts(semconv.Aliases, &r.Aliases)
	c.text(semconv.Tenant, &r.Tenant)
	c.text(semconv.Role, (*string)(&r.Role))
	c.text(semconv.ParentID, &r.ParentID)
	c.text(semconv.Operation, &r.Operation)
	c.text(semconv.Adapter, &r.Adapter)
	c.count(semconv.N, &r.N)
	c.optionalCount(semconv.MaxTokens, &r.MaxTokens)
	c.text(semconv.Outcome, (*string)(&r.Outcome))
	c.text(semconv.ErrorType, &r.ErrorType)
	c.flag(semconv.Corrupted, &r.Corrupted)
	c.flag(semconv.Estimated, &r.Estimated)

	c.optionalCount(semconv.InputTokens, &r.PromptTokens)
	c.optionalCount(semconv.OutputTokens, &r.OutputTokens)
	c.optionalCount(semconv.CachedTokens, &r.CachedTokens)
	c.count(semconv.TransferredTokens, &r.TransferredTokens)
	c.count(semconv.PriorTokens, &r.PriorTokens)
	c.count(semconv.HiddenTokens, &r.HiddenTokens)
	c.optionalCount(semconv.LongestSequence, &r.LongestSequence)
	c.count(semconv.Outputs, &r.Outputs)
	c.count(semconv.PrefillTokens, &r.PrefillTokens)
	c.count(semconv.PrefillChunks, &r.PrefillChunks)
	c.count(semconv.Preemptions, &r.Preemptions)
	c.stepRanges(&r.Steps)

	r.timeFields(c)
	r.causeFields(c)
	r.Tally.fields(c)
}

func (r *Request) timeFields(c *codec) {
	c.moment(semconv.QueuedAfter, &r.Queued, r.Arrived)
	c.moment(semconv.ScheduledAfter, &r.Scheduled, r.Arrived)
	if c.duration(semconv.Handover, &r.Handover); r.PriorTokens == 0 {
		c.moment(semconv.TimeToFirstToken, &r.FirstToken, r.Arrived.Add(-r.Handover))
	} else {
		c.moment(semconv.FirstTokenAfter, &r.FirstToken, r.Arrived)
	}
	c.moment(semconv.TimeInDecode, &r.LastToken, r.FirstToken)
	c.moment(semconv.EndToEnd, &r.Finished, r.Arrived)
	c.optionalDuration(semconv.TimeInScheduler, &r.StepTimes.Schedule)
	c.optionalDuration(semconv.TimeInForward, &r.StepTimes.Forward)
	c.optionalDuration(semconv.TimeInExecute, &r.StepTimes.Execute)
	c.intervals(semconv.StageNames, semconv.StageStarts, semconv.StageDurations, &r.Stages, r.Arrived)
}

func (r *Request) causeFields(c *codec) {
	for part, key := range partKeys {
		c.duration(key, &r.Budget[part])
	}
	c.causes(&r.Causes)
	c.flag(semconv.CausesEstimated, &r.CausesEstimated)
	c.duration(semconv.EngineTime, &r.EngineTime)
	if gap := &r.WorstGap; c.count(semconv.WorstGapToken, &gap.Token) {
		c.durationIf(semconv.WorstGap, &gap.Duration, true)
		c.flag(semconv.WorstGapPreempted, &gap.Preempted)
		c.text(semconv.WorstGapCause, (*string)(&gap.Cause))
		c.duration(semconv.WorstGapCauseTime, &gap.CauseTime)
		c.text(semconv.WorstGapBy, &gap.By)
		c.text(semconv.WorstGapByTenant, &gap.ByTenant)
	}
	if c.text(semconv.SLOResult, (*string)(&r.Verdict.Result)) {
		missed := project(r.Verdict.Missed, func(o Objective) string { return string(o) })
		if c.texts(semconv.SLOMissed, &missed); c.reading && len(missed) > 0 {
			r.Verdict.Missed = project(missed, func(name string) Objective { return Objective(name) })
		}
	}
}

// derivedFields writes what follows from the other fields, under the names by
// which people and other tools look for it.
func (r *Request) derivedFields(c *codec) {
	c.optionalCount(semconv.PromptTokens, &r.PromptTokens)
	c.optionalCount(semconv.CompletionTokens, &r.OutputTokens)
	c.countIf(semconv.ChoiceCount, &r.N, r.N > 1)
	c.finishReason(r)

	var d time.Duration
	var known bool
	d, known = r.QueueTime()
	c.durationIf(semconv.TimeInQueue, &d, known)
	d, known = r.PrefillTime()
	c.durationIf(semconv.TimeInPrefill, &d, known)
	d, known = r.InferenceTime()
	c.durationIf(semconv.TimeInInference, &d, known)

	if culprit, ok := r.WorstGap.Culprit(); ok {
		c.put(semconv.Culprit.String(culprit.ID))
	}
	if main, ok := r.MainCause(); ok {
		c.put(semconv.Cause.String(string(main.Cause)))
	}
	if summary := r.Summary(); summary != "" {
		c.put(semconv.Summary.String(summary))
	}
}

func (k *KeyStep) fields(c *codec) {
	if c.number(semconv.StepNumber, &k.Number); k.Number == 0 {
		return
	}
	c.durationIf(semconv.StepDuration, &k.Duration, true)
	c.countIf(semconv.StepBatchSize, &k.BatchSize, true)
	c.count(semconv.StepPrefillTokens, &k.PrefillTokens)
	c.share(semconv.StepHeaviestID, semconv.StepHeaviestTokens, &k.Heaviest)
}

func (s *Step) fields(c *codec) {
	s.Engine.stepFields(c)
	s.Export.fields(c)
	c.number(semconv.StepNumber, &s.Number)
	c.text(semconv.ErrorType, &s.ErrorType)
	c.countIf(semconv.StepBatchSize, &s.BatchSize, true)
	c.count(semconv.StepPrefillTokens, &s.PrefillTokens)
	c.count(semconv.StepRecomputeTokens, &s.RecomputeTokens)
	c.count(semconv.StepDecodeTokens, &s.DecodeTokens)
	c.count(semconv.StepContextTokens, &s.ContextTokens)
	c.count(semconv.StepPrefillAttention, &s.PrefillAttention)
	c.duration(semconv.StepOverlap, &s.Overlap)
	c.duration(semconv.StepStall, &s.Stall)
	c.flag(semconv.StepProfiled, &s.Profiled)
	c.operators(&s.Operators)
	c.count(semconv.StepOutputs, &s.Outputs)
	c.share(semconv.StepHeaviestID, semconv.StepHeaviestTokens, &s.Heaviest)
	c.count(semconv.StepAdmitted, &s.Admitted)
	c.count(semconv.StepPreempted, &s.Preempted)
	c.count(semconv.StepPreemptedAborted, &s.PreemptedAborted)
	c.count(semconv.StepFinished, &s.Finished)
	c.count(semconv.StepRunning, &s.Running)
	c.count(semconv.StepWaiting, &s.Waiting)
	c.count(semconv.StepLinksOmitted, &s.LinksOmitted)

	c.optionalRatio(semconv.StepKVUsage, &s.KVUsage)
	c.optionalRatio(semconv.StepSwapUsage, &s.SwapUsage)
	c.optionalCount(semconv.StepSwapped, &s.Swapped)
	c.lookups(semconv.StepExternalQueries, semconv.StepExternalHits, &s.ExternalCache)
	c.lookups(semconv.StepMultimodalQueries, semconv.StepMultimodalHits, &s.MultimodalCache)
	if c.count(semconv.StepDrafts, &s.Speculation.Drafts) {
		c.count(semconv.StepDraftTokens, &s.Speculation.DraftTokens)
		c.counts(semconv.StepAcceptedAt, &s.Speculation.AcceptedAt)
	}
	c.intervals(semconv.PhaseNames, semconv.PhaseStarts, semconv.PhaseDurations, &s.Phases, s.Start)
	c.ranks(s.Phases)
	s.Tally.fields(c)
}
