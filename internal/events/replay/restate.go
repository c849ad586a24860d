package replay

import (
	"cmp"
	"maps"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// restate makes the open requests those that the engine lists, once the list is whole.
func (p *player) restate(e *events.Restate) {
	p.listed = append(p.listed, e.Requests...)
	listed := p.listed
	p.listed = nil
	if len(listed) > maxOpenRequests {
		p.note(errTooManyOpen)
		return
	}
	if e.More {
		p.listed = listed
		return
	}
	if p.midway && !e.ByIngest {
		// Their arrivals went to an earlier ingest, as did lines that it may not have saved.
		p.tel.Dropped(dropLost, len(listed))
	}
	p.midway = false
	gone := maps.Clone(p.open)
	for i := range listed {
		state := &listed[i]
		delete(gone, state.ID)
		s, known := p.open[state.ID]
		if known && (s.neverArrived() || s.idledOut()) {
			s.retire(s.seen)
			known = false
		}
		if !known {
			arrived := cmp.Or(state.Arrived, state.Queued, state.Scheduled, &e.T)
			s = p.start(&events.Arrive{Header: events.Header{T: *arrived}, Sequence: state.Sequence}, state.Generated)
		}
		if !known || s.generated() != state.Generated || s.running != state.Running || !s.wasQueued && state.Queued != nil {
			p.catchUp(s, state, e.T)
		}
		s.seen = e.T
		if s.cause != state.Cause {
			s.cause = state.Cause
			s.Waiting(state.Cause, p.at(e.T))
		}
	}
	p.abandon(gone, e.T)
	p.running.outOfSync = false
}

// catchUp tells the engine what it missed of one request.
func (p *player) catchUp(s *sequence, state *events.OpenSequence, now events.Seconds) {
	if state.Queued != nil || !state.Running {
		s.Queued(p.at(*cmp.Or(state.Queued, &now)))
		s.wasQueued = true
	}
	missed := max(0, state.Generated-s.generated())
	facts := otelllm.Facts{MissedTokens: s.reachedClient(missed), Estimated: true}
	s.tokens += missed
	admitted := now
	if s.Stats().Scheduled.IsZero() && state.Scheduled != nil {
		facts.Scheduled = p.time(*state.Scheduled)
		if state.Generated > 0 {
			// It was in steps that nobody saw, whose time would read as a stall.
			s.Waiting(spans.CauseUnknown, p.at(*state.Scheduled))
			s.Waiting("", p.at(now))
			s.cause = ""
		} else {
			admitted = *state.Scheduled
		}
	}
	switch {
	case state.Running:
		s.Scheduled(p.at(admitted))
		s.run()
		s.watch()
	case s.running:
		s.Preempted(p.at(now))
		s.stop()
	}
	s.Update(facts)
}

// state lists the open sequences.
func (p *player) state() (list []events.OpenSequence) {
	for _, s := range inOrder(p.open) {
		rec := s.Stats()
		// One that is over is listed only to keep the count of those that run.
		if (s.Request == nil || rec.Outcome != "") && !s.running {
			continue
		}
		list = append(list, events.OpenSequence{
			Sequence: cmp.Or(s.info, &events.Arrive{Sequence: events.Sequence{ID: s.id}}).Sequence, Generated: s.generated(), Running: s.running, Cause: s.cause,
			Arrived: p.optionalSeconds(rec.Arrived), Queued: p.optionalSeconds(rec.Queued), Scheduled: p.optionalSeconds(rec.Scheduled),
		})
	}
	return list
}
