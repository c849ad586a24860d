package cause

import (
	"cmp"
	"math"
	"time"

	"github.com/otelllm/otelllm-go/internal/stepmodel"
	"github.com/otelllm/otelllm-go/spans"
)

// Clocks is what one engine keeps for the causes of all its requests. At the end
// of a step, call Begin, then [Account.Serve] for the members that are not in the
// streak, then Commit.
type Clocks struct {
	engine *spans.Engine
	// kvTokens is the capacity of the KV cache, or 0 if that is unknown.
	kvTokens int
	model    stepmodel.Model
	// now is the end of the last turn that the clocks include.
	now time.Duration
	// last is that turn, and next is the one between Begin and Commit.
	last, next *turn
	turns      [2]turn
	step       *Step

	running [standings]clock
	// readers counts the accounts that follow each clock. One without readers stands still.
	readers [standings]int
	// unread lists the accounts whose standing changed at a moment that the clocks
	// have not reached, so that they have no reading yet.
	unread []*Account
	meter  meter

	// These say whom to blame. freshPrefills are of the step at hand, until Commit.
	prefills, freshPrefills spells
	slotHolders, kvHolders  holders
	afterProfile            bool
}

// never is a moment before all others, from which any other can still be subtracted.
const never = time.Duration(math.MinInt64 / 2)

// NewClocks returns the clocks of an engine with the given limits.
func NewClocks(engine *spans.Engine, kvTokens int) *Clocks {
	c := &Clocks{engine: engine, kvTokens: cmp.Or(max(kvTokens, 0), engine.KVBlocks*engine.BlockSize), now: never}
	c.last, c.next = &c.turns[0], &c.turns[1]
	c.last.from, c.last.start, c.last.end = never, never, never
	c.last.ordinary = [standings]Kind{own, batch, unknown, unknown}
	return c
}

// Stepped reports whether any step has ended.
func (c *Clocks) Stepped() bool { return c.now != never }

// Begin divides the time of a step and of the pause before it. It returns how much
// of the step passed before the previous one ended, and how much of it was a stall.
func (c *Clocks) Begin(s *Step) (overlap, stalled time.Duration) {
	t := c.next
	c.step = s
	t.chosen, t.start, t.end = s.Start, max(s.Start, c.now), max(s.End, c.now)
	t.from = min(max(c.now, s.WorkSince), t.start)
	t.decoders = s.Decoders
	t.setOrdinary(s, c.engine, c.kvTokens)

	step := stepmodel.Step{Load: s.Load, Pause: t.start - t.from, Took: t.end - t.start}
	step.Decoders = s.Decoders
	var shares stepmodel.Shares
	if s.Profiled || c.afterProfile {
		// A profiler takes its time to start, and to sum up.
		shares = c.model.Judge(step)
		shares.Unexplained, shares.Stall, shares.Slowdown = shares.Excess(), 0, 0
	} else {
		shares = c.model.Observe(step)
		shares.Stall, shares.Slowdown = shares.Stall+shares.Slowdown, 0
	}
	c.afterProfile = s.Profiled
	t.pause, t.step = shares.Split(step.Pause)
	t.heaviest = c.chargeOf(&s.Heaviest)
	c.meter.begin(s, &t.step)
	return min(t.start, s.End) - s.Start, t.step.Stall
}

// chargeOf returns a member's part of the step's time for prefill.
func (c *Clocks) chargeOf(p *Prefiller) charge {
	if p.Chunk.Tokens == 0 {
		return charge{}
	}
	all := c.next.step.Prefill
	return charge{p.Suspect, min(time.Duration(float64(all)*c.model.PrefillShare(p.Chunk, c.step.Load.Prefill)), all)}
}

// Commit moves the clocks to the end of the step.
func (c *Clocks) Commit() {
	t := c.next
	for i := len(c.unread) - 1; i >= 0; i-- {
		c.unread[i].follow(c)
	}
	for as := range standings {
		if c.readers[as] > 0 {
			t.addPause(&c.running[as], as)
			t.addStep(&c.running[as], as)
		}
	}
	c.meter.commit()
	for _, fresh := range c.freshPrefills {
		c.prefills.add(fresh)
	}
	c.freshPrefills = c.freshPrefills[:0]
	if p := &c.step.Pressure; p.SlotHolder.ID != "" {
		c.slotHolders.hold(p.SlotHolder, p.SlotHolder.Tenant == c.slotHolders.current.Tenant, t.from, t.end)
		c.kvHolders.hold(p.KVHolder, p.KVHolder == c.kvHolders.current.Suspect, t.from, t.end)
	}
	c.now, c.last, c.next, c.step = t.end, t, c.last, nil

	// Going backwards, a removal moves only an account that has been visited.
	for i := len(c.unread) - 1; i >= 0; i-- {
		c.unread[i].startReading(c)
	}
}

// StreakGap returns the cause of the gap that the last step ended for the members
// of the streak.
func (c *Clocks) StreakGap(gap time.Duration) spans.Delay {
	var passed clock
	c.last.addPause(&passed, decoding)
	c.last.addStep(&passed, decoding)
	var t times
	copy(t[:], passed[:])
	delay := gapCause(&t, gap)
	if delay.Cause == spans.CausePrefill {
		delay.By, delay.ByTenant = c.last.heaviest.ID, c.last.heaviest.Tenant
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

// suspect returns who had the largest hand in a kind of delay since a moment.
func (c *Clocks) suspect(k Kind, since time.Duration, self string) charge {
	switch k {
	case prefill:
		return c.prefills.largest(since, self)
	case slots:
		return c.slotHolders.largest(since, self)
	case kv:
		return c.kvHolders.largest(since, self)
	}
	return charge{}
}

// hung reports whether an engine with work has gone without the end of a step for
// longer than any step that it could be in would take.
func (c *Clocks) hung(workSince, now time.Duration) bool {
	silence := now - max(c.now, workSince)
	if silence < time.Second || !c.model.Ready() {
		return false
	}
	tokens := c.engine.MaxStepTokens
	if tokens == 0 {
		tokens = c.engine.MaxModelLen
	}
	// For a prompt far longer than any so far the fit is a guess, and may be hours.
	return silence > min(c.model.Longest(tokens), max(c.model.Longest(0), time.Minute))
}
