package cause

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

const (
	// UnusualExcess is how much longer than the request's median gap an unusual one
	// is at least. Shorter ones are too often the network's, or the batch's. It is
	// also at least unusualFactor times as long.
	UnusualExcess = 100 * time.Millisecond
	unusualFactor = 5
	// maxLongGaps is how many of its longest gaps a request keeps.
	maxLongGaps = 32
)

// An Estimate is the evidence of a request that is in no step, as behind a proxy.
// Its causes follow from its time budget, the waits that were given a reason, and
// the prefills of other requests that cover its unusual gaps.
type Estimate struct {
	// Alone is true if the engine had no other work when the request arrived, and
	// SlotsFull if the engine had no slot free when the request was queued.
	Alone, SlotsFull bool
	// QueueUnseen is true if the server said when the request began to run, but not
	// when it was queued. The time before may then be a queue or the frontend.
	QueueUnseen bool
	// Released is how long after its arrival the request stopped waiting for a slot,
	// if middleware said that it did wait.
	Released time.Duration
	// ModelLoad is how long the server says that it took to load the model.
	ModelLoad time.Duration
	gaps      []longGap
}

type longGap struct {
	end, length time.Duration
}

// AddGap notes a gap between two outputs, if it is among the request's longest.
func (e *Estimate) AddGap(end, length time.Duration) {
	switch {
	case length < UnusualExcess:
	case len(e.gaps) < maxLongGaps:
		e.gaps = append(slices.Grow(e.gaps, maxLongGaps-len(e.gaps)), longGap{end, length})
	default:
		shortest := slices.MinFunc(e.gaps, func(a, b longGap) int { return cmp.Compare(a.length, b.length) })
		if length > shortest.length {
			e.gaps[slices.Index(e.gaps, shortest)] = longGap{end, length}
		}
	}
}

// Evidence is the rest of what an [Estimate] needs.
type Evidence struct {
	Arrived time.Duration
	Budget  *spans.Budget
	// ToFirstToken is the whole budget if there was no output.
	ToFirstToken time.Duration
	// Split is true if it is known when the request began to run.
	Split bool
}

// Apply replaces what an account has booked by the estimate, but keeps the waits
// that were given a reason. If the request's longest gap was unusual, it returns
// that gap's length and cause.
func (e *Estimate) Apply(a *Account, ev *Evidence, gaps Inquiry) (longest time.Duration, cause spans.Delay) {
	early, late := e.fromBudget(ev)
	if ev.ToFirstToken == ev.Budget.Total() {
		a.atFirstOutput = a.spent
	}
	a.atFirstOutput[modelLoad] = max(a.atFirstOutput[modelLoad], e.ModelLoad)
	for k := range kinds {
		switch {
		case !k.stated():
			continue
		case k == modelLoad:
			early.move(a.atFirstOutput[k], k, frontend, unknown, own)
		case k == slots:
			early.move(max(a.atFirstOutput[k]-early[slots], 0), k, unknown, own, frontend)
		default:
			early.move(a.atFirstOutput[k], k, unknown, slots, own, frontend)
		}
		late.move(max(a.spent[k]-a.atFirstOutput[k], 0), k, own)
	}

	a.byPrefill = blame{}
	for _, gap := range gaps {
		k, by := unknown, gap.culprit()
		if by.ID != "" {
			k = prefill
		}
		took := late.move(gap.excess, k, own)
		if a.byPrefill.add(charge{by, took}); gap.length > longest {
			longest, cause = gap.length, spans.Delay{Cause: names[k], Time: took, By: by.ID, ByTenant: by.Tenant}
		}
	}
	for k := range a.spent {
		a.spent[k] = early[k] + late[k]
	}
	a.atFirstOutput, a.reached, a.estimated = early, ev.Arrived+ev.Budget.Total(), true
	return longest, cause
}

// WaitingFor returns the cause for which an open request is not being served, if any.
func (e *Estimate) WaitingFor(reason Kind, isQueued, isEvicted bool) spans.Cause {
	switch {
	case reason != NoReason:
		return names[reason]
	case isEvicted:
		return spans.CauseKV
	case isQueued && e.SlotsFull:
		return spans.CauseSlots
	case isQueued:
		return spans.CauseUnknown
	}
	return ""
}

// fromBudget gives each part of the budget its likely cause, before the first
// output and after it.
func (e *Estimate) fromBudget(ev *Evidence) (early, late times) {
	queue, firstWork := unknown, unknown
	if e.SlotsFull {
		queue = slots
	}
	// Unless the request was alone, its wait for the first output may hold a queue.
	if ev.Split || e.Alone || e.Released > 0 {
		firstWork = own
	}
	left := ev.ToFirstToken
	for _, p := range [...]struct {
		spans.Part
		Kind
	}{
		{spans.PartQueue, queue}, {spans.PartPrefill, firstWork}, {spans.PartFrontend, frontend},
		{spans.PartPreempted, kv}, {spans.PartRecompute, kv},
		{spans.PartDecode, own}, {spans.PartDecodeShared, own}, {spans.PartBetweenSteps, own},
	} {
		before := min(ev.Budget[p.Part], left)
		left -= before
		early[p.Kind] += before
		late[p.Kind] += ev.Budget[p.Part] - before
	}
	if e.QueueUnseen {
		early.move(early[frontend], unknown, frontend)
	}
	return early, late
}
