package replay

import (
	"cmp"
	"slices"

	"github.com/otelllm/otelllm-go/internal/events"
	"github.com/otelllm/otelllm-go/otelllm"
)

func (p *Player) step(e *events.Step) error {
	n := len(e.Requests) + len(e.Preempted)
	p.members = slices.Grow(p.members[:0], n)[:n]
	defer clear(p.members)
	members, preempted := p.members[:len(e.Requests)], p.members[len(e.Requests):]
	var err error
	for i := range e.Requests {
		if members[i], err = p.find(e.Requests[i].ID); err != nil {
			return err
		}
	}
	for i, id := range e.Preempted {
		if preempted[i], err = p.find(id); err != nil {
			return err
		}
	}

	p.advance(e.Time())
	step := p.engine.StartStep(p.at(e.Start))
	for _, s := range preempted {
		step.Preempt(s.Request)
		s.running = false
	}
	for i, s := range members {
		playRow(step, s.Request, &e.Requests[i])
		s.running = true
	}
	if e.KVUsage != nil {
		step.KVUsage(*e.KVUsage)
	}
	if e.PrefixQueries != nil || e.PrefixHits != nil {
		var none int // a writer may leave out its zeros
		step.Lookups(otelllm.PrefixCache, *cmp.Or(e.PrefixQueries, &none), *cmp.Or(e.PrefixHits, &none))
	}
	step.End(p.at(e.End))

	for i := range e.Requests {
		if row := &e.Requests[i]; row.Finish != "" {
			members[i].End(p.at(e.End))
			p.retire(row.ID)
		}
	}
	p.ended.age(recentLimit)
	return nil
}

func playRow(step otelllm.Step, r *otelllm.Request, row *events.Row) {
	step.Schedule(r, row.Scheduled)
	step.Output(r, row.New)
	if row.Cached != nil {
		step.Cached(r, *row.Cached)
	}
	if row.Draft > 0 {
		step.Draft(r, row.Draft, row.Accepted)
	}
	if row.Finish != "" {
		step.Finish(r, otelllm.Outcome(row.Finish))
	}
}

// Prune takes the requests that have not arrived out of a step, so that the
// rest of it can be played, and reports whether there were any.
func (p *Player) Prune(e *events.Step) bool {
	unknown := func(id string) bool {
		_, err := p.find(id)
		return err != nil
	}
	before := len(e.Requests) + len(e.Preempted)
	e.Requests = slices.DeleteFunc(e.Requests, func(row events.Row) bool { return unknown(row.ID) })
	e.Preempted = slices.DeleteFunc(e.Preempted, unknown)
	return len(e.Requests)+len(e.Preempted) < before
}
