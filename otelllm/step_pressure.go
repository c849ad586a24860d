package otelllm

import (
	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/spans"
)

// measurePressure tells the causes of the requests around the step: who waits, how
// close the engine was to its limits, and who holds the most.
func (s *step) measurePressure() {
	e, roster, p := s.engine, &s.engine.roster, &s.work.Pressure
	s.work.WorkSince, s.work.LongestContext, s.work.Upcoming, *p = roster.workSince, 0, stepmodel.Chunk{}, cause.Pressure{}
	e.holders.update(s)
	if r := e.holders.kv; r != nil && r.inStreak {
		s.work.Longest, s.work.LongestContext = r.self, r.context()
	}
	if s.start < roster.progressed {
		s.work.Upcoming = s.upcoming()
	}
	freed := roster.freedAfter(s.start)
	if roster.waiting() == 0 {
		return
	}

	// What counts is the slots that were taken when the step chose its members.
	p.Running, p.RunningAdapters = roster.running()+freed, len(roster.adapters[spans.StateRunning])
	for _, open := range e.steps.list {
		if open.rec.Number > s.rec.Number {
			p.Running -= open.rec.Admitted
		}
	}
	p.Stated, p.Evicted = s.limit, roster.lists[preempted].size > 0
	// The usage that a step reports may be from after its finishes freed their blocks.
	p.KVUsage = spans.Optional[float64]{
		Value: max(e.kvUsage.Value, s.rec.KVUsage.Value),
		Known: e.kvUsage.Known || s.rec.KVUsage.Known,
	}
	if next := roster.lists[queued].first; next != nil {
		p.NextPrompt = next.rec.PromptTokens.Value
	}
	if e.holders.slots != nil {
		p.SlotHolder, p.KVHolder = e.holders.slots.self, e.holders.kv.self
	}
}

// lookAhead bounds the requests of a list that upcoming looks at.
const lookAhead = 8

// upcoming returns the prefill that the next step may hold.
func (s *step) upcoming() (all stepmodel.Chunk) {
	roster, limit := &s.engine.roster, s.engine.info.MaxStepTokens
	for _, r := range [...]*Request{roster.lists[running].last, roster.lists[queued].last} {
		for seen := 0; r != nil && seen < lookAhead; r, seen = r.previous, seen+1 {
			tokens := r.context() - r.prefilled()
			if s.names(r) {
				tokens -= r.row.scheduled
			}
			if limit > 0 {
				tokens = min(tokens, limit-all.Tokens)
			}
			if tokens > 0 && r.work != spans.PartDecode {
				all.Tokens += tokens
				all.Attention += r.nextChunk(tokens).Attention
			}
		}
	}
	return all
}

// holders finds the members that hold the most. That takes a pass over them all, so
// the larger the batch, the longer an answer is kept.
type holders struct {
	// slots is the oldest member of the tenant with the most, and kv has the longest context.
	slots, kv *Request
	// dueAt is the number of the step that looks again.
	dueAt    int64
	byTenant map[string]holding
}

type holding struct {
	members int
	oldest  *Request
}

// membersPerStep is how many members a step looks at, on average.
const membersPerStep = 4

func (h *holders) update(s *step) {
	k, anyWait := &s.engine.streak, s.engine.roster.waiting() > 0
	// While nobody waits, only a member that has most of a shared step's context is blamed.
	matters := anyWait && s.rec.BatchSize > 0 || s.rec.BatchSize > 1 && 2*k.longest > s.rec.ContextTokens
	if !matters || s.rec.Number < h.dueAt && (h.slots != nil || !anyWait) {
		return
	}
	h.dueAt = s.rec.Number + int64(s.rec.BatchSize/membersPerStep)
	clear(h.byTenant)
	longest, largest := -1, ""
	if h.slots != nil {
		largest = h.slots.self.Tenant // In a tie, the last answer stands.
	}
	consider := func(r *Request) {
		if context := r.context(); context > longest {
			h.kv, longest = r, context
		}
		if !anyWait {
			return
		}
		tenant := h.byTenant[r.self.Tenant]
		tenant.members++
		if tenant.oldest == nil || r.arrived < tenant.oldest.arrived {
			tenant.oldest = r
		}
		h.byTenant[r.self.Tenant] = tenant
		if tenant.members > h.byTenant[largest].members {
			largest = r.self.Tenant
		}
	}
	for _, r := range s.members.others {
		consider(r)
	}
	for r := k.members.first; r != nil; r = r.next {
		consider(r)
	}
	h.slots, k.longest = h.byTenant[largest].oldest, longest
}
