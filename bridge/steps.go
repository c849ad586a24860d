package bridge

import (
	"strconv"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// This file has the rules for a step, and for the tally that a step or a request
// brings. w is the record's weight.

// maxDraftPositions bounds the position label, whatever a decoded span says.
const maxDraftPositions = 256

func (e *engine) step(s *spans.Step, w float64) {
	e.inside = true
	if s.ErrorType == "" {
		e.stepsOK.add(w)
	} else {
		e.stepsFailed.add(w)
	}
	// A step that ran backwards is counted as dropped.
	if busy := s.Busy(); busy > 0 || e.forwards(s.Duration()) {
		e.stepDuration.observe(float64(busy), w)
		e.busy.add(float64(busy) * w)
	}
	for _, operator := range s.Operators {
		e.operators.with(operator.Name).add(float64(max(operator.Time, 0)) * w)
	}
	for _, phase := range s.Phases {
		e.timer(e.phases.with(phase.Name), w)(phase.Duration, true)
	}
	e.batchSize.observe(float64(s.BatchSize), w)
	e.stepPrefill.observe(float64(s.PrefillTokens), w)
	e.stepDecode.observe(float64(s.DecodeTokens), w)
	e.preemptions.count(s.PreemptedAborted, w)
	e.wastedRecompute.count(s.RecomputeTokens, w)

	e.tally(&s.Tally, w)
	if s.Outputs > 0 {
		e.iteration.observe(float64(s.Tally.PromptTokens+s.Tally.OutputTokens), w)
	}
	if s.Speculation.Drafts > 0 {
		e.speculation(&s.Speculation, w)
	}
	addLookups(e.externalQueries, e.externalHits, s.ExternalCache, w)
	addLookups(e.multimodalQueries, e.multimodalHits, s.MultimodalCache, w)
	e.stepGauges(s)
}

func (e *engine) stepGauges(s *spans.Step) {
	// Decoded steps come in any order. Live ones come as they end, and a restarted
	// engine's clock may be behind its last run's.
	if !e.watched && s.End.Before(e.lastStep) {
		return
	}
	e.lastStep = s.End
	if usage, known := s.KVUsage.Get(); known {
		e.kvUsage.get().set(usage)
	}
	if swapped, known := s.Swapped.Get(); known {
		e.swapped.get().set(float64(swapped))
		e.swapUsage.get().set(s.SwapUsage.Value)
	}
}

func (e *engine) tally(t *spans.Tally, w float64) {
	e.promptTokens.count(t.PromptTokens, w)
	e.outputTokens.count(t.OutputTokens, w)
	e.prefixQueries.count(t.PrefixCache.Queries, w)
	e.prefixHits.count(t.PrefixCache.Hits, w)
	if t.ComputedTokens+t.CachedTokens+t.TransferredTokens > 0 {
		e.promptSources.with("local_compute").add(float64(t.ComputedTokens) * w)
		e.promptSources.with("local_cache_hit").add(float64(t.CachedTokens) * w)
		e.promptSources.with("external_kv_transfer").add(float64(t.TransferredTokens) * w)
		e.promptCached.get().add(float64(t.CachedTokens+t.TransferredTokens) * w)
	}
	for _, gaps := range t.Gaps {
		if gaps.Count > 0 && e.forwards(gaps.Total) {
			mean := gaps.Total / time.Duration(gaps.Count)
			e.interToken.observeGroup(float64(mean), float64(gaps.Total)*w, float64(gaps.Count)*w)
		}
	}
}

func (e *engine) speculation(s *spans.Speculation, w float64) {
	accepted := s.AcceptedTokens()
	e.drafts.get().add(float64(s.Drafts) * w)
	e.draftTokens.get().add(float64(s.DraftTokens) * w)
	e.accepted.get().add(float64(accepted) * w)
	e.wastedDrafts.add(float64(max(s.DraftTokens-accepted, 0)) * w)
	for position, n := range s.AcceptedAt[:min(len(s.AcceptedAt), maxDraftPositions)] {
		e.acceptedAt.with(strconv.Itoa(position)).add(float64(n) * w)
	}
}

func addLookups(queries, hits *family, lookups spans.Optional[spans.Lookups], w float64) {
	if lookups.Known {
		queries.get().add(float64(lookups.Value.Queries) * w)
		hits.get().add(float64(lookups.Value.Hits) * w)
	}
}
