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
	reached time.Duration
	// idle is the part that time outside a step goes to.
	idle  spans.Part
	spent spans.Budget
}

// Restart empties the book, and starts it at a moment.
func (b *Book) Restart(arrived time.Duration) {
	b.reached, b.idle, b.spent = arrived, spans.PartFrontend, spans.Budget{}
}

// Reached returns the moment up to which time is booked.
func (b *Book) Reached() time.Duration { return b.reached }

// Spent returns what is booked.
func (b *Book) Spent() *spans.Budget { return &b.spent }

// Idle returns the part that time outside a step goes to.
func (b *Book) Idle() spans.Part { return b.idle }

// SetIdle changes what [Book.Idle] returns, also for the time not yet booked.
func (b *Book) SetIdle(part spans.Part) { b.idle = part }

// Spend books the time up to a moment to a part.
func (b *Book) Spend(part spans.Part, until time.Duration) {
	if until > b.reached {
		b.spent[part] += until - b.reached
		b.reached = until
	}
}

// SpendIdle books the time up to a moment as time outside a step.
func (b *Book) SpendIdle(until time.Duration) { b.Spend(b.idle, until) }

// Enter books the time up to a moment as before, and what follows to a part.
func (b *Book) Enter(part spans.Part, from time.Duration) {
	b.SpendIdle(from)
	b.idle = part
}

// Step books a step to a part, and the wait before it.
func (b *Book) Step(start, end time.Duration, part spans.Part) {
	b.Enter(spans.PartBetweenSteps, start)
	b.Spend(part, end)
}

// Collect books what a shared book has gained since it stood at an earlier budget.
func (b *Book) Collect(shared *Book, earlier *spans.Budget) {
	for part := range b.spent {
		b.spent[part] += shared.spent[part] - earlier[part]
	}
	b.reached = shared.reached
}
