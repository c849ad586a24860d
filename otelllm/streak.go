package otelllm

import (
	"sort"
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A streak is the requests that have had an output in every step of late, which
// in a busy engine is nearly all of them. A step gives them all the same gap, parts
// and causes, so it is booked once, to the streak's running totals. A request collects
// the difference as it leaves, and must leave before anything reads or changes its parts.
type streak struct {
	// members is in the order in which they joined.
	members *requestList
	// lastStep is the number of the last step that was booked.
	lastStep int64
	// context sums the members' contexts, and sampled counts those that a step may link to.
	context, sampled int
	// longest is at least any member's context.
	longest int

	// These are the running totals.
	steps  int
	budget budget
	phases spans.StepTimes

	// gaps is a monotonic stack: each is at least as long as all later ones. So the worst
	// gap since any step is on it. seenByAll is the worst since a member last joined.
	gaps      []streakGap
	seenByAll time.Duration
}

// maxGaps bounds that stack. In random traffic its depth is about the logarithm of the steps.
const maxGaps = 64

type streakGap struct {
	gap
	// steps is the streak's total before the step that ended the gap.
	steps int
}

// A streakMark has the streak's totals from when a member joined.
type streakMark struct {
	steps  int
	budget spans.Budget
	phases spans.StepTimes
}

// end returns the end of the streak's last step.
func (k *streak) end() moment { return k.budget.reached }

// joinStreak is for a request whose last news is an output at the streak's end.
func (r *Request) joinStreak() {
	k, context := &r.engine.streak, r.context()
	if !r.causes.JoinStreak(context) {
		return
	}
	r.mark = streakMark{k.steps, k.budget.spent, k.phases}
	k.seenByAll, k.longest = -1, max(k.longest, context)
	k.count(r, 1)
	r.engine.roster.lists[running].remove(r)
	k.members.add(r)
	r.inStreak = true
}

func (k *streak) count(r *Request, sign int) {
	k.context += sign * r.context()
	if r.sampled() {
		k.sampled += sign
	}
}

func (r *Request) leaveStreak() {
	if r.inStreak {
		r.engine.streak.remove(r)
	}
}

func (k *streak) remove(r *Request) {
	mark := &r.mark
	k.collectGap(r)
	k.count(r, -1)
	outputs := k.steps - mark.steps
	r.addOutputs(outputs, outputs, k.end())
	r.lastRange().Last += int64(outputs)
	addTimes(&r.rec.StepTimes, &k.phases, &mark.phases)
	r.budget.collect(&k.budget, &mark.budget)
	r.causes.LeaveStreak()

	r.inStreak = false
	k.members.remove(r)
	r.engine.roster.lists[running].add(r)
}

// keep removes the members for which stays is false, until only so many are left.
func (k *streak) keep(size int, stays func(*Request) bool) {
	for r := k.members.last; k.members.size > size; {
		previous := r.previous
		if !stays(r) {
			k.remove(r)
		}
		r = previous
	}
}

// extend books a step for all the members. The ledger of causes must include it.
func (k *streak) extend(s *step) {
	size, tokens := k.members.size, s.members.streakTokens
	if size == 0 {
		k.budget.reached, k.budget.idle = s.end, spans.PartBetweenSteps
	} else {
		gap := s.end - k.end()
		s.rec.Tally.OutputTokens += tokens
		s.rec.Tally.Gaps = append(s.rec.Tally.Gaps, spans.Gaps{Count: size, Total: gap * time.Duration(size)})
		k.noteGap(s, gap)
		k.budget.step(s.start, s.end, s.members.decodePart)
		s.addPhases(&k.phases)
	}
	if tokens > size {
		for _, c := range s.outputs.list {
			if r := c.request; r.inStreak && r.row.output > 1 {
				k.collectGap(r)
				r.rec.OutputTokens.Value += r.row.output - 1
				r.row.output = 1 // it may have had several calls
			}
		}
	}
	k.steps++
	k.lastStep = s.rec.Number
	k.context += tokens
	k.longest += 1 + tokens - size
}

// noteGap keeps a gap that may be a member's worst.
func (k *streak) noteGap(s *step, length time.Duration) {
	if length <= k.seenByAll {
		return
	}
	k.seenByAll = length
	n := len(k.gaps)
	for n > 0 && k.gaps[n-1].length < length {
		n--
	}
	if n == maxGaps {
		for r := k.members.first; r != nil; r = r.next {
			k.collectGap(r)
		}
		n = 0
	}
	k.gaps = append(k.gaps[:n], streakGap{gap{length, s.end, s.keyStep(k.members.last), s.engine.ledger.StreakGap(length)}, k.steps})
}

// collectGap gives a member its worst gap so far. That names the token which it came
// before, so it is due before the member is given any beyond one a step.
func (k *streak) collectGap(r *Request) {
	i := sort.Search(len(k.gaps), func(i int) bool { return k.gaps[i].steps >= r.mark.steps })
	if i < len(k.gaps) && r.isWorst(k.gaps[i].length) {
		r.setWorst(&k.gaps[i].gap, k.gaps[i].steps-r.mark.steps)
	}
}

// addTimes adds to a sum of phases what a running total has gained since it had an earlier value.
func addTimes(sum, total, earlier *spans.StepTimes) {
	add := func(sum *spans.Optional[time.Duration], total, earlier spans.Optional[time.Duration]) {
		if total != earlier {
			*sum = spans.Known(sum.Value + total.Value - earlier.Value)
		}
	}
	add(&sum.Schedule, total.Schedule, earlier.Schedule)
	add(&sum.Forward, total.Forward, earlier.Forward)
	add(&sum.Execute, total.Execute, earlier.Execute)
}
