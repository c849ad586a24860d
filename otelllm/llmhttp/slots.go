package llmhttp

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/spans"
)

// slots works out which of the requests in flight wait inside a server that runs
// a fixed number of sequences, first come first served.
type slots struct {
	// total returns 0 while it is unknown. assigned is the total by which the places
	// were last given out.
	total    func() int
	assigned atomic.Int64

	mu       sync.Mutex
	inFlight []*exchange // in their order of arrival
}

// A place is one request's among those in flight.
type place struct {
	// hasOutput proves that it runs, whatever its turn.
	hasOutput, waiting bool
	// spare says that there have been slots for all since it arrived. Otherwise it may
	// have waited, since requests that are sent together reach the server in any order.
	spare atomic.Bool
	// released is when it last stopped waiting. After its first output, that is final.
	released time.Time
}

func (s *slots) enter(x *exchange) {
	if s.total() > 0 {
		x.spare.Store(true)
		// It passes through the queue, so that the gauge of waiting requests is served.
		x.request.Waiting(spans.CauseSlots, otelllm.At(x.arrived))
		x.request.Waiting("", otelllm.At(x.arrived))
	}
	s.change(func() { s.inFlight = append(s.inFlight, x) })
}

func (s *slots) leave(x *exchange) {
	s.change(func() { s.inFlight = slices.DeleteFunc(s.inFlight, func(other *exchange) bool { return other == x }) })
}

// refresh takes in a total that has become known, or has changed.
func (s *slots) refresh() {
	if int64(s.total()) != s.assigned.Load() {
		s.change(func() {})
	}
}

// change makes an edit, and then tells each request whose state that changes.
func (s *slots) change(edit func()) {
	total := s.total()
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	if before := s.assigned.Swap(int64(total)); before == 0 && total == 0 {
		return
	}
	taken, wanted := 0, 0
	for _, x := range s.inFlight {
		wanted += x.info.N
		if x.hasOutput {
			taken += x.info.N
		}
	}
	for _, x := range s.inFlight {
		waiting := !x.hasOutput && total > 0 && taken >= total
		switch {
		case waiting == x.waiting, x.request.Reported():
		case waiting:
			x.request.Waiting(spans.CauseSlots)
		default:
			x.request.Waiting("")
			x.released = x.engine.Now()
		}
		x.waiting = waiting
		x.spare.CompareAndSwap(true, wanted <= total)
		if !x.hasOutput {
			taken += x.info.N
		}
	}
}
