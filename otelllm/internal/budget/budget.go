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
	// idle is the part that time outside a step goes to, and work the part that
	// time in a step goes to.
	idle, work spans.Part
	spent      spans.Budget
}

// Open starts the book at a request's arrival.
func (b *Book) Open(arrived time.Duration) {
	b.Restart(arrived)
	b.work = spans.PartPrefill
}

// Restart takes back all that was booked.
func (b *Book) Restart(arrived time.Duration) {
	b.reached, b.idle, b.spent = arrived, spans.PartFrontend, spans.Budget{}
}

// Reached returns the moment up to which time is booked.
func (b *Book) Reached() time.Duration { return b.reached }

// Spent returns what is booked.
func (b *Book) Spent() *spans.Budget { return &b.spent }

// Work returns what a step would do for the request: prefill, recompute or decode.
func (b *Book) Work() spans.Part { return b.work }

// SetWork changes what [Book.Work] returns.
func (b *Book) SetWork(part spans.Part) { b.work = part }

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

// Step books a step and the wait before it. shared says whether any member of
// the step prefilled.
func (b *Book) Step(start, end time.Duration, shared bool) {
	b.Enter(spans.PartBetweenSteps, start)
	if b.work == spans.PartDecode && shared {
		b.Spend(spans.PartDecodeShared, end)
	} else {
		b.Spend(b.work, end)
	}
}

// Collect books what another book has booked since an earlier copy of it was
// taken. That is how requests that decode side by side share one book.
func (b *Book) Collect(now, earlier *Book) {
	for _, part := range [...]spans.Part{spans.PartDecode, spans.PartDecodeShared, spans.PartBetweenSteps} {
		b.spent[part] += now.spent[part] - earlier.spent[part]
	}
	b.reached = now.reached
}
