package replay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// restate makes the open requests those that the engine lists.
func (p *Player) restate(e *events.Restate) error {
	if len(e.Requests) > maxOpenRequests {
		return errTooManyOpen
	}
	gone := maps.Clone(p.open)
	for i := range e.Requests {
		state := &e.Requests[i]
		delete(gone, state.ID)
		s, known := p.open[state.ID]
		if known && (s.Request == nil && !s.over || p.idledOut(s)) {
			p.retire(s, s.seen)
			known = false
		}
		if !known {
			s = p.start(state.Sequence, state.Generated, *cmp.Or(state.Arrived, state.Queued, state.Scheduled, &e.T))
		}
		// In format 1 a restate always follows a loss.
		if !known || p.header.Format == 1 || s.generated != state.Generated || s.running() != state.Running {
			p.catchUp(s, state, e.T)
		}
		if s.seen = e.T; s.cause != state.Cause {
			s.cause = state.Cause
			s.Waiting(spans.Cause(state.Cause), p.at(e.T))
		}
	}
	p.abandon(gone, e.T)
	p.batch.adrift = false
	return nil
}

// catchUp tells the engine what it missed of one request.
func (p *Player) catchUp(s *sequence, state *events.OpenSequence, now events.Seconds) {
	if state.Queued != nil || !state.Running {
		s.Queued(p.at(*cmp.Or(state.Queued, &now)))
	}
	facts := otelllm.Facts{MissedTokens: s.account.within(s.generated, max(0, state.Generated-s.generated)), Estimated: true}
	s.generated = max(s.generated, state.Generated)
	admitted := now
	if s.Stats().Scheduled.IsZero() && state.Scheduled != nil {
		admitted = *state.Scheduled
		if !state.Running {
			facts.Scheduled = p.time(admitted) // it has been preempted since
		}
	}
	switch {
	case state.Running:
		s.Scheduled(p.at(admitted))
		p.batch.add(s)
	case s.running():
		s.Preempted(p.at(now))
		p.batch.remove(s)
	}
	s.Update(facts)
}

// state returns the line that restates what has been played.
func (p *Player) state() *events.Restate {
	e := &events.Restate{Instant: instant("restate", p.reading()), Requests: []events.OpenSequence{}}
	for _, id := range slices.Sorted(maps.Keys(p.open)) {
		s := p.open[id]
		rec := s.Stats()
		// One that is over is listed only to keep the count of those that run.
		if (s.Request == nil || rec.Outcome != "") && !s.running() {
			continue
		}
		e.Requests = append(e.Requests, events.OpenSequence{
			Sequence: s.info, Generated: s.generated, Running: s.running(), OpenSequence2: events.OpenSequence2{Cause: s.cause},
			Arrived: p.seconds(rec.Arrived), Queued: p.seconds(rec.Queued), Scheduled: p.seconds(rec.Scheduled),
		})
	}
	return e
}
