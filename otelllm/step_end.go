package otelllm

import (
	"time"

	"github.com/otelllm/otelllm-go/otelllm/internal/export"
	"github.com/otelllm/otelllm-go/otelllm/internal/lifecycle"
	"github.com/otelllm/otelllm-go/otelllm/internal/membership"
	"github.com/otelllm/otelllm-go/otelllm/internal/output"
	"github.com/otelllm/otelllm-go/otelllm/internal/timeline"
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
	for i := range s.members.others {
		s.serve(&s.members.others[i])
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
	s.placeInWindow()
	s.rec.End = s.time(end)
	e.steps.remove(s)
	e.steps.lastEnded = max(e.steps.lastEnded, s.rec.Number)
	if phases := s.phases(); len(*phases) > 0 {
		e.drop(dropNegativeDuration, phases.Close(s.rec.Start, s.end-s.start))
		s.phaseTimes = membership.Phases{
			Schedule: phases.Extent(semconv.PhaseSchedule),
			Forward:  phases.Extent(semconv.PhaseForward),
			Execute:  phases.Extent(semconv.PhaseForward, semconv.PhaseSample),
		}
	}
}

func (s *step) placeInWindow() {
	e := s.engine
	if !e.window.Takes(&s.rec, s.start) {
		e.closeWindow()
		// A step that started earlier and is still open will go in the same window.
		start := s.start
		for _, open := range e.steps.list {
			if s.start-open.start < export.MaxWindowAge {
				start = min(start, open.start)
			}
		}
		e.window.Open(e.tracer, s.time(start), start)
	}
	e.window.Add(e.tracer, &s.span, &s.rec, s.start, s.end)
}

// applyStart applies what happened at the step's start.
func (s *step) applyStart() {
	if s.rec.CacheReset {
		s.engine.cache.Emptied = s.rec.Start
	}
	for i := range s.notes {
		n, r := &s.notes[i], s.notes[i].request
		// Cache hits count only at a request's first admission, not after an eviction.
		first := r.steps.Admitting == s.rec.Number || r.steps.Admitting == 0
		switch {
		case r.life.Done():
			// The lookup for a request that was aborted is still the step's work.
			if n.kind == noteCached && first && !s.ownLookups && r.life.Outcome == spans.Abort {
				r.outputs.CountLookupOf(n.n, &s.rec.Tally.PrefixCache)
			}
		case n.kind == noteAdmitted:
			// A request that was queued after the step started has waited until then.
			r.leaveStreak()
			r.budget.SpendIdle(min(n.at, s.end))
		case n.kind == noteEvicted:
			r.bookEviction(s.start)
		case n.kind == noteCached && first:
			r.leaveStreak()
			r.outputs.SetCached(n.n)
		case n.kind == noteCached:
			r.steps.Recovered = n.n
		case n.kind == noteTransferred && first:
			r.leaveStreak()
			r.outputs.SetTransferred(n.n)
		}
	}
}

// until returns the moment up to which the step is booked to a member. A step
// that was started ahead may still hold a request that its handler has ended. If it
// gives that request nothing, it does not make it last longer.
func (s *step) until(m *row) moment {
	if p := m.request.postponed; p != nil && m.output == 0 {
		return min(s.end, p.decided)
	}
	return s.end
}

// serve books the step for a member that is not in the streak, which it may then join.
func (s *step) serve(m *row) {
	r, number := m.request, s.rec.Number
	work := r.steps.Work
	if work != spans.PartDecode {
		r.steps.Computed += m.scheduled
	}
	if r.life.Done() {
		// An aborted member holds up the others only until its prefill is over.
		if m.output > 0 {
			r.steps.Work = spans.PartDecode
		}
		return
	}
	if r.steps.Admitting == 0 {
		// It has an output but was never scheduled, or it said itself that it runs.
		r.steps.Admit(number)
		s.admit(r)
	}
	s.engine.roster.recount(r, s.start)
	if r.steps.Admitting == number {
		s.serveFirst(r)
	}
	r.steps.Join(number, &s.phaseTimes)
	if work == spans.PartPrefill {
		r.steps.PrefillTokens += m.scheduled
	}
	if work == spans.PartDecode {
		work = s.members.decodePart
	} else if r.outputs.Outputs == 0 {
		r.steps.PrefillChunks++
	}
	until := s.until(m)
	r.budget.Step(min(s.start, until), until, work)

	if m.output == 0 {
		if r.times.Passed(timeline.FirstToken) || !r.times.Passed(timeline.FirstTokenSent) {
			return
		}
		s.rec.Outputs++ // the frontend got a result with no token, such as an embedding
	}
	s.output(r, m.output)
	if r.outputs.Last == s.end && r.life.State == lifecycle.Running && r.steps.Latest.Last == number && r.postponed == nil {
		r.joinStreak()
	}
}

// serveFirst is the part of serve for the step that admits a request for the first time.
func (s *step) serveFirst(r *Request) {
	if r.times.Passed(timeline.Scheduled) {
		r.steps.First = s.keyStep(r)
	}
	r.outputs.LookupCounted = r.outputs.LookupCounted || s.ownLookups
	r.outputs.CountLookup(&s.rec.Tally.PrefixCache)
	r.lookUp(s.start)
}

func (s *step) output(r *Request, tokens int) {
	at, tally := r.budget.Reached, &s.rec.Tally
	tally.OutputTokens += tokens
	if gap, measured := r.outputs.Gap(at); measured {
		s.addGap(gap)
		if r.outputs.IsWorst(gap) {
			r.outputs.SetWorst(&output.Gap{Length: gap, Ended: at, Step: s.keyStep(r)}, 0, 0)
			r.outputs.Worst.Blame(new(r.causes.WorstGap(at-gap, at)))
		}
	} else if r.outputs.Outputs == 0 {
		at = r.latest()
		r.budget.Spend(r.steps.Work, at)
		r.steps.SetFirstTokenStep(s.keyStep(r))
		r.firstOutput(at, tally)
	}
	r.addOutput(tokens, at)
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
		case r.life.Done():
		case n.kind == noteEvicted:
			r.steps.Eviction(n.n).Step = s.keyStep(r)
		case n.kind == noteFinished:
			s.rec.Finished++
			at := s.end
			if r.postponed.isFinish() {
				at = min(at, r.postponed.decided)
			}
			if r.life.State == lifecycle.Running {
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
		e.outbox.step = s
	}
	e.tellStep(rec)
	e.settle()
	e.tickIfDue(s.end)
	if !rec.Exported {
		e.steps.recycle(s)
	}
}

// linkMembers fills the span's few links, first with the members that changed state.
func (s *step) linkMembers() {
	k := &s.engine.streak
	unvisited := k.sampled
	link := func(r *Request) {
		if s.span.Link(&s.rec, &r.span) && r.inStreak {
			unvisited--
		}
	}
	for i := range s.notes {
		link(s.notes[i].request)
	}
	for i := range s.members.others {
		link(s.members.others[i].request)
	}
	for r := k.members.first; unvisited > 0 && s.rec.LinksOmitted == 0; r = r.links.next {
		link(r)
	}
	s.rec.LinksOmitted += unvisited
}
