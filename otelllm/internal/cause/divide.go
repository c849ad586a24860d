package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
)

// This file divides a turn into shares. The step model does most of that. But some
// time is known not to be the step's own doing, and is set aside before it judges.

// tolerance is how many times its expected time a step may take, before its excess is put
// down to the next step's launch or to another rank.
const tolerance = 1.25

// divide fills in the shares of a turn, which followed another. In hindsight the model
// does not learn from it again.
func (l *Ledger) divide(t, before *turn, learn bool) {
	t.provisional = l.hindsight.mayBeCold(t)
	t.launch, t.peer, t.launched = 0, 0, 0
	if t.seen.Prefill.Tokens > 0 && t.chosen < before.end {
		t.launched = before.launch
	}
	var inPause, inStep time.Duration
	if len(t.evidence) > 0 || t.upcoming.Tokens > 0 || l.engine.Lockstep {
		inPause, inStep = l.setAside(t)
	}
	aside := inStep + t.launch + t.peer
	seen := &t.seen
	seen.Pause, seen.Took = t.start-t.from-inPause, t.latency+t.launched-aside
	seen.Disturbed = aside > 0 || l.rank.witnesses > 0 || t.throttle != "" && t.throttle != l.evidence.background()
	if learn && aside < t.length() && !t.profiled && !before.profiled {
		l.model.Observe(seen, &t.step)
	} else {
		l.model.Judge(seen, &t.step)
	}
	t.step.Cut(seen.Pause, &t.pause)
	if s := &t.step; t.provisional && t.seen.Prefill.Tokens > 0 {
		*s = stepmodel.Shares{Prefill: s.Work(), Unexplained: s.Excess()}
	} else if t.provisional {
		*s = stepmodel.Shares{Floor: s.Work(), Unexplained: s.Excess()}
	}

	// The model has seen more time than passed in this turn, after a launch or in a pipeline.
	t.launched = min(t.launched, t.step.Prefill)
	t.step.Prefill -= t.launched
	t.unpaid = before.launch - t.launched
	if over := seen.Took - t.launched + aside - t.length(); over > 0 {
		t.step.Shrink(over)
	}
	t.pause.Stall += inPause
	t.step.Stall += inStep

	// A profiler slows its step, and takes its time to sum up.
	if t.profiled {
		t.step.Unexplained, t.step.Stall, t.step.Slowdown = t.step.Excess(), 0, 0
	}
	if t.profiled || before.profiled {
		t.pause = stepmodel.Shares{Floor: t.pause.Floor, Unexplained: t.pause.Excess()}
	}
	l.dividePrefill(t)
}

// setAside returns the stalls that evidence proves, and fills in the turn's launch and its
// wait for a peer.
func (l *Ledger) setAside(t *turn) (inPause, inStep time.Duration) {
	normal, took := l.model.Predict(t.seen.Load), t.latency+t.launched
	slowness := 1.0
	if l.model.Slowed() && !l.engine.Lockstep {
		slowness = 1 / l.model.Speed()
	} else if l.rank.witnesses >= 3 {
		slowness = l.rank.lag
	}
	expected := time.Duration(slowness * float64(normal.Work()))
	excess := min(max(took-expected, 0), t.length())
	for i := range t.evidence {
		e := &t.evidence[i]
		if e.pauses() && e.inPause >= leastPause {
			inPause = max(inPause, e.inPause)
		}
		lost := e.inStep
		if l.model.Ready() {
			lost = min(lost, excess)
		}
		// Evidence that spans the whole step does not say how much of it was lost.
		measures := e.inStep < t.length() || l.model.Knows(t.seen.Load)
		// What is done for one request in each of its steps adds up, however short it is.
		strong := e.inStep >= leastPause || e.account != nil && 4*e.inStep > normal.Work()-normal.Prefill
		if e.pauses() && measures && strong && lost >= min(e.inStep/2, leastPause) {
			inStep = max(inStep, lost)
		}
	}
	most := float64(l.model.Most(t.seen.Load))
	if l.engine.Lockstep && l.model.Ready() && most < tolerance*tolerance*float64(normal.Work()) {
		l.rank.follow(took-inStep, &normal)
	}
	excess -= inStep
	if expected == 0 || float64(expected+excess) <= max(tolerance*float64(expected), slowness*most) {
		return inPause, inStep
	}
	// An excess over a mere guess must be learned, or the guess would confirm itself.
	if t.upcoming.Tokens > 0 && (l.model.Ready() || l.model.Knows(t.seen.Load)) {
		// The thread that should have collected this step may have been launching the next.
		var launch stepmodel.Shares
		l.model.Judge(&stepmodel.Step{Load: stepmodel.Load{Prefill: t.upcoming}, Took: excess}, &launch)
		t.launch = launch.Work()
	}
	if l.engine.Lockstep && l.model.Ready() && l.mayBePeer(t, excess-t.launch) {
		t.peer = excess - t.launch
	}
	return inPause, inStep
}

// mayBePeer reports whether an excess was a wait for another rank: there is no evidence
// of anything else, and that rank's step could have taken so long.
func (l *Ledger) mayBePeer(t *turn, excess time.Duration) bool {
	return excess <= l.longestStep() && l.evidence.pick(t.evidence, excess, stall).reason == ""
}

// A rank tells its own slowness from that of a peer with which it steps in lockstep. Either
// makes all its small steps slow. But a step with a large prefill is slow by
// the same factor only if the rank itself is.
type rank struct {
	// lag is how many times their normal time its faster steps have taken of late.
	lag float64
	// witnesses counts the large steps in a row that lagged as much. Three show that the lag is its own.
	witnesses int
}

func (r *rank) follow(took time.Duration, normal *stepmodel.Shares) {
	// The lag falls fast and rises slowly, since a peer can only add to a step.
	const fallSteps, riseSteps = 4, 16
	work, lag := float64(normal.Work()), max(r.lag, 1)
	ratio := float64(took) / work
	if ratio < lag {
		r.lag = lag + (ratio-lag)/fallSteps
	} else {
		r.lag = lag + (min(ratio, 2*lag)-lag)/riseSteps
	}
	// If a peer sets the pace, it takes the time of this rank's decoding times the lag.
	rest := work - float64(normal.Prefill)
	isLarge, byPeer := work > tolerance*tolerance*rest, max(lag*rest/work, 1)
	switch {
	case lag < tolerance || isLarge && ratio*ratio < lag*byPeer:
		r.witnesses = 0
	case isLarge && ratio < lag*tolerance*tolerance:
		r.witnesses++
	}
}

// latency returns how long a step took from when its members were free to run. In a
// pipeline, the time since the step before it ended is only that of one stage.
func (l *Ledger) latency(t *turn) time.Duration {
	if l.engine.PipelineStages < 2 || l.totals[decoding].followers > 0 {
		return t.length()
	}
	free := t.chosen
	for i := range t.members {
		free = max(free, t.members[i].Account.servedAt)
	}
	// Beyond this it was queued behind a slower step.
	return min(max(t.end-free, t.length()), time.Duration(l.engine.PipelineStages)*t.length())
}

// dividePrefill gives each member its part of the step's time for prefill.
func (l *Ledger) dividePrefill(t *turn) {
	t.prefills = charges{}
	all := t.step.Prefill + t.launched
	for i := range t.members {
		m := &t.members[i]
		if m.Chunk.Tokens == 0 {
			continue
		}
		m.took = min(time.Duration(float64(all)*l.model.PrefillShare(m.Chunk, t.seen.Prefill)), all)
		if !t.provisional && m.took > t.prefills.runnerUp.took {
			t.prefills.add(charge{*m.Account.self, m.took})
		}
	}
}
