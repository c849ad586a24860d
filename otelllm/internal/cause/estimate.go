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
	// A body has this many bytes around its prompt, and this many for each token.
	bodyOverhead, bytesPerToken = 128, 4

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
	BodyBytes int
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

// Show tells the server's other requests how far this one has come, if it has a visit.
// reused counts the tokens of its prompt that needed no computing.
func (e *Estimate) Show(rec *spans.Request, self *Suspect, reused int, running bool) {
	v := e.visit
	if v == nil {
		return
	}
	v.server.mu.Lock()
	defer v.server.mu.Unlock()
	v.Suspect, v.running, v.began = *self, running, v.stay.from+e.Released
	if !rec.Scheduled.IsZero() {
		v.began = v.stay.from + rec.Scheduled.Sub(rec.Arrived)
	}
	if !rec.FirstToken.IsZero() {
		v.firstToken, v.spoke = v.stay.from+rec.FirstToken.Sub(rec.Arrived), true
	}
	v.size, v.sized = max(e.BodyBytes-bodyOverhead, 0)/bytesPerToken, e.BodyBytes > 0 || rec.PromptTokens.Known
	if rec.PromptTokens.Known {
		v.size = max(rec.PromptTokens.Value-reused, 0)
	}
}

// Output notes an output, and the gap before it if that is among the request's
// longest. The gap is 0 if there is none, or its cause is known.
func (e *Estimate) Output(at, gap time.Duration) {
	// Outputs that come together spare the server's lock.
	if e.visit == nil || e.visit.lastOutput == spans.Known(at) {
		return
	}
	e.visit.lastOutput = spans.Known(at)
	if latest := e.visit.output(at, gap); gap >= UnusualExcess {
		e.gaps = append(e.gaps, latest)
	}
	if len(e.gaps) > maxLongGaps {
		shortest := slices.MinFunc(e.gaps, func(a, b longGap) int { return cmp.Compare(a.length(), b.length()) })
		e.gaps = slices.DeleteFunc(e.gaps, func(g longGap) bool { return g == shortest })
	}
}

// Leave ends the request's visit, if any. served says that it had its turn.
func (e *Estimate) Leave(at time.Duration, served bool) {
	if e.visit != nil {
		e.visit.leave(at, served)
		e.visit = nil
	}
}

// usualGap returns the median of some sorted gaps, if there are enough to tell. Outputs
// that come together are one delivery. A stream that is mostly of those has been through
// a buffer, and its gaps say nothing of the server.
func usualGap(groups []spans.Gaps) spans.Optional[time.Duration] {
	var together, apart int
	for _, group := range groups {
		if group.Total < sameDelivery*time.Duration(group.Count) {
			together += group.Count
		} else {
			apart += group.Count
		}
	}
	if apart < 3 || together > 3*apart {
		return spans.Optional[time.Duration]{}
	}
	for left := together + (apart+1)/2; left > groups[0].Count; groups = groups[1:] {
		left -= groups[0].Count
	}
	return spans.Known(groups[0].Total / time.Duration(groups[0].Count))
}

// Apply replaces what an account has booked by the estimate, but keeps the waits that were
// given a reason. outside says that only middleware has seen the request. If the request's
// longest gap was unusual, it returns that gap's length and cause.
func (e *Estimate) Apply(a *Account, rec *spans.Request, budget *spans.Budget, outside bool) (longest time.Duration, cause spans.Delay) {
	t := trial{Visit: e.visit, account: a, rec: rec, split: !rec.Scheduled.IsZero(), tokens: rec.OutputTokens.Value, usual: usualGap(rec.Tally.Gaps)}
	t.fromBudget(e, budget)
	if rec.Outputs == 0 {
		a.atFirstOutput = a.spent
	}
	a.atFirstOutput[modelLoad] = max(a.atFirstOutput[modelLoad], e.ModelLoad)
	t.keepStatedWaits(outside)
	a.blameFor(prefill).charges, a.reached, a.estimated = charges{}, a.arrived+budget.Total(), true

	if v := e.visit; v != nil {
		v.server.mu.Lock()
		defer v.server.mu.Unlock()
		t.now = a.reached + v.offset
		v.model.noteStreams(t.now)
		v.queueing = cmp.Or(v.queueing, v.model.queueing)
		longest, cause = t.explainGaps(e.gaps)
		if outside && t.final() {
			t.explainWait()
			t.limitPrefill()
			t.limitDecode()
		}
	}
	a.spent, a.atFirstOutput = t.early, t.early
	a.spent.add(&t.late)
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
