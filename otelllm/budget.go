package otelllm

import "github.com/otelllm/otelllm-go/spans"

// A budget books a request's time to the parts of its time budget. Time is only ever booked
// onwards from the moment that it has reached. So whatever the order of the calls, each
// moment is booked once, and the parts add up to the span.
type budget struct {
	reached moment
	// idle is the part that time outside a step goes to, also what is not yet booked.
	idle  spans.Part
	spent spans.Budget
}

// spend books the time up to a moment to a part.
func (b *budget) spend(part spans.Part, until moment) {
	if until > b.reached {
		b.spent[part] += until - b.reached
		b.reached = until
	}
}

// spendIdle books the time up to a moment as time outside a step.
func (b *budget) spendIdle(until moment) { b.spend(b.idle, until) }

// enter books the time up to a moment as before, and what follows to a part.
func (b *budget) enter(part spans.Part, from moment) {
	b.spendIdle(from)
	b.idle = part
}

// step books a step to a part, and the wait before it.
func (b *budget) step(start, end moment, part spans.Part) {
	b.enter(spans.PartBetweenSteps, start)
	b.spend(part, end)
}

// collect books what a shared budget has gained since it stood at earlier values.
func (b *budget) collect(shared *budget, earlier *spans.Budget) {
	for part := range b.spent {
		b.spent[part] += shared.spent[part] - earlier[part]
	}
	b.reached = shared.reached
}

// bookRest gives the time that a budget has not booked to the part that the request
// was in. Open steps have not booked their changes yet.
func (r *Request) bookRest(b *budget, until moment, rejected bool) {
	switch {
	case r.provisional && b.idle == spans.PartFrontend && !rejected:
		// All that is known is that it was in flight, with no output yet.
		b.idle = spans.PartPrefill
	case r.state == preempted:
		b.enter(spans.PartPreempted, r.changed)
	case r.state == running:
		r.enterOpenStep(b, until)
	}
	b.spendIdle(until)
}

// enterOpenStep takes a running request to be in the oldest open step, if any.
// That step's calls are its own until it ends, so they cannot be asked.
func (r *Request) enterOpenStep(b *budget, now moment) {
	if oldest := r.engine.steps.oldest(); oldest != nil && r.admittedBy > 0 {
		b.enter(r.work, min(max(oldest.start, r.changed), now))
	}
}
