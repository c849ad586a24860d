package cause

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// ReasonStack is the reason of evidence that only says where the engine's thread was.
const ReasonStack spans.Reason = "stack"

const (
	// leastPause is the least that evidence can prove a step to have lost. Below it lie
	// the operating system's own hiccups.
	leastPause = 20 * time.Millisecond
	// Evidence explains an excess of at most this many times its length.
	explainsFactor = 3
	// Throttling under which so many turns lost nothing explains no stall.
	calmTurns   = 8
	maxEvidence = 64
)

// Evidence is an interval in which the engine knows that it did something else.
type Evidence struct {
	From, To time.Duration
	Reason   spans.Reason
	// By is the request for which it did so, if any, and Account is that request's.
	By      Suspect
	Account *Account
	Where   string
}

// sighted sums the evidence of one reason within a turn. It says what the engine was
// doing, for whom, and where in its code.
type sighted struct {
	reason          spans.Reason
	where           string
	by              charge
	account         *Account
	inPause, inStep time.Duration
}

// throttles reports whether the engine still computes meanwhile, as it may all day.
func (s *sighted) throttles() bool {
	return s.reason == spans.ReasonDeviceThrottle || s.reason == spans.ReasonCPU
}

// pauses reports whether the engine does no other work meanwhile.
func (s *sighted) pauses() bool { return s.reason != "" && s.reason != ReasonStack && !s.throttles() }

// evidenceLog holds the evidence that has come since the last turn, or is for later ones.
type evidenceLog struct {
	list []Evidence
	// throttle covered each of the last calm turns in which nothing was lost.
	throttle spans.Reason
	calm     int
}

// background returns the reason that is there also when nothing is wrong, if any.
func (g *evidenceLog) background() spans.Reason {
	if g.calm < calmTurns {
		return ""
	}
	return g.throttle
}

// AddEvidence keeps evidence until the step that it falls in has ended. If that has
// happened, as with a poll's, it may still explain an excess for the requests that are open.
func (l *Ledger) AddEvidence(e Evidence) {
	g, during := &l.evidence, period{e.From, e.To}
	// Several processes may report one interval, and a hang is reported as it grows.
	g.list = slices.DeleteFunc(g.list, func(old Evidence) bool {
		same := old.Reason == e.Reason && old.By == e.By && old.From <= e.To && e.From <= old.To
		if same {
			e.From, e.To, e.Where = min(e.From, old.From), max(e.To, old.To), cmp.Or(e.Where, old.Where)
		}
		return same
	})
	if len(g.list) == maxEvidence {
		shortest := slices.MinFunc(g.list[:maxEvidence/2], func(a, b Evidence) int { return cmp.Compare(a.To-a.From, b.To-b.From) })
		i := slices.Index(g.list, shortest)
		g.list = slices.Delete(g.list, i, i+1)
	}
	g.list = append(g.list, e)
	l.stalls.explainLate(during, g, stall)
	l.slowdowns.explainLate(during, g, slowdown)
}

// take gives a turn its evidence, and forgets what no later turn can use.
func (g *evidenceLog) take(t *turn) {
	t.evidence, t.throttle = t.evidence[:0], ""
	if len(g.list) == 0 {
		return
	}
	t.evidence = g.sum(t.evidence, period{t.from, t.start}, period{t.start, t.end})
	if i := slices.IndexFunc(t.evidence, func(s sighted) bool { return s.throttles() }); i >= 0 {
		t.throttle = t.evidence[i].reason
	}
	g.list = slices.DeleteFunc(g.list, func(e Evidence) bool { return e.To <= t.end })
}

func (g *evidenceLog) sum(found []sighted, pause, step period) []sighted {
	for _, e := range g.list {
		inPause, inStep := pause.overlap(period{e.From, e.To}), step.overlap(period{e.From, e.To})
		if inPause+inStep == 0 {
			continue
		}
		at := slices.IndexFunc(found, func(s sighted) bool { return s.reason == e.Reason })
		if at < 0 {
			at, found = len(found), append(found, sighted{reason: e.Reason})
		}
		s := &found[at]
		s.inPause, s.inStep = min(s.inPause+inPause, pause.length()), min(s.inStep+inStep, step.length())
		s.where = cmp.Or(e.Where, s.where)
		if inPause+inStep > s.by.took {
			s.by, s.account = charge{e.By, inPause + inStep}, e.Account
		}
	}
	return found
}

// explain says what the engine has been doing in a silence that still lasts.
func (g *evidenceLog) explain(silence period) sighted {
	return g.pick(g.sum(nil, period{}, silence), silence.length(), stall)
}

// pick picks the evidence whose length is nearest to an excess, by their ratio. What is
// there also when nothing is wrong explains no stall.
func (g *evidenceLog) pick(evidence []sighted, excess time.Duration, k kind) (best sighted) {
	var where string
	var nearest float64
	for _, e := range evidence {
		length := e.inPause + e.inStep
		nearness := float64(min(length, excess)) / float64(max(length, excess))
		switch {
		case e.reason == ReasonStack:
			where = e.where
		case (k != stall || e.reason != g.background()) && explainsFactor*length >= excess && nearness > nearest:
			best, nearest = e, nearness
		}
	}
	best.where, best.by.took = cmp.Or(best.where, where), min(best.by.took, excess)
	return best
}
