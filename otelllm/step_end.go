package otelllm

import (
	"slices"
	"time"

	"github.com/otelllm/otelllm-go/otelllm/internal/cause"
	"github.com/otelllm/otelllm-go/otelllm/internal/export"
	"github.com/otelllm/otelllm-go/otelllm/internal/lifecycle"
	"github.com/otelllm/otelllm-go/otelllm/internal/timeline"
	"github.com/otelllm/otelllm-go/semconv"
	"github.com/otelllm/otelllm-go/spans"
)

// endStep applies all that a step has buffered. Most members are in the streak,
// which books the step once for all of them. The others are booked one by one.
func (e *Engine) endStep(s *step, end moment) {
	e.mu.Lock()
	defer e.unlock()
	if e.closed {
		return
	}
	// A step that runs backwards keeps its times in the record, where sinks see
	// that its duration is not to be observed.
	s.end = max(end, s.start)
	e.placeInWindow(s)
	s.rec.End = s.time(end)
	e.steps.remove(s)
	e.steps.lastEnded = max(e.steps.lastEnded, s.rec.Number)

	s.applyNotes()
	if s.decodesRest {
		s.addRest()
	}
	e.streak.sift(s)
	s.measure(&e.streak)
	e.applyCauses(s)
	e.streak.extend(s)
	for i := range s.batch.others {
		s.applyOther(&s.batch.others[i])
	}
	if len(s.rec.Phases) > 0 {
		e.drop(dropNegativeDuration, s.phases().Close(s.rec.Start, s.end-s.start))
		s.applyPhases()
	}
	s.applyFinishes()

	s.rec.Running, s.rec.Waiting = e.roster.running(), e.roster.waiting()
	e.roster.progress(s.end)
	if s.rec.KVUsage.Known {
		e.kvUsage = s.rec.KVUsage
	}
	if s.rec.Exported {
		s.linkMembers()
		e.outbox.step = s
	}
	e.tellStep(&s.rec)
	e.settle()
	if e.tickIfDue(s.end); !s.rec.Exported {
		e.steps.recycle(s)
	}
}

func (e *Engine) placeInWindow(s *step) {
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

// applyNotes applies what happened at the step's start.
func (s *step) applyNotes() {
	for i := range s.notes {
		n, r := &s.notes[i], s.notes[i].request
		// Cache hits count only at a request's first admission, not after an eviction.
		first := r.steps.Admitting() == s.rec.Number || r.steps.Admitting() == 0
		switch {
		case r.life.Done():
			// The lookup for a request that was aborted is still the step's work.
			if outcome, _ := r.life.Outcome(); n.kind == noteCached && first && !s.ownLookups && outcome == spans.Abort {
				r.outputs.CountLookupOf(n.n, &s.rec.Tally.PrefixCache)
			}
		case n.kind == noteAdmitted:
			// A request that was queued after the step started has waited until then.
			r.leaveStreak()
			r.budget.SpendIdle(min(n.at, s.end))
		case n.kind == notePassedOver:
			r.life.Hear(s.end)
		case n.kind == noteEvicted:
			r.bookEviction(s.start)
		case n.kind == noteCached && first:
			r.outputs.SetCached(n.n)
		case n.kind == noteCached:
			r.steps.Recover(n.n)
		case n.kind == noteTransferred && first:
			r.outputs.SetTransferred(n.n)
		}
	}
}

// addRest gives a row to each running request that the step has not named.
func (s *step) addRest() {
	for r := range s.engine.roster.all {
		if admitting := r.steps.Admitting(); r.life.State() != lifecycle.Running || admitting == 0 || admitting >= s.rec.Number {
			continue
		}
		if slices.Contains(s.notes, note{request: r, kind: notePassedOver}) {
			continue
		}
		if row := s.rows.of(r); !row.isMember() {
			row.schedule(1)
			row.output = 1
		}
	}
}

// until returns the moment up to which the step is booked to a member. A step
// that was started ahead may still hold a request that its handler has ended. If it
// gives that request nothing, it does not make it last longer.
func (s *step) until(m *member) moment {
	if p := m.request.postponed; p != nil && m.output == 0 {
		return min(s.end, p.decided)
	}
	return s.end
}

// applyCauses divides the step's time, and moves the engine's clocks on.
func (e *Engine) applyCauses(s *step) {
	view := &s.batch.view
	view.Start, view.End, view.WorkSince, view.Profiled = s.start, s.end, e.roster.workSince, s.rec.Profiled
	if e.roster.waiting() > 0 {
		e.measurePressure(s, &view.Pressure)
	}
	s.rec.Overlap, s.rec.Stall = e.clocks.Begin(view)
	for i := range s.batch.others {
		m := &s.batch.others[i]
		r := m.request
		if !r.life.Done() {
			// A request that was never queued has reached the scheduler now.
			r.causes.Queue(e.clocks, max(s.start, r.times.Arrived()), r.about.adapter != "")
		}
		m.service.Until = s.until(m)
		r.causes.Serve(e.clocks, &m.service)
		e.roster.recount(r, s.start)
	}
	e.clocks.Commit()
}

func (e *Engine) measurePressure(s *step, p *cause.Pressure) {
	roster := &e.roster
	// What counts is the slots that were taken when the step chose its members.
	p.Running, p.RunningAdapters = roster.running()+roster.freed.after(s.start), len(roster.adapters)
	for _, open := range e.steps.list {
		if open.rec.Number > s.rec.Number {
			p.Running -= open.rec.Admitted
		}
	}
	p.Stated = s.limit
	p.Evicted = roster.inState[lifecycle.Preempted] > 0
	// The usage that a step reports may be from after its finishes freed their blocks.
	p.KVUsage = spans.Optional[float64]{
		Value: max(e.kvUsage.Value, s.rec.KVUsage.Value),
		Known: e.kvUsage.Known || s.rec.KVUsage.Known,
	}
	if next := roster.queue.first; next != nil {
		p.NextPrompt = next.outputs.Prompt()
	}
	p.SlotHolder, p.KVHolder = e.holders.find(s)
}

// applyOther books the step for a member that is not in the streak.
func (s *step) applyOther(m *member) {
	r, number := m.request, s.rec.Number
	if r.life.Done() {
		// An aborted member holds up the others only until its prefill is over.
		if m.output > 0 {
			r.budget.SetWork(spans.PartDecode)
		}
		return
	}
	if r.steps.Admitting() == 0 {
		// It has an output but was never scheduled, or it said itself that it runs.
		r.steps.Admit(number)
		s.admit(r)
	}
	if r.steps.Admitting() == number {
		if r.times.Passed(timeline.Scheduled) {
			r.steps.SetFirstStep(s.keyStep(r))
		}
		if s.ownLookups {
			r.outputs.SkipLookup()
		}
		r.outputs.CountLookup(&s.rec.Tally.PrefixCache)
	}
	r.steps.Join(number)
	until := s.until(m)
	r.budget.Step(min(s.start, until), until, s.batch.prefills)
	if m.output == 0 {
		if r.times.Passed(timeline.FirstToken) || !r.times.Passed(timeline.FirstTokenSent) {
			return
		}
		s.rec.Outputs++ // the frontend got a result with no token, such as an embedding
	}
	s.output(r, m.output)
	if r.outputs.Last() == s.end && r.life.State() == lifecycle.Running && r.steps.Last() == number && r.postponed == nil {
		r.engine.streak.join(r)
	}
}

func (s *step) output(r *Request, tokens int) {
	at, tally := r.budget.Reached(), &s.rec.Tally
	tally.OutputTokens += tokens
	if gap, measured := r.outputs.Gap(at); measured {
		s.addGap(gap)
		if gap > r.outputs.Worst() {
			key, delay := s.keyStep(r), r.causes.Gap(r.engine.clocks, at-gap, gap)
			r.outputs.SetWorst(gap, r.outputs.NextToken(), r.times.Time(at), &key, &delay)
		}
	} else if r.outputs.Outputs() == 0 {
		at = r.latest()
		r.budget.Spend(r.budget.Work(), at)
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

// applyPhases adds the step's phases to the totals of its members.
func (s *step) applyPhases() {
	phases := s.phases()
	times := spans.StepTimes{
		Schedule: phases.Extent(semconv.PhaseSchedule),
		Forward:  phases.Extent(semconv.PhaseForward),
		Execute:  phases.Extent(semconv.PhaseForward, semconv.PhaseSample),
	}
	for i := range s.rows.list {
		if r := s.rows.list[i].request; !r.life.Done() {
			r.steps.AddTimes(&times)
		}
	}
}

// applyFinishes applies what needs the step to be complete.
func (s *step) applyFinishes() {
	for i := range s.notes {
		switch n, r := &s.notes[i], s.notes[i].request; {
		case r.life.Done():
		case n.kind == noteEvicted:
			r.steps.SetEvictingStep(n.n, s.keyStep(r))
		case n.kind == noteFinished:
			s.rec.Finished++
			at := s.end
			if r.postponed.isFinish() {
				at = min(at, r.postponed.decided)
			}
			r.decide(n.outcome, "", at)
		}
	}
}

// linkMembers links the step's span to its sampled members, first to those that
// changed state.
func (s *step) linkMembers() {
	for i := range s.notes {
		s.span.Link(&s.rec, &s.notes[i].request.span)
	}
	for i := range s.batch.others {
		s.span.Link(&s.rec, &s.batch.others[i].request.span)
	}
	for i := range s.rows.list {
		s.span.Link(&s.rec, &s.rows.list[i].request.span)
	}
}
