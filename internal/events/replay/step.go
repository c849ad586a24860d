package replay

import (
	"cmp"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
)

func (p *player) step(e *events.Step) {
	preempted, idle := p.name(e)
	special := p.rest(e, idle)
	if p.group != nil {
		reportEarlier(e.End, preempted, p.running.rows, special)
	}

	var step otelllm.Step // does nothing, for a step whose times are wrong
	if !e.Untimed {
		step = p.engine.StartStep(p.at(e.Start))
	}
	for _, s := range preempted {
		step.Preempt(s.Request)
		if e.Untimed {
			s.Preempted(p.at(e.End))
		}
	}
	for i, s := range p.running.rows {
		s.playRow(step, e, &e.Requests[i])
	}
	if e.Decoding > 0 && !p.running.outOfSync {
		step.DecodeRest()
		for _, s := range idle {
			step.PassOver(s.Request)
		}
		for _, s := range special {
			s.decode(step, e)
		}
	}
	playState(step, e)
	p.playInside(step, &e.Inside, p.header.Rank)
	if p.group != nil && e.Number != nil {
		for _, work := range p.group.work.of(p.header.Engine, e) {
			p.playInside(step, &work.Event.(*events.Work).Inside, work.stream.header.Rank)
		}
	}
	step.End(p.at(e.End))

	for i, s := range p.running.rows {
		if finish := e.Requests[i].Finish; finish != "" {
			s.finishRow(e, finish)
		}
		s.passOn(e.Start)
	}
	p.ended.age(recentLimit)
}

// name finds the sequences that a step names, and moves them into or out of the
// running set. It leaves the sequence of each row in the set's rows.
func (p *player) name(e *events.Step) (preempted, idle []*sequence) {
	find := func(id string, admits bool) *sequence {
		if s := p.find(id); s != nil {
			return s.inStep(e.Start, admits)
		}
		if p.isFull() {
			return &sequence{player: p, retired: true}
		}
		return p.follow(&sequence{id: id})
	}
	for i, id := range e.Preempted {
		preempted = append(preempted, find(id, false))
		preempted[i].stop()
	}
	for _, id := range e.Idle {
		idle = append(idle, find(id, false))
	}
	p.running.rows = p.running.rows[:0]
	for i := range e.Requests {
		s := find(e.Requests[i].ID, e.Requests[i].Cached != nil)
		s.run()
		p.running.rows = append(p.running.rows, s)
	}
	return preempted, idle
}

// rest books the members that a short step does not name, and returns the special ones.
func (p *player) rest(e *events.Step, idle []*sequence) []*sequence {
	if e.Decoding == 0 {
		return nil
	}
	if e.Untimed { // The SDK does not see such a step.
		for _, s := range inOrder(p.open) {
			s.admittedByStep = false
			s.watch()
		}
	}
	special, err := p.running.decodeRest(e, idle)
	p.note(err)
	return special
}

// reportEarlier reports the endings that the frontend gave before t, which the
// scheduler had not heard of in a step that ended then.
func reportEarlier(t events.Seconds, members ...[]*sequence) {
	for _, list := range members {
		for _, s := range list {
			if e := s.frontend.ending; e != nil && e.T < t && (e.OutputTokens == nil || *e.OutputTokens <= s.generated()) {
				s.report(e)
			}
		}
	}
}

// decode plays a special member of a short step. It needs a row of its own only if its
// token is its first, or never reached the client.
func (s *sequence) decode(step otelllm.Step, e *events.Step) {
	if s.admittedByStep && s.generated() > 0 && s.reachedClient(1) == 1 {
		s.tokens, s.seen = s.tokens+1, e.End
	} else {
		s.playRow(step, e, &events.Row{Scheduled: 1, New: 1})
	}
}

func (s *sequence) playRow(step otelllm.Step, e *events.Step, row *events.Row) {
	s.seen, s.admittedByStep = e.End, s.running && !e.Untimed
	step.Schedule(s.Request, row.Scheduled)
	// After steps that were missed, the gap before an output is not known.
	if e.Untimed || s.player.running.outOfSync && s.generated() > 0 {
		s.Update(otelllm.Facts{MissedTokens: s.putOut(row.New, e.End), Estimated: true})
	} else {
		step.Output(s.Request, s.putOut(row.New, e.End))
		// A request such as an embedding has a result, and no token.
		if row.Finish != "" && s.generated() == 0 {
			s.Update(otelllm.Facts{FirstTokenSent: s.player.time(*cmp.Or(s.sentAt(e.End), &e.End))})
		}
	}
	s.watch()
	if row.Cached != nil {
		step.Cached(s.Request, *row.Cached)
	}
	if row.Transferred != nil {
		step.Transferred(s.Request, *row.Transferred)
	}
	if row.Draft > 0 {
		step.Draft(s.Request, row.Draft, row.Accepted)
	}
	if row.Finish != "" && row.Finish != events.FinishUnknown && s.frontendsEnding(e.End) == nil {
		if row.FinishReason != nil {
			s.Update(otelllm.Facts{FinishReason: *row.FinishReason})
		}
		step.Finish(s.Request, otelllm.Outcome(row.Finish))
	}
}

// finishRow ends the span of a sequence that a step has finished.
func (s *sequence) finishRow(e *events.Step, finish events.Finish) {
	end := ending(e.End)
	// The time of the step before is near enough only if the sequence was in it.
	if e.Untimed && !s.Stats().FirstToken.IsZero() {
		end.Type, end.Finish = events.TypeFinish, finish
	}
	s.finishedInStep = s.finishedInStep || !s.retired
	s.conclude(end)
}

// playState plays what a step says of the scheduler and its caches.
func playState(step otelllm.Step, e *events.Step) {
	var none int // a writer may leave out its zeros
	lookups := func(cache otelllm.Cache, queries, hits *int) {
		if queries != nil || hits != nil {
			step.Lookups(cache, *cmp.Or(queries, &none), *cmp.Or(hits, &none))
		}
	}
	lookups(otelllm.PrefixCache, e.PrefixQueries, e.PrefixHits)
	lookups(otelllm.ExternalCache, e.ExternalQueries, e.ExternalHits)
	lookups(otelllm.MultimodalCache, e.MediaQueries, e.MediaHits)
	if e.KVUsage != nil {
		step.KVUsage(*e.KVUsage)
	}
	if e.Swapped != nil || e.SwapUsage != nil {
		step.Swapped(*cmp.Or(e.Swapped, &none), *cmp.Or(e.SwapUsage, new(float64)))
	}
	if e.CacheReset {
		step.CacheReset()
	}
	if e.Limit != "" {
		step.Limit(e.Limit)
	}
	if e.Error != "" {
		step.Fail(e.Error)
	}
}

// playInside adds what one process saw of a step. Its rank may be nil.
func (p *player) playInside(step otelllm.Step, inside *events.Inside, rank *int) {
	for _, e := range inside.Phases {
		phase := step.StartPhase(e.Name, p.at(*e.Start))
		if rank := cmp.Or(e.Rank, rank); rank != nil {
			phase = phase.OnRank(*rank)
		}
		phase.End(p.at(*e.End))
	}
	for _, operator := range inside.Operators {
		step.Operator(operator.Name, operator.Seconds.Duration())
	}
	if inside.Profiled {
		step.Profiled()
	}
}
