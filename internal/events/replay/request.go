package replay

import (
	"cmp"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// tell plays a line about one sequence that does not start or end it.
func (p *Player) tell(event events.Event) error {
	s, err := p.find(event.(events.OfSequence).SequenceID())
	if err != nil {
		return err
	}
	if s.next != nil && len(s.next) < maxAwaiting && event.Time() >= s.next[0].Time() {
		s.next = append(s.next, event)
		return nil
	}
	kindOf(event).apply(p, s.during(events.Seconds(event.Time().Seconds())), event)
	return nil
}

func (p *Player) queued(s *sequence, e *events.Queued) {
	s.Queued(p.at(e.T))
	s.wasQueued = true
}

func (p *Player) scheduled(s *sequence, e *events.Scheduled) {
	s.Scheduled(p.at(e.T))
	p.running.add(s)
}

func (p *Player) preempted(s *sequence, e *events.Preempted) {
	s.Preempted(p.at(e.T))
	p.running.remove(s)
}

func (p *Player) waiting(s *sequence, e *events.Waiting) {
	s.cause = e.Cause
	s.Waiting(e.Cause, p.at(e.T))
}

func (p *Player) output(s *sequence, e *events.Output) {
	s.cause = ""
	if e.New == nil {
		s.Chunk(p.at(e.T))
	} else {
		s.Output(p.deliver(s, *e.New, e.T), p.at(e.T))
	}
}

func (p *Player) stage(s *sequence, e *events.Stage) {
	s.StartStage(e.Name, p.at(e.Start)).End(p.at(e.End))
}

func (p *Player) update(s *sequence, e *events.Update) {
	for _, alias := range e.Aliases {
		s.Alias(alias)
	}
	if s.info != nil {
		s.info.Tenant, s.info.Session = cmp.Or(e.Tenant, s.info.Tenant), cmp.Or(e.Session, s.info.Session)
	}
	facts := otelllm.Facts{
		ID: e.NewID, PromptTokens: e.PromptTokens, MissedTokens: e.MissedTokens, HiddenTokens: e.HiddenTokens,
		Queued: p.optionalTime(e.Queued), Scheduled: p.optionalTime(e.Scheduled),
		FirstToken: p.optionalTime(e.FirstToken), LastToken: p.optionalTime(e.LastToken),
		Estimated: e.Estimated, Corrupted: e.Corrupted, Session: string(e.Session), Fingerprint: e.Fingerprint.Pieces(),
		ResponseID: e.ResponseID, ResponseModel: e.ResponseModel,
		Tenant: string(e.Tenant), ModelLoad: e.ModelLoad.Duration(), FinishReason: e.FinishReason,
	}
	if e.Cached != nil {
		facts.CachedTokens = spans.Known(*e.Cached)
	}
	facts.OutputTokens = s.totalToCount(e.OutputTokens)
	s.tokens += e.MissedTokens
	s.Update(facts)
}

// totalToCount takes a total of tokens, and returns it without those that an earlier
// ingest counted. The result is unknown if the total is no news.
func (s *sequence) totalToCount(total *int) spans.Optional[int] {
	if total == nil || *total < s.generated() || *total == s.generated() && *total > 0 {
		return spans.Optional[int]{}
	}
	counted := *total
	if s.generated() > 0 && s.info != nil {
		counted -= s.Stats().PriorTokens - s.info.PriorTokens
	}
	s.tokens += *total - s.generated()
	return spans.Known(counted)
}

// deliver notes that the scheduler put out tokens at t, and returns how many of
// them reached the client.
func (p *Player) deliver(s *sequence, tokens int, t events.Seconds) int {
	before := s.generated()
	s.tokens += tokens
	if before == 0 && tokens > 0 {
		if first := s.frontend.firstToken(t); first != nil {
			s.Update(otelllm.Facts{FirstTokenSent: p.time(*first)})
		}
	}
	return s.frontend.reachedClient(before, tokens)
}

func (p *Player) end(e *events.End) error {
	s, err := p.find(e.ID)
	if up := p.parents[e.ID]; up != nil && e.Type == events.TypeEnd && p.open[e.ID] == nil {
		p.seal(up, p.time(e.T))
		return nil
	}
	if err != nil {
		return err
	}
	s = s.during(e.T)
	if e.Untimed {
		s.Update(otelllm.Facts{Estimated: true})
	}
	p.conclude(s, e)
	if s.next != nil {
		return p.passOn(s, s.seen)
	}
	return nil
}

// conclude plays the scheduler's ending of a sequence, or the frontend's in its place.
func (p *Player) conclude(s *sequence, e *events.End) {
	told := cmp.Or(s.frontend.endFor(e.T), e)
	if told.Type == events.TypeError && e.Type == events.TypeError {
		told.Reason = cmp.Or(e.Reason, told.Reason) // only the scheduler knows what failed
	}
	p.report(s, told)
	p.retire(s, e.T)
}

// reportEarlier reports the endings that the frontend gave before t, which the
// scheduler had not heard of in a step that ended then.
func (p *Player) reportEarlier(t events.Seconds, members ...[]*sequence) {
	for _, list := range members {
		for _, s := range list {
			if e := s.frontend.end(); e != nil && e.T < t && (e.OutputTokens == nil || *e.OutputTokens <= s.generated()) {
				p.report(s, e)
			}
		}
	}
}

// report tells the SDK how a sequence ended.
func (p *Player) report(s *sequence, e *events.End) {
	if s.over {
		return
	}
	s.over = true
	// Only the frontend may have told of a result with no token.
	if s.frontend != nil && s.generated() == 0 && e.OutputTokens != nil && *e.OutputTokens == 0 {
		if first := s.frontend.output.Event; first != nil && s.Stats().Outputs == 0 {
			s.Chunk(p.at(first.(*events.Output).T))
		}
	}
	if e.OutputTokens != nil || e.FinishReason != "" {
		s.Update(otelllm.Facts{OutputTokens: s.totalToCount(e.OutputTokens), FinishReason: e.FinishReason})
	}
	switch at := p.at(e.T); e.Type {
	case events.TypeFinish:
		if e.Finish != events.FinishUnknown {
			s.Finish(otelllm.Outcome(cmp.Or(e.Finish, events.FinishStop)), p.at(*cmp.Or(e.Finished, &e.T)))
		}
		s.End(at)
	case events.TypeAbort:
		s.Abort(at)
	case events.TypeReject:
		s.Reject(e.Reason, at)
	case events.TypeError:
		s.Fail(e.Reason, at)
	default:
		s.End(at)
	}
}
