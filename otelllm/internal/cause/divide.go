package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
)

// This file divides a turn into shares. The step model does most of that. But some
// time is known not to be the step's own doing, and is set aside before it judges.

// A step may take longer than expected by this fraction, before its excess is put down
// to the next step's launch or to another rank.
const toleranceDivisor = 4

// A judgement is the model's Observe, which learns, or its Judge, which does not.
type judgement func(stepmodel.Step) stepmodel.Shares

// divide fills in the shares of a turn, which followed another.
func (l *Ledger) divide(t, before *turn, judge judgement) {
	t.provisional = !l.model.Ready() && l.hindsight.mayBeCold(t)
	t.launched = 0
	if t.load.Prefill.Tokens > 0 && t.chosen < before.end {
		t.launched = before.step[launchShare]
	}
	pause, took := t.start-t.from, t.end-t.start

	aside, pauseAside := l.setAside(t)
	rest := took - aside[stallShare] - aside[launchShare] - aside[peerShare]
	seen := stepmodel.Step{Load: t.load, Pause: pause - pauseAside, Took: rest + t.latency - took + t.launched}
	if t.profiled || before.profiled || t.size == 0 || rest == 0 || pauseAside+aside[stallShare]+aside[peerShare] > 0 {
		judge = l.model.Judge
	}
	ofPause, ofStep := judge(seen).Split(seen.Pause)
	t.pause, t.step = sharesOf(undivided(ofPause, false)), sharesOf(ofStep)
	if t.provisional {
		t.step = sharesOf(undivided(ofStep, t.load.Prefill.Tokens > 0))
	}

	t.launched = min(t.launched, t.step[prefillShare])
	t.step[prefillShare] -= t.launched
	t.unpaid = before.step[launchShare] - t.launched
	t.step.shrink(rest)
	for i, d := range aside {
		t.step[i] += d
	}
	t.pause[stallShare] += pauseAside

	switch {
	case t.profiled:
		t.step.relabel(unexplainedShare)
		t.pause.relabel(unexplainedShare)
	case before.profiled:
		// A profiler takes its time to sum up.
		t.pause.relabel(unexplainedShare)
	case l.mayBePeer(t, t.step[stallShare]+t.step[slowdownShare]):
		t.step.relabel(peerShare)
	}
	l.dividePrefill(t)
}

// setAside returns the parts of the step, and the part of the pause, that went to
// something else than their load.
func (l *Ledger) setAside(t *turn) (aside shares, pauseStall time.Duration) {
	if len(t.evidence) == 0 && t.upcoming.Prefill.Tokens == 0 && !l.engine.Lockstep {
		return aside, 0
	}
	took, expected := t.end-t.start, l.expected(t.load)
	excess := min(max(t.latency+t.launched-expected, 0), took)
	for i := range t.evidence {
		e := &t.evidence[i]
		// Evidence that spans the whole step does not say how much of it was lost.
		measures := e.inStep < took || l.model.Knows(t.load)
		if e.pauses() && e.inPause >= leastPause {
			pauseStall = max(pauseStall, e.inPause)
		}
		lost := e.inStep
		if l.model.Ready() {
			lost = min(lost, excess)
		}
		if e.pauses() && measures && lost >= leastPause {
			aside[stallShare] = max(aside[stallShare], lost)
		}
	}
	excess -= aside[stallShare]
	if expected == 0 || excess <= expected/toleranceDivisor {
		return aside, pauseStall
	}
	if t.upcoming.Prefill.Tokens > 0 {
		// The thread that should have collected this step may have been launching the next.
		launch := l.model.Judge(stepmodel.Step{Load: t.upcoming, Took: excess})
		aside[launchShare] = launch.Work()
		excess -= aside[launchShare]
	}
	if l.model.Ready() && l.model.Knows(t.load) && l.mayBePeer(t, excess) {
		aside[peerShare] = excess
	}
	return aside, pauseStall
}

// expected returns the time of a load at the engine's present speed.
func (l *Ledger) expected(load stepmodel.Load) time.Duration {
	normal := l.model.Predict(load)
	if l.model.Slowed() {
		return time.Duration(float64(normal.Work()) / l.model.Speed())
	}
	return normal.Work()
}

// mayBePeer reports whether an excess was a wait for another rank: there is no evidence
// of anything else, and that rank's step could have taken so long.
func (l *Ledger) mayBePeer(t *turn, excess time.Duration) bool {
	return l.engine.Lockstep && excess > 0 && excess <= l.longestStep() && explain(t.evidence, excess, l.evidence.background).reason == ""
}

// latency returns how long a step took from when its members were free to run. In a
// pipeline, the time since the step before it ended is only that of one stage.
func (l *Ledger) latency(t *turn) time.Duration {
	took := t.end - t.start
	if l.engine.PipelineStages < 2 || l.followers[decoding] > 0 {
		return took
	}
	free := t.chosen
	for i := range t.members {
		free = max(free, t.members[i].Account.servedAt)
	}
	// Beyond this it was queued behind a slower step.
	return min(max(t.end-free, took), time.Duration(l.engine.PipelineStages)*took)
}

func sharesOf(s stepmodel.Shares) shares {
	return shares{
		floorShare: s.Floor, decodeShare: s.Decode, contextShare: s.Context, prefillShare: s.Prefill,
		stallShare: s.Stall, slowdownShare: s.Slowdown, unexplainedShare: s.Unexplained,
	}
}

// undivided makes all the time that a load explains its floor, or its prefill.
func undivided(s stepmodel.Shares, prefills bool) stepmodel.Shares {
	work := s.Work()
	s.Floor, s.Decode, s.Context, s.Prefill = work, 0, 0, 0
	if prefills {
		s.Floor, s.Prefill = 0, work
	}
	return s
}

// shrink scales the shares down to a total. An excess stays whole, as far as it can.
func (s *shares) shrink(total time.Duration) {
	var ordinary, excess time.Duration
	for _, d := range s[:peerShare] {
		ordinary += d
	}
	for _, d := range s[peerShare:] {
		excess += d
	}
	prorate(s[:peerShare], max(total-excess, 0), ordinary)
	prorate(s[peerShare:], total, excess)
}

// relabel moves a stall and a slowdown to another share.
func (s *shares) relabel(to int) {
	s[to] += s[stallShare] + s[slowdownShare]
	s[stallShare], s[slowdownShare] = 0, 0
}

// dividePrefill gives each member its part of the step's time for prefill.
func (l *Ledger) dividePrefill(t *turn) {
	t.heaviest, t.second = charge{}, charge{}
	all := t.step[prefillShare] + t.launched
	for i := range t.members {
		m := &t.members[i]
		if m.Chunk.Tokens == 0 {
			continue
		}
		m.took = min(time.Duration(float64(all)*l.model.PrefillShare(m.Chunk, t.load.Prefill)), all)
		switch mine := (charge{*m.Account.self, m.took}); {
		case t.provisional:
		case mine.took > t.heaviest.took:
			t.heaviest, t.second = mine, t.heaviest
		case mine.took > t.second.took:
			t.second = mine
		}
	}
}
