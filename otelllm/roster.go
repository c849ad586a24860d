package otelllm

import (
	"github.com/otelllm/otelllm-go/otelllm/internal/lifecycle"
	"github.com/otelllm/otelllm-go/spans"
)

// A roster is an engine's open requests, and the counts of them by state.
type roster struct {
	// seats gives each open request a small number, by which steps and the streak
	// find it in a slice. A free seat is nil.
	seats []*Request
	free  []uint32

	inState [lifecycle.Ended + 1]int
	// queue holds the requests that wait for their first step, oldest first.
	queue requestList
	// stragglers holds the running requests that are not in the streak.
	stragglers requestList
	// adapters counts the running requests of each adapter.
	adapters map[string]int
	// work counts the requests that wait or run, but for those that wait for something
	// outside the scheduler or were left behind. workSince is when it last rose from zero.
	work      int
	workSince moment
	// progressed is the last end of a step, output or finish.
	progressed moment
	// lastServedArrival is the latest arrival of a request that has run to its end.
	lastServedArrival moment
	freed             freedSlots
	unnamed           int
}

func (o *roster) size() int { return len(o.seats) - len(o.free) }

func (o *roster) add(r *Request) {
	if last := len(o.free) - 1; last >= 0 {
		r.seat, o.free = o.free[last], o.free[:last]
		o.seats[r.seat] = r
	} else {
		r.seat = uint32(len(o.seats))
		o.seats = append(o.seats, r)
	}
	o.inState[r.life.State]++
}

func (o *roster) remove(r *Request) {
	o.inState[r.life.State]--
	o.seats[r.seat] = nil
	o.free = append(o.free, r.seat)
}

func (o *roster) all(yield func(*Request) bool) {
	for _, r := range o.seats {
		if r != nil && !yield(r) {
			return
		}
	}
}

// change counts a request's move to another state.
func (o *roster) change(r *Request, from, to lifecycle.State) {
	o.inState[from]--
	o.inState[to]++
	switch from {
	case lifecycle.Queued:
		o.queue.remove(r)
	case lifecycle.Running:
		o.stragglers.remove(r)
		o.countAdapter(r.about.adapter, -1)
		if to == lifecycle.Decided {
			o.freed.add(r.life.Changed)
		}
	default:
	}
	switch to {
	case lifecycle.Queued:
		o.queue.add(r)
	case lifecycle.Running:
		o.stragglers.add(r)
		o.countAdapter(r.about.adapter, 1)
	default:
	}
}

func (o *roster) countAdapter(name string, change int) {
	if name == "" {
		return
	}
	o.adapters[name] += change
	if o.adapters[name] == 0 {
		delete(o.adapters, name)
	}
}

// recount counts a request as work or not, after a change of its state or of its
// reason for waiting.
func (o *roster) recount(r *Request, at moment) { o.countAsWork(r, r.isWork(), at) }

func (r *Request) isWork() bool {
	state := r.life.State.Public()
	return (state == spans.StateWaiting || state == spans.StateRunning) && !r.causes.WaitsOutside()
}

func (o *roster) countAsWork(r *Request, isWork bool, at moment) {
	switch {
	case isWork == r.countsAsWork:
	case !isWork:
		o.work--
	default:
		o.work++
		if o.work == 1 {
			o.workSince = at
		}
	}
	r.countsAsWork = isWork
}

func (o *roster) running() int { return o.inState[lifecycle.Running] + o.inState[lifecycle.InFlight] }

func (o *roster) waiting() int {
	return o.inState[lifecycle.Queued] + o.inState[lifecycle.Preempted] + o.inState[lifecycle.Held]
}

func (o *roster) progress(at moment) { o.progressed = max(o.progressed, at) }

// lastNews is when the engine last made progress, or got work while it had none.
func (o *roster) lastNews() moment { return max(o.progressed, o.workSince) }

// freedSlots remembers the latest moments at which running requests ended, and how
// many did. A step that was chosen before then did not have their slots.
type freedSlots struct {
	ring [8]struct {
		at    moment
		slots int
	}
	last int
}

func (f *freedSlots) add(at moment) {
	if f.ring[f.last].at != at {
		f.last = (f.last + 1) % len(f.ring)
		f.ring[f.last].at, f.ring[f.last].slots = at, 0
	}
	f.ring[f.last].slots++
}

func (f *freedSlots) after(at moment) (slots int) {
	for _, freed := range f.ring {
		if freed.at > at {
			slots += freed.slots
		}
	}
	return slots
}

// A requestList is linked through its requests, so that it allocates nothing. A
// request is in one list at most: the queue, the streak, the stragglers or the outbox.
type requestList struct {
	first, last *Request
	size        int
}

type listLinks struct {
	previous, next *Request
}

func (l *requestList) add(r *Request) {
	l.size++
	r.links.previous = l.last
	if l.last == nil {
		l.first = r
	} else {
		l.last.links.next = r
	}
	l.last = r
}

func (l *requestList) remove(r *Request) {
	previous, next := r.links.previous, r.links.next
	if previous == nil {
		l.first = next
	} else {
		previous.links.next = next
	}
	if next == nil {
		l.last = previous
	} else {
		next.links.previous = previous
	}
	r.links = listLinks{}
	l.size--
}
