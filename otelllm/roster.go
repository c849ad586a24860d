package otelllm

import (
	"slices"

	"github.com/otelllm/otelllm-go/spans"
)

// A roster is an engine's open requests.
type roster struct {
	// open has them all, in no order. A request's seat is its index there.
	open []*Request

	// lists has the requests of each state, in the order in which they came to it. But those of the
	// streak are in a list of their own, and those that have ended stay only until they are packed.
	lists  [states]requestList
	streak requestList
	// adapters counts the waiting and the running requests of each adapter. adaptersChanged is
	// when one last came into use or went out of it.
	adapters        [spans.StateDone + 1]map[string]int
	adaptersChanged moment
	// work counts the requests that wait or run, but for those that wait for something
	// outside the scheduler or were left behind. workSince is when it last rose from zero.
	work      int
	workSince moment
	// progressed is the last end of a step, output or finish.
	progressed moment
	// lastServedArrival is the latest arrival of a request that has run to its end.
	lastServedArrival moment
	// freed has the moments at which members of steps ended lately. A step that was chosen
	// before then did not have their slots.
	freed   []moment
	unnamed int
}

func (o *roster) add(r *Request) {
	r.seat, o.open = len(o.open), append(o.open, r)
	o.lists[arrived].add(r)
}

// move gives another state to a request that is not in the streak.
func (o *roster) move(r *Request, to state, at moment) {
	from := r.state
	r.state, r.changed = to, at
	o.lists[from].remove(r)
	o.lists[to].add(r)
	o.recount(r, at)
	if r.rec.Adapter != "" && public[from] != public[to] {
		o.countAdapter(r, from, -1)
		o.countAdapter(r, to, 1)
	}
	switch {
	case from == running && to == decided && r.admittedBy > 0:
		o.freed = append(o.freed, at)
	case to == ended:
		last := len(o.open) - 1
		o.open[last].seat, o.open[r.seat] = r.seat, o.open[last]
		o.open = slices.Delete(o.open, last, last+1)
	}
}

func (o *roster) countAdapter(r *Request, in state, change int) {
	counts, name := o.adapters[public[in]], r.rec.Adapter
	if counts == nil {
		return
	}
	if counts[name] == 0 || counts[name]+change == 0 {
		o.adaptersChanged = max(o.adaptersChanged, r.changed)
	}
	counts[name] += change
	if counts[name] == 0 {
		delete(counts, name)
	}
}

// recount counts a request as work or not, after a change of its state or of its
// reason for waiting.
func (o *roster) recount(r *Request, at moment) { o.countAsWork(r, r.isWork(), at) }

func (r *Request) isWork() bool { return r.state != arrived && !r.done() && !r.causes.WaitsOutside() }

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

func (o *roster) running() int { return o.streak.size + o.lists[running].size + o.lists[inFlight].size }

func (o *roster) waiting() int {
	return o.lists[queued].size + o.lists[preempted].size + o.lists[held].size
}

func (o *roster) progress(at moment) { o.progressed = max(o.progressed, at) }

// lastNews is when the engine last made progress, or got work while it had none.
func (o *roster) lastNews() moment { return max(o.progressed, o.workSince) }

// freedAfter counts the slots that were freed after a moment, and forgets the others.
func (o *roster) freedAfter(at moment) int {
	if len(o.freed) > 0 {
		o.freed = slices.DeleteFunc(o.freed, func(freed moment) bool { return freed <= at })
	}
	return len(o.freed)
}

// A requestList is linked through its requests, so that it allocates nothing. A
// request is in one list at most.
type requestList struct {
	first, last *Request
	size        int
}

func (l *requestList) add(r *Request) {
	if l.last == nil {
		l.first = r
	} else {
		l.last.next = r
	}
	r.previous, l.last = l.last, r
	l.size++
}

func (l *requestList) remove(r *Request) {
	if r.previous == nil {
		l.first = r.next
	} else {
		r.previous.next = r.next
	}
	if r.next == nil {
		l.last = r.previous
	} else {
		r.next.previous = r.previous
	}
	r.previous, r.next = nil, nil
	l.size--
}
