package otelllm

import (
	"time"

	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// finish applies all that the step has buffered, in one pass under the engine's lock.
func (s *step) finish(end moment) {
	e := s.engine
	if !e.lock() {
		return
	}
	defer e.unlock()
	s.setEnd(end)

	// What was in the step?
	s.applyStart()
	s.sortMembers()
	s.measure()
	s.measurePressure()

	// Why did it take its time? This books the causes of every open request.
	e.ledger.Book(&s.work, &s.rec)

	// What did its members get? The streak is booked once for all of its own.
	e.streak.extend(s)
	for _, r := range s.members.others {
		s.welcome(r)
	}
	for _, r := range s.members.others {
		s.serve(r)
	}
	s.applyEnd()

	s.publish()
}

// setEnd fixes the times of the step and of its phases.
func (s *step) setEnd(end moment) {
	e := s.engine
	// A step that runs backwards keeps its times in the record, where sinks see
	// that its duration is not to be observed.
	s.end = max(end, s.start)
	e.windows.Add(&s.span, &s.rec, s.start, s.end)
	s.rec.End = s.time(end)
	e.steps.remove(s)
	e.steps.lastEnded = max(e.steps.lastEnded, s.rec.Number)
	if len(s.rec.Phases) > 0 {
		s.rec.Phases = e.closeIntervals(s.rec.Phases, s.rec.Start, s.end-s.start)
		s.phaseTimes = spans.StepTimes{
			Schedule: s.rec.PhaseTime(semconv.PhaseSchedule),
			Forward:  s.rec.PhaseTime(semconv.PhaseForward),
			Execute:  s.rec.PhaseTime(semconv.PhaseForward, semconv.PhaseSample),
		}
	}
}

// addPhases adds the times of the step's phases to a sum.
func (s *step) addPhases(sum *spans.StepTimes) {
	if len(s.rec.Phases) > 0 {
		addTimes(sum, &s.phaseTimes, new(spans.StepTimes))
	}
}

// applyStart applies what happened at the step's start.
func (s *step) applyStart() {
	if s.rec.CacheReset {
		s.engine.cache.Emptied = s.rec.Start
	}
	for i := range s.notes {
		n, r := &s.notes[i], s.notes[i].request
		r.unpack()
		// Cache hits count only at a request's first admission, not after an eviction.
		first := r.admittedBy == s.rec.Number || r.admittedBy == 0
		switch {
		case r.done():
			// The lookup for a request that was aborted is still the step's work.
			if n.kind == noteCached && first && !s.ownLookups && r.rec.Outcome == spans.Abort {
				r.countLookup(spans.Known(n.n), &s.rec.Tally)
			}
		case n.kind == noteAdmitted:
			// A request that was queued after the step started has waited until then.
			r.leaveStreak()
			r.budget.spendIdle(min(n.at, s.end))
		case n.kind == noteEvicted:
			r.bookEviction(s.start)
		case n.kind == noteCached && first:
			r.leaveStreak()
			r.setCached(n.n)
		case n.kind == noteCached:
			r.recovered = n.n
		case n.kind == noteTransferred && first && !r.sourcesCounted:
			r.leaveStreak()
			r.rec.TransferredTokens, r.rec.CachedTokens.Known = n.n, true
		}
	}
}

// until returns the moment up to which the step is booked to a member. A step
// that was started ahead may still hold a request that its handler has ended. If it
// gives that request nothing, it does not make it last longer.
func (s *step) until(r *Request) moment {
	if p := &r.postponed; p.outcome != "" && r.row.output == 0 {
		return min(s.end, p.decided)
	}
	return s.end
}

// serve books the step for a member that is not in the streak, which it may then join.
func (s *step) serve(r *Request) {
	number, work := s.rec.Number, r.work
	if work != spans.PartDecode {
		r.computed += r.row.scheduled
	}
	if r.done() {
		// An aborted member holds up the others only until its prefill is over.
		if r.row.output > 0 {
			r.work = spans.PartDecode
		}
		return
	}
	s.engine.roster.recount(r, s.start)
	r.join(number)
	s.addPhases(&r.rec.StepTimes)
	if work == spans.PartPrefill {
		r.rec.PrefillTokens += r.row.scheduled
	}
	if work == spans.PartDecode {
		work = s.members.decodePart
	} else if r.rec.Outputs == 0 {
		r.rec.PrefillChunks++
	}
	until := s.until(r)
	r.budget.step(min(s.start, until), until, work)

	if r.row.output == 0 {
		if !r.rec.FirstToken.IsZero() || r.firstTokenSent.IsZero() {
			return
		}
		s.rec.Outputs++ // the frontend got a result with no token, such as an embedding
	}
	s.output(r, r.row.output)
	if r.lastOutput == s.end && r.state == running && r.lastRange().Last == number && r.postponed.outcome == "" {
		r.joinStreak()
	}
}

// maxRanges bounds a request's list of steps. With pipelining, it can be in every other step.
const maxRanges = 1024

// join adds a step to those that the request was in.
func (r *Request) join(step int64) {
	if n := len(r.rec.Steps); n == 0 || n < maxRanges && r.lastRange().Last != step-1 {
		r.rec.Steps = append(r.rec.Steps, spans.StepRange{First: step, Last: step})
	}
	last := r.lastRange()
	last.First, last.Last = min(last.First, step), max(last.Last, step)
}

func (r *Request) lastRange() *spans.StepRange { return &r.rec.Steps[len(r.rec.Steps)-1] }

// welcome books a member's first admission, if this step made it. All come before any output,
// since the index of prompts must be as it was at the step's start.
func (s *step) welcome(r *Request) {
	if r.done() || r.admittedBy != 0 && r.admittedBy != s.rec.Number {
		return
	}
	if r.admittedBy == 0 {
		// It has an output but was never scheduled, or it said itself that it runs.
		s.admit(r)
	}
	if !r.rec.Scheduled.IsZero() {
		r.rec.FirstStep = s.keyStep(r)
	}
	r.lookupCounted = r.lookupCounted || s.ownLookups
	r.countLookup(r.rec.CachedTokens, &s.rec.Tally)
	r.lookUp(s.start)
}

func (s *step) output(r *Request, tokens int) {
	at, tally := r.budget.reached, &s.rec.Tally
	tally.OutputTokens += tokens
	if length, measured := r.gap(at); measured {
		s.addGap(length)
		if r.isWorst(length) {
			r.setWorst(&gap{length, at, s.keyStep(r), r.causes.WorstGap(at-length, at)}, 0)
		}
	} else if r.rec.Outputs == 0 {
		at = r.latest()
		r.budget.spend(r.work, at)
		r.rec.FirstTokenStep = s.keyStep(r)
		r.firstOutput(at, tally)
	}
	r.causes.Output()
	r.addOutputs(1, tokens, at)
}

// addGap adds to a group of equal gaps. Members come back from few earlier steps,
// so a short search finds the group, and a miss costs only an entry.
func (s *step) addGap(gap time.Duration) {
	groups := s.rec.Tally.Gaps
	for i := range min(len(groups), 8) {
		if group := &groups[i]; group.Total == gap*time.Duration(group.Count) {
			group.Count++
			group.Total += gap
			return
		}
	}
	s.rec.Tally.Gaps = append(s.rec.Tally.Gaps, spans.Gaps{Count: 1, Total: gap})
}

// applyEnd applies what needs the step to be complete.
func (s *step) applyEnd() {
	for i := range s.notes {
		switch n, r := &s.notes[i], s.notes[i].request; {
		case r.done():
		case n.kind == noteEvicted && n.n <= maxEvictions:
			r.rec.Evictions[n.n-1].Step = s.keyStep(r)
		case n.kind == noteFinished:
			s.rec.Finished++
			at := s.end
			if r.postponed.outcome.Success() {
				at = min(at, r.postponed.decided)
			}
			if r.state == running {
				s.engine.steps.noteDeparture(r, s.rec.Number)
			}
			r.decide(n.outcome, "", at)
		}
	}
}

// publish hands the step's record to the sinks and, if it is sampled, to the tracer.
func (s *step) publish() {
	e, rec := s.engine, &s.rec
	rec.Running, rec.Waiting = e.roster.running(), e.roster.waiting()
	e.roster.progress(s.end)
	if rec.KVUsage.Known {
		e.kvUsage = rec.KVUsage
	}
	if rec.Exported {
		s.linkMembers()
		e.later(s.export)
	}
	tell(e, e.sinks, func(sink spans.Sink) { sink.Step(rec) })
	e.settle()
	e.tickIfDue(s.end)
	if !rec.Exported {
		e.steps.recycle(s)
	}
}

// export runs without the lock.
func (s *step) export() {
	e := s.engine
	s.span.Export(e.tracer, &s.rec)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.steps.recycle(s)
}

// sampled reports whether the request's span has been sure to be exported from its start.
func (r *Request) sampled() bool { return r.rec.Weight > 0 }

// linkMembers fills the span's few links, first with the members that changed state.
func (s *step) linkMembers() {
	k := &s.engine.streak
	unvisited := k.sampled
	link := func(r *Request) {
		if !r.sampled() || r.linkedBy == s.rec.Number {
			return
		}
		r.linkedBy = s.rec.Number
		s.span.Link(&s.rec, r.rec.Span)
		if r.inStreak {
			unvisited--
		}
	}
	for i := range s.notes {
		link(s.notes[i].request)
	}
	for _, r := range s.members.others {
		link(r)
	}
	for r := k.members.first; unvisited > 0 && s.rec.LinksOmitted == 0; r = r.next {
		link(r)
	}
	s.rec.LinksOmitted += unvisited
}
