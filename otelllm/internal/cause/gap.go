package cause

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A gap is the time between two outputs, with its causes.
type gap struct {
	period
	passed times
	// outputs is how many the request had had before it.
	outputs int
	cause   spans.Delay
}

// WorstGap returns the cause of the gap that is ending, which is the request's worst so far.
func (a *Account) WorstGap(from, to time.Duration) spans.Delay {
	worst := gap{period: period{from, to}, passed: a.spent.since(&a.atLastOutput), outputs: a.outputs}
	worst.cause = a.ledger.gapCause(&worst, a.self.ID)
	if a.ledger.hindsight != nil {
		a.firstGap = worst
	}
	return worst.cause
}

// StatedGap is WorstGap for an output outside a step. Only a wait that was given a reason
// can be its cause, and otherwise it is own.
func (a *Account) StatedGap(length time.Duration) spans.Delay {
	g := gap{period: period{a.reached - length, a.reached}, passed: a.spent.since(&a.atLastOutput)}
	for k := range kinds {
		if g.passed[k] != 0 && !k.stated() {
			g.passed[k] = 0
		}
	}
	g.passed[own] = length
	return a.ledger.gapCause(&g, a.self.ID)
}

// StreakGap returns the cause of the gap that the last step ended for the members
// of the streak.
func (l *Ledger) StreakGap(length time.Duration) spans.Delay {
	return l.gapCause(new(l.last.streakGap(length)), "")
}

func (t *turn) streakGap(length time.Duration) gap {
	g := gap{period: period{t.end - length, t.end}}
	t.addPause(&g.passed, decoding)
	t.addStep(&g.passed, decoding)
	g.passed.move(t.ownContext(t.seen.Context/max(t.seen.Decoders, 1)), own, batch)
	return g
}

// gapCause picks a gap's cause. Every gap has a little of several, and one is
// named only if it took a third.
func (l *Ledger) gapCause(g *gap, self string) spans.Delay {
	k := g.passed.largest()
	if g.passed[k] == 0 || g.passed[k] < g.length()/3 {
		k = own
	}
	by := l.spells[k].largest(g.from, self)
	return spans.Delay{Cause: names[k], Time: min(g.passed[k], g.length()), By: by.ID, ByTenant: by.Tenant}
}
