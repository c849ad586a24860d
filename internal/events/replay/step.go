package replay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
)

func (p *Player) step(e *events.Step) error {
	preempted, idle, err := p.name(e)
	special, missed := p.rest(e, idle)
	if p.join != nil {
		p.reportEarlier(e.End, preempted, p.running.rows, special)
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
		p.playRow(step, e, s, &e.Requests[i])
	}
	if e.Decoding > 0 && missed == nil {
		step.DecodeRest()
		for _, s := range idle {
			step.PassOver(s.Request)
		}
		for _, s := range special {
			p.decode(step, e, s)
		}
	}
	if e.Limit != "" {
		step.Limit(e.Limit)
	}
	playCaches(step, e)
	p.playInside(step, &e.Inside, p.header.Rank)
	for _, work := range p.join.workOf(p.header.Engine, e) {
		p.playInside(step, &work.Event.(*events.Work).Inside, work.stream.header.Rank)
	}
	if e.Error != "" {
		step.Fail(e.Error)
	}
	step.End(p.at(e.End))

	for i, s := range p.running.rows {
		if row := &e.Requests[i]; row.Finish != "" {
			p.finishRow(e, s, row)
		}
		if s.next != nil {
			err = cmp.Or(p.passOn(s, e.Start), err)
		}
	}
	clear(p.running.rows)
	p.ended.age(recentLimit)
	return cmp.Or(err, missed)
}

// name finds the sequences that a step names, and moves them into or out of the
// running set. It leaves the sequence of each row in the set's rows.
func (p *Player) name(e *events.Step) (preempted, idle []*sequence, first error) {
	running := &p.running
	find := func(id string, admits bool) *sequence {
		s, err := p.find(id)
		if err == nil {
			return s.inStep(e.Start, admits)
		}
		first = cmp.Or(first, err)
		if p.isFull() {
			return &sequence{retired: true}
		}
		return p.follow(id)
	}
	for _, id := range e.Preempted {
		s := find(id, false)
		preempted = append(preempted, s)
		running.remove(s)
	}
	for _, id := range e.Idle {
		idle = append(idle, find(id, false))
	}
	running.rows = running.rows[:0]
	last := new(sequence)
	for i := range e.Requests {
		row, s := &e.Requests[i], last.follower
		if s == nil || !s.running() || s.previous != nil || s.id != row.ID {
			s = find(row.ID, row.Cached != nil)
			if last.running() {
				last.follower = s
			}
			running.add(s)
		}
		running.rows, last = append(running.rows, s), s
	}
	return preempted, idle, first
}

// rest books the members that a short step does not name, and returns those that are not plain.
func (p *Player) rest(e *events.Step, idle []*sequence) ([]*sequence, error) {
	if e.Decoding == 0 {
		return nil, nil
	}
	if e.Untimed { // The SDK does not see such a step.
		for _, id := range slices.Sorted(maps.Keys(p.open)) {
			p.open[id].admittedByStep = false
			p.open[id].watch()
		}
	}
	return p.running.decodeRest(e, idle)
}

// decode plays a member of a short step. It needs a row of its own only if its token is
// its first, or never reached the client.
func (p *Player) decode(step otelllm.Step, e *events.Step, s *sequence) {
	if s.admittedByStep && s.generated() > 0 && s.frontend.reachedClient(s.generated(), 1) == 1 {
		s.tokens, s.seen = s.tokens+1, e.End
	} else {
		p.playRow(step, e, s, &events.Row{Scheduled: 1, New: 1})
	}
}

func (p *Player) playRow(step otelllm.Step, e *events.Step, s *sequence, row *events.Row) {
	s.seen, s.admittedByStep = e.End, s.running() && !e.Untimed
	if e.Untimed {
		s.watch()
	}
	step.Schedule(s.Request, row.Scheduled)
	// After steps that were missed, the gap before an output is not known.
	if e.Untimed || p.running.outOfSync && s.generated() > 0 {
		s.Update(otelllm.Facts{MissedTokens: p.deliver(s, row.New, e.End), Estimated: true})
	} else {
		step.Output(s.Request, p.deliver(s, row.New, e.End))
		// A request such as an embedding has a result, and no token.
		if row.Finish != "" && s.generated() == 0 {
			s.Update(otelllm.Facts{FirstTokenSent: p.time(*cmp.Or(s.frontend.firstToken(e.End), &e.End))})
		}
	}
	if row.Cached != nil {
		step.Cached(s.Request, *row.Cached)
	}
	if row.Transferred != nil {
		step.Transferred(s.Request, *row.Transferred)
	}
	if row.Draft > 0 {
		step.Draft(s.Request, row.Draft, row.Accepted)
	}
	if row.Finish != "" && row.Finish != events.FinishUnknown && s.frontend.endFor(e.End) == nil {
		if row.FinishReason != nil {
			s.Update(otelllm.Facts{FinishReason: *row.FinishReason})
		}
		step.Finish(s.Request, otelllm.Outcome(row.Finish))
	}
}

// finishRow ends the span of a sequence that a step has finished.
func (p *Player) finishRow(e *events.Step, s *sequence, row *events.Row) {
	end := ending(e.End)
	// The time of the step before is near enough only if the sequence was in it.
	if e.Untimed && row.Finish != events.FinishUnknown && !s.Stats().FirstToken.IsZero() {
		end.Type, end.Finish = events.TypeFinish, row.Finish
	}
	s.finishedInStep = s.finishedInStep || !s.retired
	p.conclude(s, end)
}

func playCaches(step otelllm.Step, e *events.Step) {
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
}

// playInside adds what one process saw of a step. Its rank may be nil.
func (p *Player) playInside(step otelllm.Step, inside *events.Inside, rank *int) {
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
