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
}

// WorstGap returns the cause of the gap that is ending, which is the request's worst so far.
func (a *Account) WorstGap(from, to time.Duration) spans.Delay {
	worst := gap{period{from, to}, a.spent.since(&a.atLastOutput), a.outputs}
	if h := a.ledger.hindsight; h != nil {
		h.gaps[a] = worst
	}
	return a.explainGap(&worst)
}

func (a *Account) explainGap(g *gap) spans.Delay {
	delay := gapCause(&g.passed, g.length())
	if delay.Cause != spans.CauseOwn {
		by := a.ledger.suspect(g.passed.largest(), g.from, a.self.ID)
		delay.By, delay.ByTenant = by.ID, by.Tenant
	}
	return delay
}

// StatedGap is WorstGap for an output outside a step. Only a wait that was given a reason
// can be its cause, and otherwise it is own.
func (a *Account) StatedGap(gap time.Duration) spans.Delay {
	passed := a.spent.since(&a.atLastOutput)
	for k := range kinds {
		if passed[k] != 0 && !k.stated() {
			passed[k] = 0
		}
	}
	passed[own] = gap
	return gapCause(&passed, gap)
}

// StreakGap returns the cause of the gap that the last step ended for the members
// of the streak.
func (l *Ledger) StreakGap(gap time.Duration) spans.Delay {
	var passed times
	t := l.last
	t.addPause(&passed, decoding)
	t.addStep(&passed, decoding)
	passed.move(t.ownContext(t.seen.Context/max(t.seen.Decoders, 1)), own, batch)
	delay := gapCause(&passed, gap)
	if delay.Cause == spans.CausePrefill {
		delay.By, delay.ByTenant = t.heaviest.ID, t.heaviest.Tenant
	}
	return delay
}

// gapCause picks a gap's cause. Every gap has a little of several, and one is
// named only if it took a third.
func gapCause(t *times, gap time.Duration) spans.Delay {
	k := t.largest()
	if t[k] == 0 || t[k] < gap/3 {
		k = own
	}
	return spans.Delay{Cause: names[k], Time: min(t[k], gap)}
}
