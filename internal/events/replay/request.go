package replay

import (
	"cmp"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// tell plays a line about one sequence that does not start or end it.
func (p *player) tell(k *kind, e events.OfSequence) {
	switch s := p.find(e.SequenceID()); {
	case s == nil:
	case s.next != nil && len(s.next) < maxAwaiting && e.Head().T >= s.next[0].Head().T:
		s.next, p.kept = append(s.next, e), true
	default:
		k.apply(s.during(e.Head().T), e)
	}
}

func (s *sequence) queued(e *events.Queued) {
	s.Queued(s.player.at(e.T))
	s.wasQueued = true
}

func (s *sequence) scheduled(e *events.Scheduled) {
	s.Scheduled(s.player.at(e.T))
	s.run()
	s.watch()
}

func (s *sequence) preempted(e *events.Preempted) {
	s.Preempted(s.player.at(e.T))
	s.stop()
}

func (s *sequence) waiting(e *events.Waiting) {
	s.cause = e.Cause
	s.Waiting(e.Cause, s.player.at(e.T))
}

func (s *sequence) output(e *events.Output) {
	s.cause = ""
	if e.New == nil {
		s.Chunk(s.player.at(e.T))
	} else {
		s.Output(s.putOut(*e.New, e.T), s.player.at(e.T))
	}
}

func (s *sequence) stage(e *events.Stage) {
	s.StartStage(e.Name, s.player.at(e.Start)).End(s.player.at(e.End))
}

func (s *sequence) update(e *events.Update) {
	for _, alias := range e.Aliases {
		s.Alias(alias)
	}
	if s.info != nil {
		s.info.Tenant, s.info.Session = cmp.Or(e.Tenant, s.info.Tenant), cmp.Or(e.Session, s.info.Session)
	}
	p := s.player
	facts := otelllm.Facts{
		ID: e.NewID, PromptTokens: e.PromptTokens, MissedTokens: e.MissedTokens, HiddenTokens: e.HiddenTokens,
		Queued: p.optionalTime(e.Queued), Scheduled: p.optionalTime(e.Scheduled),
		FirstToken: p.optionalTime(e.FirstToken), LastToken: p.optionalTime(e.LastToken),
		Estimated: e.Estimated, Corrupted: e.Corrupted, Session: string(e.Session), Fingerprint: e.Fingerprint.Pieces(),
		ResponseID: e.ResponseID, ResponseModel: e.ResponseModel, OutputTokens: s.totalToCount(e.OutputTokens),
		Tenant: string(e.Tenant), ModelLoad: e.ModelLoad.Duration(), FinishReason: e.FinishReason,
	}
	if e.Cached != nil {
		facts.CachedTokens = spans.Known(*e.Cached)
	}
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

// putOut notes that the scheduler put out tokens at t, and returns how many of them
// reached the client.
func (s *sequence) putOut(tokens int, t events.Seconds) int {
	if s.generated() == 0 && tokens > 0 {
		if sent := s.sentAt(t); sent != nil {
			s.Update(otelllm.Facts{FirstTokenSent: s.player.time(*sent)})
		}
	}
	reached := s.reachedClient(tokens)
	s.tokens += tokens
	return reached
}

func (p *player) end(e *events.End) {
	if up := p.parents[e.ID]; up != nil && e.Type == events.TypeEnd && p.open[e.ID] == nil {
		p.seal(up, p.time(e.T))
	} else if s := p.find(e.ID); s != nil {
		s = s.during(e.T)
		if e.Untimed {
			s.Update(otelllm.Facts{Estimated: true})
		}
		s.conclude(e)
		s.passOn(s.seen)
	}
}

// conclude plays the scheduler's ending of a sequence, or the frontend's in its place.
func (s *sequence) conclude(e *events.End) {
	if told := s.frontendsEnding(e.T); told != nil {
		if told.Type == events.TypeError && e.Type == events.TypeError {
			told.Reason = cmp.Or(e.Reason, told.Reason) // only the scheduler knows what failed
		}
		s.report(told)
	}
	s.report(e)
	s.retire(e.T)
}

// report tells the SDK how a sequence ended, unless that has been told.
func (s *sequence) report(e *events.End) {
	if s.over {
		return
	}
	s.over = true
	p := s.player
	// Only the frontend may have told of a result with no token.
	if first := s.frontend.output; first != nil && s.generated() == 0 && e.OutputTokens != nil && *e.OutputTokens == 0 && s.Stats().Outputs == 0 {
		s.Chunk(p.at(first.T))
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
