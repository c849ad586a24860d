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
		e.of(stepsOK).add(w)
	} else {
		e.of(stepsFailed).add(w)
	}
	// A step that ran backwards is counted as dropped.
	if busy := s.Busy(); busy > 0 || e.measured(s.Duration(), true).Known {
		e.of(stepDuration).observe(float64(busy), w)
		e.of(busyTime).add(float64(busy) * w)
	}
	for _, operator := range s.Operators {
		e.in(byOperator).admit(labels{operator.Name}, 1).of(operatorTime).add(float64(max(operator.Time, 0)) * w)
	}
	for _, phase := range s.Phases {
		observeKnown(e.in(byPhase).admit(labels{phase.Name}, 1).of(phaseDuration), e.measured(phase.Duration, true), w)
	}
	e.of(batchSize).observe(float64(s.BatchSize), w)
	e.of(stepPrefill).observe(float64(s.PrefillTokens), w)
	e.of(stepDecode).observe(float64(s.DecodeTokens), w)
	e.of(preemptions).count(s.PreemptedAborted, w)
	e.of(wastedRecompute).count(s.RecomputeTokens, w)

	e.tally(&s.Tally, w)
	if s.Outputs > 0 {
		e.of(iteration).observe(float64(s.Tally.PromptTokens+s.Tally.OutputTokens), w)
	}
	if s.Speculation.Drafts > 0 {
		e.speculation(&s.Speculation, w)
	}
	if s.ExternalCache.Known {
		e.lookups(externalQueries, externalHits, s.ExternalCache.Value, w)
	}
	if s.MultimodalCache.Known {
		e.lookups(multimodalQueries, multimodalHits, s.MultimodalCache.Value, w)
	}

	// Decoded steps come in any order. Live ones come as they end, and a restarted
	// engine's clock may be behind its last run's.
	if !e.watched {
		if s.End.Before(e.lastStep) {
			return
		}
		e.lastStep = s.End
	}
	setKnown(e.of(kvUsage), s.KVUsage)
	setKnown(e.of(swapped), s.Swapped)
	setKnown(e.of(swapUsage), s.SwapUsage)
}

func setKnown[T int | float64 | time.Duration](c *cell, v spans.Optional[T]) {
	if v.Known {
		c.set(float64(v.Value))
	}
}

func (e *engine) tally(t *spans.Tally, w float64) {
	e.of(promptTokens).count(t.PromptTokens, w)
	e.of(outputTokens).count(t.OutputTokens, w)
	if t.PrefixCache != (spans.Lookups{}) {
		e.lookups(prefixQueries, prefixHits, t.PrefixCache, w)
	}
	if t.ComputedTokens+t.CachedTokens+t.TransferredTokens > 0 {
		e.of(computedTokens).add(float64(t.ComputedTokens) * w)
		e.of(cachedTokens).add(float64(t.CachedTokens) * w)
		e.of(transferredTokens).add(float64(t.TransferredTokens) * w)
		e.of(reusedTokens).add(float64(t.CachedTokens+t.TransferredTokens) * w)
	}
	for _, gaps := range t.Gaps {
		if e.measured(gaps.Total, gaps.Count > 0).Known {
			mean := gaps.Total / time.Duration(gaps.Count)
			e.of(interToken).observeGroup(float64(mean), float64(gaps.Total)*w, float64(gaps.Count)*w)
		}
	}
}

func (e *engine) lookups(queries, hits *quantity, lookups spans.Lookups, w float64) {
	e.of(queries).add(float64(lookups.Queries) * w)
	e.of(hits).add(float64(lookups.Hits) * w)
}

func (e *engine) speculation(s *spans.Speculation, w float64) {
	accepted := s.AcceptedTokens()
	e.of(drafts).add(float64(s.Drafts) * w)
	e.of(draftTokens).add(float64(s.DraftTokens) * w)
	e.of(acceptedTokens).add(float64(accepted) * w)
	e.of(wastedDrafts).count(max(s.DraftTokens-accepted, 0), w)
	for position, n := range s.AcceptedAt[:min(len(s.AcceptedAt), maxDraftPositions)] {
		e.in(byPosition).admit(labels{strconv.Itoa(position)}, 0).of(acceptedAt).add(float64(n) * w)
	}
}

// presetDrafts serves the series of speculative decoding from zero, if it is in use.
func (e *engine) presetDrafts(positions int) {
	positions = min(positions, maxDraftPositions)
	if positions > e.draftPositions {
		e.draftPositions = positions
		e.speculation(&spans.Speculation{AcceptedAt: make([]int, positions)}, 0)
	}
}
