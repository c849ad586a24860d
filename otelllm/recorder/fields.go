package recorder

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// This file lists the fields of each record once, for packing and unpacking alike.
// It leaves out weights and links, which are about sampling. A step's members need
// no room at all: each request lists its steps.

func (p *packer) engine(e *spans.Engine) {
	p.texts(&e.Model, &e.Name, &e.Provider, &e.Run)
	numbers(p, &e.MaxModelLen, &e.MaxAdapters, &e.DraftTokens, &e.MaxSequences, &e.MaxStepTokens, &e.KVBlocks, &e.BlockSize)
}

func (p *packer) request(r *spans.Request) {
	gap, times := &r.WorstGap, &r.StepTimes
	p.flags(&r.Exported, &r.Corrupted, &r.Estimated, &r.CausesEstimated, &gap.Preempted,
		&r.MaxTokens.Known, &r.PromptTokens.Known, &r.OutputTokens.Known, &r.CachedTokens.Known, &r.LongestSequence.Known,
		&times.Schedule.Known, &times.Forward.Known, &times.Execute.Known)
	p.bytes(r.Span.TraceID[:])
	p.bytes(r.Span.SpanID[:])
	p.texts(&r.ID, &r.Tenant, (*string)(&r.Role), &r.ParentID, &r.Operation, &r.Adapter,
		(*string)(&r.Outcome), &r.ErrorType, &r.FinishReason, (*string)(&r.Verdict.Result),
		(*string)(&gap.Cause), &gap.By, &gap.ByTenant)
	p.times(&r.Arrived, &r.Queued, &r.Scheduled, &r.FirstToken, &gap.Ended, &r.LastToken, &r.Finished, &r.Ended)
	numbers(p, &r.N, &r.MaxTokens.Value, &r.PromptTokens.Value, &r.OutputTokens.Value, &r.CachedTokens.Value,
		&r.TransferredTokens, &r.PriorTokens, &r.HiddenTokens, &r.LongestSequence.Value, &r.Outputs,
		&r.PrefillTokens, &r.PrefillChunks, &r.Preemptions, &gap.Token)
	numbers(p, &r.Handover, &r.EngineTime, &gap.Duration, &gap.CauseTime, &times.Schedule.Value, &times.Forward.Value, &times.Execute.Value)
	var parts [len(r.Budget)]*time.Duration
	for i := range parts {
		parts[i] = &r.Budget[i]
	}
	numbers(p, parts[:]...)
	p.keyStep(&r.FirstStep)
	p.keyStep(&r.FirstTokenStep)
	p.keyStep(&gap.Step)
	p.requestLists(r)
	p.tally(&r.Tally)
}

func (p *packer) requestLists(r *spans.Request) {
	for i := range list(p, &r.Aliases) {
		p.texts(&r.Aliases[i])
	}
	for i := range list(p, &r.Verdict.Missed) {
		p.texts((*string)(&r.Verdict.Missed[i]))
	}
	for i := range list(p, &r.Steps) {
		numbers(p, &r.Steps[i].First, &r.Steps[i].Last)
	}
	for i := range list(p, &r.Causes) {
		delay := &r.Causes[i]
		p.texts((*string)(&delay.Cause), &delay.By, &delay.ByTenant)
		numbers(p, &delay.Time, &delay.ToFirstToken)
	}
	for i := range list(p, &r.Evictions) {
		eviction := &r.Evictions[i]
		p.times(&eviction.Preempted, &eviction.Resumed)
		p.keyStep(&eviction.Step)
	}
	p.intervals(&r.Stages)
}

func (p *packer) keyStep(k *spans.KeyStep) {
	numbers(p, &k.Number, (*int64)(&k.Duration))
	numbers(p, &k.BatchSize, &k.PrefillTokens, &k.Heaviest.Tokens)
	p.texts(&k.Heaviest.ID)
}

func (p *packer) step(s *spans.Step) {
	p.flags(&s.KVUsage.Known, &s.Exported, &s.Profiled, &s.CacheReset,
		&s.SwapUsage.Known, &s.Swapped.Known, &s.ExternalCache.Known, &s.MultimodalCache.Known)
	if s.Exported {
		p.bytes(s.Span.TraceID[:])
		p.bytes(s.Span.SpanID[:])
	} else if p.unpacking {
		s.Span = spans.Ref{}
	}
	p.texts(&s.ErrorType, &s.Heaviest.ID)
	p.times(&s.Start, &s.End)
	numbers(p, &s.Number, (*int64)(&s.Overlap), (*int64)(&s.Stall))
	numbers(p, &s.BatchSize, &s.PrefillTokens, &s.RecomputeTokens, &s.DecodeTokens, &s.Outputs, &s.ContextTokens, &s.PrefillAttention,
		&s.Heaviest.Tokens, &s.Admitted, &s.Preempted, &s.Finished, &s.PreemptedAborted, &s.Running, &s.Waiting, &s.Swapped.Value,
		&s.ExternalCache.Value.Queries, &s.ExternalCache.Value.Hits, &s.MultimodalCache.Value.Queries, &s.MultimodalCache.Value.Hits,
		&s.Speculation.Drafts, &s.Speculation.DraftTokens)
	p.ratio(&s.KVUsage.Value)
	p.ratio(&s.SwapUsage.Value)
	for i := range list(p, &s.Speculation.AcceptedAt) {
		numbers(p, &s.Speculation.AcceptedAt[i])
	}
	for i := range list(p, &s.Operators) {
		p.texts(&s.Operators[i].Name)
		numbers(p, &s.Operators[i].Time)
	}
	p.intervals(&s.Phases)
	p.tally(&s.Tally)
}

func (p *packer) intervals(field *[]spans.Interval) {
	for i := range list(p, field) {
		interval := &(*field)[i]
		p.texts(&interval.Name)
		p.times(&interval.Start)
		numbers(p, &interval.Duration)
		p.flags(&interval.Rank.Known)
		numbers(p, &interval.Rank.Value)
	}
}

func (p *packer) tally(t *spans.Tally) {
	numbers(p, &t.PromptTokens, &t.ComputedTokens, &t.CachedTokens, &t.TransferredTokens, &t.OutputTokens, &t.PrefixCache.Queries, &t.PrefixCache.Hits)
	for i := range list(p, &t.Gaps) {
		numbers(p, &t.Gaps[i].Count)
		numbers(p, &t.Gaps[i].Total)
	}
}
