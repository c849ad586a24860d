package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A trial moves the time of a request that is in no step from the causes that its
// budget suggests to those for which there is evidence.
type trial struct {
	*Visit
	account *Account
	rec     *spans.Request
	// split is true if it is known when the request began to run.
	split  bool
	tokens int
	// early is the time up to the first output, and late the rest.
	early, late times
	now         time.Duration
	usual       spans.Optional[time.Duration]
	// suspects is nil until a culprit is sought.
	suspects []*Visit
}

// final is true at the outcome. Until then no culprit is sought, since that takes a pass over the others.
func (t *trial) final() bool { return t.account.position == closed }

// fromBudget gives each part of the budget its likely cause, before the first
// output and after it.
func (t *trial) fromBudget(e *Estimate, budget *spans.Budget) {
	queue, firstWork := unknown, unknown
	if e.SlotsFull {
		queue = slots
	}
	// Unless the request was alone, its wait for the first output may hold a queue.
	if t.split || e.Alone || e.Released > 0 {
		firstWork = own
	}
	left := budget.Total()
	if !t.rec.FirstToken.IsZero() {
		left = t.rec.FirstToken.Sub(t.rec.Arrived)
	}
	for _, p := range [...]struct {
		spans.Part
		kind
	}{
		{spans.PartQueue, queue}, {spans.PartPrefill, firstWork}, {spans.PartFrontend, frontend},
		{spans.PartPreempted, kv}, {spans.PartRecompute, kv},
		{spans.PartDecode, own}, {spans.PartDecodeShared, own}, {spans.PartBetweenSteps, own},
	} {
		before := min(budget[p.Part], left)
		left -= before
		t.early[p.kind] += before
		t.late[p.kind] += budget[p.Part] - before
	}
	if e.QueueUnseen {
		t.early.move(t.early[frontend], unknown, frontend)
	}
}

func (t *trial) keepStatedWaits(outside bool) {
	stated, early := &t.account.atFirstOutput, &t.early
	for k := range kinds {
		switch {
		case !k.stated():
			continue
		case k == modelLoad:
			early.move(stated[k], k, frontend, unknown, own)
		case k == slots && outside && t.split:
			// Middleware guesses the order of the queue, and the server has since given its times.
			early.move(max(stated[k]-early[slots], 0), k, unknown)
		case k == slots:
			early.move(max(stated[k]-early[slots], 0), k, unknown, own, frontend)
		default:
			early.move(stated[k], k, unknown, slots, own, frontend)
		}
		t.late.move(max(t.account.spent[k]-stated[k], 0), k, own)
	}
	early.move(max(t.account.statedUnknown-early[unknown], 0), unknown, own)
}

// explainGaps gives each unusual gap its cause, and returns the longest.
func (t *trial) explainGaps(gaps []longGap) (longest time.Duration, cause spans.Delay) {
	usual := t.usual.Value
	if !t.usual.Known || t.inBursts(gaps) {
		return 0, cause
	}
	// unsent is the time that it took to make the tokens that had no output of their own.
	unsent := time.Duration(max(t.tokens-t.rec.HiddenTokens-t.rec.Outputs, 0)) * usual
	for _, gap := range gaps {
		excess := gap.length() - usual
		if gap.length() < unusualFactor*usual || excess < UnusualExcess {
			continue
		}
		if (gap.inCall || !gap.allPaused) && 2*unsent >= excess {
			unsent -= excess // a parser held them back
			continue
		}
		k, by := unknown, Suspect{}
		if gap.allPaused && t.final() {
			if s := t.culprit(gap.period, gap.length()/2); s != nil {
				k, by = prefill, s.Suspect
			}
		}
		took := t.late.move(excess, k, own)
		t.account.blameFor(prefill).add(charge{by, took})
		if gap.length() > longest {
			longest, cause = gap.length(), spans.Delay{Cause: names[k], Time: took, By: by.ID, ByTenant: by.Tenant}
		}
	}
	return longest, cause
}

// inBursts reports whether a buffer paces the stream: from the first token on, outputs
// come faster than models make them, with long gaps between.
func (t *trial) inBursts(gaps []longGap) bool {
	return t.usual.Value < fastestStep && len(gaps) > 1 && gaps[1].from > gaps[0].to &&
		gaps[0].from-t.firstToken < gaps[0].length()/4 && gaps[1].from-gaps[0].to < gaps[1].length()/4
}

// explainWait finds a wait for a slot in the time before the first output.
func (t *trial) explainWait() {
	if t.tokens > 0 {
		t.perToken = (t.now - t.stay.from) / time.Duration(t.tokens)
	}
	wait := t.slotWait()
	t.model.oneByOne = t.model.peak <= 1 && (t.model.oneByOne || wait.took > 0)
	firstInLine := t.queueing == OneSlotByDefault && t.model.peak <= 1 && !t.split && t.predecessor(t.prefill(t.now).to) == nil
	if wait.took <= 0 && !firstInLine {
		return
	}
	t.account.blameFor(slots).worst = wait
	rest := max(wait.took-t.early[slots]-t.early[modelLoad], 0)
	if t.split {
		t.early.move(rest, slots, unknown)
		return
	}
	t.early.move(rest, slots, unknown, own)
	t.early.move(t.early[unknown], own, unknown)
}

// limitPrefill leaves a request no more prefill of its own than its prompt explains.
// A server that batches gives each member the time of the whole batch.
func (t *trial) limitPrefill() {
	took, size := t.early[own], t.size
	if t.rec.HiddenTokens > 0 || took < UnusualExcess || !t.sized {
		return
	}
	most := slowestStart + time.Duration(max(size, leastTokens/2))*slowestPromptToken
	if !t.spoke {
		if t.tokens > 0 { // an unstreamed reply, whose decode is in there too
			t.early.move(max(took-most-time.Duration(t.tokens)*slowestOutputToken, 0), unknown, own)
		}
		return
	}
	mine := period{t.firstToken - took, t.firstToken}
	s := t.culprit(mine, took/2)
	// One that has no first token may be past its prefill, if it does not stream.
	if s != nil && s.size >= 4*size && (s.spoke || took > most) {
		theirs := scale(s.prefill(t.now).overlap(mine), time.Duration(s.size), time.Duration(s.size+size))
		t.account.blameFor(prefill).add(charge{s.Suspect, t.early.move(theirs, prefill, own)})
	}
	t.early.move(max(t.early[own]-most, 0), unknown, own)
}

// limitDecode does the same for a decode that shows no unusual gap, since it was not
// streamed or was slow throughout.
func (t *trial) limitDecode() {
	took, tokens := t.late[own], t.tokens-t.rec.HiddenTokens-1
	if !t.spoke || tokens < 1 {
		return
	}
	pace := slowestOutputToken
	if t.model.pace > 0 {
		pace = min(pace, 2*t.model.pace)
	}
	t.model.notePace(took, tokens)
	excess := took - time.Duration(tokens)*pace
	if excess < UnusualExcess || t.usual.Known && t.usual.Value < UnusualExcess {
		return
	}
	mine := period{t.firstToken, t.now}
	s := t.culprit(mine, excess/2)
	if s != nil && s.size >= 4*t.size && (s.spoke || took > time.Duration(tokens)*slowestOutputToken) {
		t.account.blameFor(prefill).add(charge{s.Suspect, t.late.move(min(excess, s.prefill(t.now).overlap(mine)), prefill, own)})
	}
}
