// Package budget books a request's time to the parts of its time budget.
package budget

import (
	"time"

	"github.com/otelllm/otelllm-go/spans"
)

// A Book is one request's budget so far. Time is only ever booked onwards from
// the moment that the book has reached. So whatever the order of the calls, each
// moment is booked once, and the parts add up to the span.
type Book struct {
	Reached time.Duration
	// Idle is the part that time outside a step goes to, also what is not yet booked.
	Idle  spans.Part
	Spent spans.Budget
}

// Spend books the time up to a moment to a part.
func (b *Book) Spend(part spans.Part, until time.Duration) {
	if until > b.Reached {
		b.Spent[part] += until - b.Reached
		b.Reached = until
	}
}

// SpendIdle books the time up to a moment as time outside a step.
func (b *Book) SpendIdle(until time.Duration) { b.Spend(b.Idle, until) }

// Enter books the time up to a moment as before, and what follows to a part.
func (b *Book) Enter(part spans.Part, from time.Duration) {
	b.SpendIdle(from)
	b.Idle = part
}

// Step books a step to a part, and the wait before it.
func (b *Book) Step(start, end time.Duration, part spans.Part) {
	b.Enter(spans.PartBetweenSteps, start)
	b.Spend(part, end)
}

// Collect books what a shared book has gained since it stood at an earlier budget.
func (b *Book) Collect(shared *Book, earlier *spans.Budget) {
	for part := range b.Spent {
		b.Spent[part] += shared.Spent[part] - earlier[part]
	}
	b.Reached = shared.Reached
}
