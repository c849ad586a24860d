package cause

import (
	"cmp"
	"slices"
	"sort"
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
	calmTurns = 8
	// An excess is extended by the next one like it, up to about the period of a poll.
	longestExcess = 100 * time.Millisecond
	maxEvidence   = 64
	maxExcesses   = 256
)

// An explanation says what the engine was doing, for whom, and where in its code.
type explanation struct {
	reason spans.Reason
	by     charge
	where  string
}

// throttles reports whether the engine still computes meanwhile, as it may all day.
func (e explanation) throttles() bool {
	return e.reason == spans.ReasonDeviceThrottle || e.reason == spans.ReasonCPU
}

// pauses reports whether the engine does no other work meanwhile.
func (e explanation) pauses() bool {
	return e.reason != "" && e.reason != ReasonStack && !e.throttles()
}

// Evidence is an interval in which the engine knows that it did something else.
type Evidence struct {
	From, To time.Duration
	Reason   spans.Reason
	// By is the request for which it did so, if any, and Account is that request's.
	By      Suspect
	Account *Account
	Where   string
}

// sighted sums the evidence of one reason within a turn.
type sighted struct {
	explanation
	account         *Account
	inPause, inStep time.Duration
}

// evidenceLog holds the evidence for turns that have yet to end.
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

// newlyThrottled reports whether a turn was throttled, and the engine's normal was not.
func (g *evidenceLog) newlyThrottled(t *turn) bool {
	return t.throttle() != "" && t.throttle() != g.background()
}

func (t *turn) throttle() spans.Reason {
	for i := range t.evidence {
		if t.evidence[i].throttles() {
			return t.evidence[i].reason
		}
	}
	return ""
}

// AddEvidence keeps evidence until the step that it falls in has ended. If that has
// happened, it may still explain an excess for the requests that are open.
func (l *Ledger) AddEvidence(e Evidence) {
	if e.From < l.now {
		l.stalls.explainLate(&e, l.evidence.background())
		l.slowdowns.explainLate(&e, "")
	}
	if e.To > l.now {
		l.evidence.add(e)
	}
}

func (g *evidenceLog) add(e Evidence) {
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
}

// take appends the evidence for a turn, and forgets what no later turn can use.
func (g *evidenceLog) take(found []sighted, t *turn) []sighted {
	if len(g.list) == 0 {
		return found
	}
	found = g.sum(found, period{t.from, t.start}, period{t.start, t.end})
	g.list = slices.DeleteFunc(g.list, func(e Evidence) bool { return e.To <= t.end })
	return found
}

func (g *evidenceLog) sum(found []sighted, pause, step period) []sighted {
	for i := range g.list {
		e := &g.list[i]
		inPause, inStep := pause.overlap(period{e.From, e.To}), step.overlap(period{e.From, e.To})
		if inPause+inStep == 0 {
			continue
		}
		at := slices.IndexFunc(found, func(s sighted) bool { return s.reason == e.Reason })
		if at < 0 {
			at, found = len(found), append(found, sighted{explanation: explanation{reason: e.Reason}})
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
func (g *evidenceLog) explain(silence period) explanation {
	return explain(g.sum(nil, period{}, silence), silence.length(), g.background()).explanation
}

// explain picks the evidence whose length is nearest to an excess, by their ratio. It
// leaves out one reason, which is there also when nothing is wrong.
func explain(evidence []sighted, excess time.Duration, background spans.Reason) (best sighted) {
	var where string
	var nearest float64
	for _, e := range evidence {
		length := e.inPause + e.inStep
		nearness := float64(min(length, excess)) / float64(max(length, excess))
		switch {
		case e.reason == ReasonStack:
			where = e.where
		case e.reason != background && explainsFactor*length >= excess && nearness > nearest:
			best, nearest = e, nearness
		}
	}
	best.where, best.by.took = cmp.Or(best.where, where), min(best.by.took, excess)
	return best
}

// blameExcess notes a turn's stall and slowdown, and what explains the larger.
func (l *Ledger) blameExcess(t *turn) {
	stalled, slowed, g := t.pause.Stall+t.step.Stall, t.pause.Slowdown+t.step.Slowdown, &l.evidence
	note := func(log *excesses, took time.Duration, background spans.Reason) {
		if took == 0 {
			return
		}
		why := explain(t.evidence, took, background)
		log.add(excess{period{t.from, t.end}, took, why.explanation})
		if why.account != nil {
			why.account.delayOthers(why.by.took, max(float64(t.size-1), 0)+t.sharers+t.blocked)
		}
		if took >= max(stalled, slowed) {
			t.why = why.explanation
		}
	}
	switch {
	case stalled+slowed > 0:
		note(&l.slowdowns, slowed, "")
		note(&l.stalls, stalled, g.background())
	case g.throttle != t.throttle():
		g.throttle, g.calm = t.throttle(), 0
	case t.peer == 0:
		g.calm++
	}
}

// An excess is what one turn lost to a stall or a slowdown.
type excess struct {
	period
	took time.Duration
	explanation
}

// excesses holds at least the latest maxExcesses, oldest first.
type excesses struct {
	list []excess
	// explainedUntil is the end of the latest one with an explanation. It spares a search.
	explainedUntil time.Duration
}

func (x *excesses) add(latest excess) {
	x.note(&latest)
	if n := len(x.list); n > 0 {
		last := &x.list[n-1]
		if last.to == latest.from && latest.to-last.from <= longestExcess && last.reason == latest.reason && last.by.Suspect == latest.by.Suspect {
			last.to, last.took, last.by.took = latest.to, last.took+latest.took, last.by.took+latest.by.took
			return
		}
	}
	if len(x.list) == 2*maxExcesses {
		x.list = slices.Delete(x.list, 0, maxExcesses)
	}
	x.list = append(x.list, latest)
}

func (x *excesses) note(e *excess) {
	if e.reason != "" || e.where != "" {
		x.explainedUntil = max(x.explainedUntil, e.to)
	}
}

// since returns those that ended after a moment.
func (x *excesses) since(at time.Duration) []excess {
	return x.list[sort.Search(len(x.list), func(i int) bool { return x.list[i].to > at }):]
}

// explainLate applies evidence that came after its turn had ended, as a poll's does.
func (x *excesses) explainLate(late *Evidence, background spans.Reason) {
	recent := x.since(late.From)
	for i := 0; i < len(recent) && recent[i].from < late.To; i++ {
		e := &recent[i]
		length := e.overlap(period{late.From, late.To})
		why := explain([]sighted{{explanation: explanation{late.Reason, charge{late.By, length}, late.Where}, inStep: length}}, e.took, background)
		if e.reason == "" {
			e.reason, e.by = why.reason, why.by
		}
		e.where = cmp.Or(e.where, why.where)
		x.note(e)
	}
}

// explain returns the reason that took the most since a moment, which may be none, with
// the request other than self that had the largest hand in it.
func (x *excesses) explain(since time.Duration, self string) (why explanation) {
	if x.explainedUntil <= since {
		return why
	}
	recent := x.since(since)
	after := func(e *excess, d time.Duration) time.Duration { return scale(d, e.to-since, e.length()) }
	byReason := map[spans.Reason]time.Duration{}
	for i := range recent {
		byReason[recent[i].reason] += after(&recent[i], recent[i].took)
	}
	for reason, took := range byReason {
		if cmp.Or(cmp.Compare(took, byReason[why.reason]), cmp.Compare(reason, why.reason)) > 0 {
			why.reason = reason
		}
	}
	var by blame
	var longest time.Duration
	for i := range recent {
		e := &recent[i]
		if e.reason != why.reason {
			continue
		}
		if e.by.ID != self {
			by.add(charge{e.by.Suspect, after(e, e.by.took)})
		}
		if e.where != "" && after(e, e.took) > longest {
			why.where, longest = e.where, after(e, e.took)
		}
	}
	why.by = by.worst
	return why
}
