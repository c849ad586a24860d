package replay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
)

// restate makes the open requests those that the engine lists.
func (p *Player) restate(e *events.Restate) error {
	if len(e.Requests) > maxOpenRequests {
		return errTooManyOpen
	}
	p.advance(e.Time())
	gone := maps.Clone(p.open)
	for i := range e.Requests {
		state := &e.Requests[i]
		delete(gone, state.ID)
		s, known := p.open[state.ID]
		if !known || s.idledOut() {
			p.retire(state.ID)
			s = p.start(&state.Sequence, state.Generated, *cmp.Or(state.Arrived, state.Queued, state.Scheduled, &e.T))
		}
		p.catchUp(s, state, e.T)
	}
	for _, id := range slices.Sorted(maps.Keys(gone)) {
		gone[id].End(p.at(e.T))
		p.retire(id)
	}
	return nil
}

// catchUp tells the engine what it missed of one request.
func (p *Player) catchUp(s *sequence, state *events.OpenSequence, now events.Seconds) {
	seen := s.Stats()
	if state.Queued != nil || !state.Running {
		s.Queued(p.at(*cmp.Or(state.Queued, &now)))
	}
	facts := otelllm.Facts{
		MissedTokens: max(0, state.Generated-seen.PriorTokens-seen.OutputTokens.Value),
		Estimated:    true,
	}
	admitted := now
	if seen.Scheduled.IsZero() && state.Scheduled != nil {
		admitted = *state.Scheduled
		if !state.Running {
			facts.Scheduled = p.time(admitted) // it has been preempted since
		}
	}
	switch {
	case state.Running:
		s.Scheduled(p.at(admitted))
	case s.running:
		s.Preempted(p.at(now))
	}
	s.running = state.Running
	s.Update(facts)
}
