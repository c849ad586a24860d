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

// divide fills in the shares of a turn, which followed another. In hindsight the model
// does not learn from it again.
func (l *Ledger) divide(t, before *turn, learn bool) {
	t.provisional = !l.model.Ready() && l.hindsight.mayBeCold(t)
	t.launched = 0
	if t.load.Prefill.Tokens > 0 && t.chosen < before.end {
		t.launched = before.step[launchShare]
	}
	pause, took := t.start-t.from, t.end-t.start

	aside := l.setAside(t)
	rest := took - aside.stall - aside.launch - aside.peer
	seen := stepmodel.Step{Load: t.load, Pause: pause - aside.inPause, Took: rest + t.latency - took + t.launched}
	var ofStep stepmodel.Shares
	// What is left of a disturbed step is a poor lesson, but an engine may have no others.
	disturbed := aside.stall+aside.peer > 0 && l.model.Ready()
	if learn && rest > 0 && !t.profiled && !before.profiled && !disturbed {
		ofStep = l.model.Observe(seen)
	} else {
		ofStep = l.model.Judge(seen)
	}
	ofPause, ofStep := ofStep.Split(seen.Pause)
	t.pause.set(&ofPause)
	t.pause.gather(floorShare)
	t.step.set(&ofStep)
	if t.provisional && t.load.Prefill.Tokens > 0 {
		t.step.gather(prefillShare)
	} else if t.provisional {
		t.step.gather(floorShare)
	}

	t.launched = min(t.launched, t.step[prefillShare])
	t.step[prefillShare] -= t.launched
	t.unpaid = before.step[launchShare] - t.launched
	if seen.Took-t.launched > rest {
		t.step.shrink(rest)
	}
	t.step[stallShare] += aside.stall
	t.step[launchShare], t.step[peerShare] = aside.launch, aside.peer
	t.pause[stallShare] += aside.inPause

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

// asides are the parts of a turn that went to something else than its load. Those of
// the step come first, and inPause is a stall in the pause.
type asides struct {
	stall, launch, peer, inPause time.Duration
}

func (l *Ledger) setAside(t *turn) (aside asides) {
	if len(t.evidence) == 0 && t.upcoming.Tokens == 0 && !l.engine.Lockstep {
		return aside
	}
	took, expected := t.end-t.start, l.expected(t.load)
	excess := min(max(t.latency+t.launched-expected, 0), took)
	for i := range t.evidence {
		e := &t.evidence[i]
		// Evidence that spans the whole step does not say how much of it was lost.
		measures := e.inStep < took || l.model.Knows(t.load)
		if e.pauses() && e.inPause >= leastPause {
			aside.inPause = max(aside.inPause, e.inPause)
		}
		lost := e.inStep
		if l.model.Ready() {
			lost = min(lost, excess)
		}
		if e.pauses() && measures && e.inStep >= leastPause && lost >= min(e.inStep/2, leastPause) {
			aside.stall = max(aside.stall, lost)
		}
	}
	excess -= aside.stall
	if expected == 0 || excess <= expected/toleranceDivisor {
		return aside
	}
	if t.upcoming.Tokens > 0 {
		// The thread that should have collected this step may have been launching the next.
		launch := l.model.Judge(stepmodel.Step{Load: stepmodel.Load{Prefill: t.upcoming}, Took: excess})
		aside.launch = launch.Work()
		excess -= aside.launch
	}
	if l.model.Ready() && l.model.Knows(t.load) && l.mayBePeer(t, excess) {
		aside.peer = excess
	}
	return aside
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

func (s *shares) set(from *stepmodel.Shares) {
	s[floorShare], s[decodeShare], s[contextShare], s[prefillShare] = from.Floor, from.Decode, from.Context, from.Prefill
	s[launchShare], s[peerShare] = 0, 0
	s[stallShare], s[slowdownShare], s[unexplainedShare] = from.Stall, from.Slowdown, from.Unexplained
}

// gather puts all the time that the load explains into one share.
func (s *shares) gather(to int) {
	work := s[floorShare] + s[decodeShare] + s[contextShare] + s[prefillShare]
	s[floorShare], s[decodeShare], s[contextShare], s[prefillShare] = 0, 0, 0, 0
	s[to] = work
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
