package cause

import (
	"cmp"
	"context"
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
	// sameDelivery is shorter than any model's step, and fastestStep than most models'.
	sameDelivery, fastestStep = 250 * time.Microsecond, 3 * time.Millisecond

	// Even a large model on a CPU is seldom slower than this, so a request's size
	// explains no more.
	slowestStart, slowestPromptToken, slowestOutputToken = 500 * time.Millisecond, 50 * time.Millisecond, 250 * time.Millisecond
)

// An Estimate is what is known of a request that is in no step, as behind a proxy.
// Its causes follow from its time budget, the waits that were given a reason, and
// what the other requests at its [Server] were doing meanwhile.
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
	visit     *Visit
	gaps      []longGap
}

// A longGap is in the server's moments.
type longGap struct {
	period
	// allPaused is true if the model's other streams stood still too, and inCall if
	// the gap ended in a tool call.
	allPaused, inCall bool
}

// Enter starts the request's visit, unless it has one: the visit that ctx expects,
// or else one to the engine's own server. The request arrived at that time and moment.
func (e *Estimate) Enter(ctx context.Context, own *Server, on time.Time, arrived time.Duration) {
	if e.visit != nil {
		return
	}
	v, expected := ctx.Value(visitKey{}).(*Visit)
	if !expected || !v.enter(on, arrived) {
		v = &Visit{server: own}
		v.enter(on, arrived)
	}
	e.visit, e.Alone = v, e.Alone && v.ahead == 0
}

// Entered reports whether the request has a visit.
func (e *Estimate) Entered() bool { return e.visit != nil }

// Show tells the server's other requests how far this one has come. It needs a visit.
func (e *Estimate) Show(p *Progress) {
	v := e.visit
	v.server.mu.Lock()
	defer v.server.mu.Unlock()
	v.Progress = *p
	v.Began += v.offset
	v.FirstToken.Value += v.offset
}

// Output notes an output, and the gap before it if that is among the request's
// longest. The gap is 0 if there is none, or its cause is known.
func (e *Estimate) Output(at, gap time.Duration) {
	// Outputs that come together spare the server's lock.
	if e.visit == nil || e.visit.lastOutput == spans.Known(at) {
		return
	}
	e.visit.lastOutput = spans.Known(at)
	latest := e.visit.output(at, gap)
	switch {
	case gap < UnusualExcess:
	case len(e.gaps) < maxLongGaps:
		e.gaps = append(slices.Grow(e.gaps, maxLongGaps-len(e.gaps)), latest)
	default:
		shortest := slices.MinFunc(e.gaps, func(a, b longGap) int { return cmp.Compare(a.length(), b.length()) })
		if gap > shortest.length() {
			i := slices.Index(e.gaps, shortest)
			e.gaps = append(slices.Delete(e.gaps, i, i+1), latest)
		}
	}
}

// Leave ends the request's visit, if any. served says that it had its turn.
func (e *Estimate) Leave(at time.Duration, served bool) {
	if e.visit != nil {
		e.visit.leave(at, served)
		e.visit = nil
	}
}

// Observed is the rest of what an [Estimate] needs.
type Observed struct {
	Arrived time.Duration
	Budget  *spans.Budget
	// ToFirstToken is the whole budget if there was no output.
	ToFirstToken time.Duration
	// Split is true if it is known when the request began to run.
	Split bool
	// Outside is true if only middleware has seen the request. Final is true at its
	// outcome; until then no culprit is sought, since that takes a pass over the others.
	Outside, Final bool
	// Tokens were put out in Outputs, but for the Hidden ones.
	Tokens, Hidden, Outputs int
	// Gaps are sorted.
	Gaps []spans.Gaps
}

// usualGap returns the median gap, if there are enough to tell. Outputs that come
// together are one delivery. A stream that is mostly of those has been through a
// buffer, and its gaps say nothing of the server.
func (ev *Observed) usualGap() spans.Optional[time.Duration] {
	var together, apart int
	for _, group := range ev.Gaps {
		if group.Total < sameDelivery*time.Duration(group.Count) {
			together += group.Count
		} else {
			apart += group.Count
		}
	}
	if apart < 3 || together > 3*apart {
		return spans.Optional[time.Duration]{}
	}
	groups := ev.Gaps
	for left := together + (apart+1)/2; left > groups[0].Count; groups = groups[1:] {
		left -= groups[0].Count
	}
	return spans.Known(groups[0].Total / time.Duration(groups[0].Count))
}

// Apply replaces what an account has booked by the estimate, but keeps the waits
// that were given a reason. If the request's longest gap was unusual, it returns
// that gap's length and cause.
func (e *Estimate) Apply(a *Account, ev *Observed) (longest time.Duration, cause spans.Delay) {
	t := trial{Visit: e.visit, Observed: ev, account: a, usual: ev.usualGap()}
	t.early, t.late = e.fromBudget(ev)
	if ev.Outputs == 0 {
		a.atFirstOutput = a.spent
	}
	a.atFirstOutput[modelLoad] = max(a.atFirstOutput[modelLoad], e.ModelLoad)
	t.keepStatedWaits()
	a.blameFor(prefill).charges, a.reached, a.estimated = charges{}, ev.Arrived+ev.Budget.Total(), true

	if v := e.visit; v != nil {
		v.server.mu.Lock()
		t.now = a.reached + v.offset
		v.model.noteStreams(t.now)
		v.queueing = cmp.Or(v.queueing, v.model.queueing)
		longest, cause = t.explainGaps(e.gaps)
		if ev.Outside && ev.Final {
			t.explainWait()
			t.limitPrefill()
			t.limitDecode()
		}
		v.server.mu.Unlock()
	}
	for k := range a.spent {
		a.spent[k] = t.early[k] + t.late[k]
	}
	a.atFirstOutput = t.early
	return longest, cause
}

// WaitingFor returns the cause for which an open request is not being served, if any.
func (e *Estimate) WaitingFor(reason spans.Cause, isQueued, isEvicted bool) spans.Cause {
	switch {
	case reason != "":
		return reason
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
func (e *Estimate) fromBudget(ev *Observed) (early, late times) {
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
		kind
	}{
		{spans.PartQueue, queue}, {spans.PartPrefill, firstWork}, {spans.PartFrontend, frontend},
		{spans.PartPreempted, kv}, {spans.PartRecompute, kv},
		{spans.PartDecode, own}, {spans.PartDecodeShared, own}, {spans.PartBetweenSteps, own},
	} {
		before := min(ev.Budget[p.Part], left)
		left -= before
		early[p.kind] += before
		late[p.kind] += ev.Budget[p.Part] - before
	}
	if e.QueueUnseen {
		early.move(early[frontend], unknown, frontend)
	}
	return early, late
}
